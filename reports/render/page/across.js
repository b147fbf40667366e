// One layer's time against one dimension. A layer is the shapes that differ only in that dimension.

const MOST_NUMBERED = 60; // dots that still have room for their winner's number

/** Each layer's lines by size, under names such as `N=4096 K=512`. The layers with most sizes come first. */
function layersOf(group, winnerTable, dim) {
  const lines = group.shapes
    .map((shape) => shape.line(winnerTable))
    .filter(({ shape, winner }) => winner?.time > 0 && shape.sizes[dim] > 0);
  const nameOf = ({ shape }) =>
    shape.sizes.flatMap((size, i) => (i === dim ? [] : [`${group.dims[i]}=${size}`])).join(" ");
  return [...groupBy(lines, nameOf)]
    .map(([name, own]) => ({ name, lines: sortedBy(own, ({ shape }) => shape.sizes[dim], 1) }))
    .sort((a, b) => b.lines.length - a.lines.length || naturalOrder(a.name, b.name));
}

function acrossView(address, group) {
  const winnerTable = chosenWinners(group, address.layout);
  const dim = group.dims.includes(address.dim) ? group.dims.indexOf(address.dim) : Math.max(group.dynamic, 0);
  const dimName = group.dims[dim] || "size";
  const layers = layersOf(group, winnerTable, dim);
  const layer =
    layers.find(({ name }) => name === address.layer) ??
    layers.find(({ lines }) => lines.some(({ shape }) => shape.name === address.shape)) ??
    layers[0];
  const lines = layer?.lines ?? [];
  const winners = lines.map((line) => line.winner);
  // Where nearly every shape has a winner of its own, only the families show a pattern.
  const distinct = (field) => new Set(winners.map((winner) => winner[field])).size;
  const fitting = distinct("variant") > SERIES_COLOURS && distinct("family") > 1 ? "family" : "variant";
  const by = ["variant", "family"].includes(address.by) ? address.by : fitting;
  const wins = groupBy(winners, (winner) => winner[by]);
  const numbers = new Map([...wins.keys()].map((key, index) => [key, index]));
  const view = {
    by,
    dimName,
    sizeOf: (result) => result.shape.sizes[dim],
    numberOf: (result) => numbers.get(result[by]),
  };
  const place = groupAddress(group);
  return el(
    "article",
    null,
    viewHeading(
      groupHeading(group, layer?.name || group.op),
      groupMenus(group, { ...address, layer: layer?.name }),
      layers.length > 1 &&
        menu("Layer", "layer", asChoices(layers.map(({ name }) => name)), layer.name, (name) =>
          visit({ ...place, layer: name, shape: "" }),
        ),
      layoutMenu(group, winnerTable),
      menu("Colour by", "by", asChoices(["variant", "family"]), by, (choice) => visit({ by: choice })),
      group.dims.length > 1 &&
        menu("Against", "dim", asChoices(group.dims), dimName, (name) => visit({ dim: name, layer: "" })),
    ),
    layer
      ? [
          address.layer &&
            address.layer !== layer.name &&
            el("p.notice", null, "There is no winner here for ", code(address.layer), "."),
          el("div.pair", null, timesSection(view, lines), crossoverSection(view, winners)),
          winsSection(view, [...wins.values()]),
          section(
            "sizes",
            `At each ${dimName}`,
            table({
              label: "Sizes",
              columns: winnerColumns(group, lines),
              rows: lines,
              details: lineDetails,
            }),
          ),
        ]
      : note("No shape has a winner to draw."),
  );
}

/** Ticks stand at the measured sizes where there is room for them. */
function sizeScale({ dimName, sizeOf }, results, width) {
  const sizes = [...new Set(results.map(sizeOf))].sort((a, b) => a - b);
  const scale = logScale(dimName, sizes, width);
  const gap = (scale.domain[1] / scale.domain[0]) ** (48 / width);
  const ticks = sizes.reduce(
    (kept, size) => (kept.length && size < kept.at(-1) * gap ? kept : [...kept, size]),
    [],
  );
  return { ...scale, ticks, tickFormat: String };
}

/** Each dot is drawn with its number, so that one which covers another stays legible. */
function winnerDots({ sizeOf, numberOf }, winners, y) {
  const dots = (some, r) =>
    Plot.dot(some, {
      x: sizeOf,
      y,
      r,
      fill: (winner) => seriesColour(numberOf(winner)),
      stroke: "var(--card)",
    });
  if (winners.length > MOST_NUMBERED) return dots(winners, 3.5);
  const number = {
    x: sizeOf,
    y,
    text: (winner) => `${numberOf(winner) + 1}`,
    fill: "var(--card)",
    fontWeight: 700,
    fontSize: 11,
  };
  return winners.map((winner) => [dots([winner], 9), Plot.text([winner], number)]);
}

function resultTip({ sizeOf }, results, y) {
  const title = (result) => `${result.shape.name}\n${result.family.name}\n${formatTime(result.time)} µs`;
  return Plot.tip(results, Plot.pointer({ x: sizeOf, y, title }));
}

/** Moves labels apart on a logarithmic scale, so that those of close times do not cover each other. */
function spreadLabels(labels, { domain }, pixels) {
  const gap = (domain[1] / domain[0]) ** (15 / pixels);
  let below = 0;
  return sortedBy(labels, ({ time }) => time, 1).map((label) => ({
    ...label,
    at: (below = Math.max(label.time, below * gap)),
  }));
}

function timesSection(view, lines) {
  const HEIGHT = 380;
  const curves = [
    { peer: "baseline", dashes: "6 4", symbol: "╌╌" },
    { peer: "floor", dashes: "1 4", symbol: "···" },
    { peer: "winner", dashes: null, symbol: "──" },
  ]
    .map((curve) => ({
      ...curve,
      results: lines.map((line) => line[curve.peer]).filter((result) => result?.time > 0),
    }))
    .filter(({ results }) => results.length);
  const keyOf = (peer, results) =>
    peer === "winner"
      ? "winner, numbered as below"
      : `${peer}: ${[...new Set(results.map(({ family }) => family.name))].join(", ")}`;
  const all = curves.flatMap(({ results }) => results);
  const options = (width) => {
    const y = logScale(
      "µs",
      all.map(({ time }) => time),
      HEIGHT,
      1.2,
    );
    const ends = curves.map(({ peer, results }) => ({
      peer,
      time: results.at(-1).time,
      size: view.sizeOf(results.at(-1)),
    }));
    const place = { x: view.sizeOf, y: "time" };
    return {
      marginRight: 64,
      color: { type: "identity" },
      x: sizeScale(view, all, width - 40),
      y,
      marks: [
        curves.map(({ peer, dashes, results }) => [
          Plot.line(results, {
            ...place,
            stroke: dashes ? "var(--muted)" : "currentColor",
            strokeDasharray: dashes,
            ariaDescription: peer,
          }),
          dashes
            ? Plot.dot(results, { ...place, r: 2.5, fill: "var(--muted)" })
            : winnerDots(view, results, "time"),
        ]),
        Plot.text(spreadLabels(ends, y, HEIGHT - 66), {
          x: "size",
          y: "at",
          text: "peer",
          dx: 13,
          textAnchor: "start",
          ariaDescription: "labels",
        }),
        resultTip(view, all, "time"),
      ],
    };
  };
  return section(
    "times",
    `Time against ${view.dimName}`,
    chart(
      `The times of the ${curves.map(({ peer }) => peer).join(", ")} against ${view.dimName}`,
      HEIGHT,
      options,
    ),
    HAS_CHARTS &&
      legend(
        [...curves]
          .reverse()
          .map(({ peer, symbol, results }) => ["var(--text)", keyOf(peer, results), symbol]),
      ),
  );
}

/** Nothing, unless some winner has a time at a size that another won. */
function crossoverSection(view, winners) {
  const winnerOn = new Map(winners.map((winner) => [winner.shape, winner]));
  const results = winners.flatMap((winner) => {
    const timed = winner.shape.results.filter(
      (result) =>
        result === winner ||
        (result.competes && !winner.has(STALE) && result.time > 0 && view.numberOf(result) !== undefined),
    );
    return [...groupBy(timed, view.numberOf).values()].map((own) =>
      own.includes(winner) ? winner : fastest(own),
    );
  });
  if (results.length === winners.length) return null;
  const gap = (result) => result.time / winnerOn.get(result.shape).time;
  const colour = (result) => seriesColour(view.numberOf(result));
  const options = (width) => ({
    color: { type: "identity" },
    x: sizeScale(view, winners, width),
    y: {
      ...logScale("time over the winner's", [1.1, ...results.map(gap)], 340, 1.03),
      tickFormat: (ratio) => `${formatTick(ratio)}×`,
    },
    marks: [
      Plot.line(results, { x: view.sizeOf, y: gap, z: view.numberOf, stroke: colour, strokeWidth: 2 }),
      Plot.dot(results, { x: view.sizeOf, y: gap, r: 2.5, fill: colour }),
      winnerDots(view, winners, gap),
      resultTip(view, results, gap),
    ],
  });
  return section(
    "crossovers",
    "Crossovers",
    chart(`Each winner's time over the best, against ${view.dimName}`, 340, options),
    note(
      `Each line follows ${view.by === "family" ? "the best of a winning family" : "a winner"} to the other sizes at which it was timed. Stale times are left out.`,
    ),
  );
}

function winsSection({ by, numberOf }, wins) {
  const MOST_LINKS = 8;
  const number = ([first]) =>
    el("span.number-key", { style: `background: ${seriesColour(numberOf(first))}` }, numberOf(first) + 1);
  const shapes = (own) => [
    between(
      own.slice(0, MOST_LINKS).map(({ shape }) => shapeLink(shape)),
      ", ",
    ),
    own.length > MOST_LINKS && ` and ${own.length - MOST_LINKS} more`,
  ];
  const columns = [
    { id: "number", title: "#", key: ([first]) => numberOf(first), cell: number },
    figureColumn("wins", "wins", (own) => own.length, formatCount),
    {
      id: "variant",
      title: by,
      wide: true,
      cell: (own) => [
        variantName(own[0].family.name, by === "variant" ? own[0].params : ""),
        [...new Set(own.flatMap(caveatsOf))].map(caveatMark),
      ],
    },
    { id: "shapes", title: "shapes", wide: true, cell: shapes },
  ];
  return section("wins", "The winners", table({ label: "The winners", columns, rows: wins }));
}
