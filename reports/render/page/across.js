// Time against one dimension, by winner.

const MOST_NUMBERED = 60; // dots that still have room for their winner's number

function acrossView(address, group) {
  const winnerTable = chosenWinners(group, address);
  const dim = group.dims.includes(address.dim) ? group.dims.indexOf(address.dim) : Math.max(group.dynamic, 0);
  const dimName = group.dims[dim] || "size";
  const sizeOf = (result) => result.shape.sizes[dim];
  const winners = group.shapes
    .map((shape) => shape.line(winnerTable).winner)
    .filter((winner) => winner?.time > 0 && sizeOf(winner) > 0)
    .sort((a, b) => sizeOf(a) - sizeOf(b));
  const restOf = ({ shape }) =>
    shape.sizes.flatMap((size, i) => (i === dim ? [] : [`${group.dims[i]}=${size}`])).join(" ") ||
    "all shapes";
  const series = [...groupBy(winners, restOf)]
    .filter(([, own]) => own.length > 1)
    .sort(([, a], [, b]) => b.length - a.length);
  // Where nearly every shape has a winner of its own, only the families show a pattern.
  const distinct = (field) => new Set(winners.map((winner) => winner[field])).size;
  const fitting = distinct("variant") > SERIES_COLOURS && distinct("family") > 1 ? "family" : "variant";
  const by = ["variant", "family"].includes(address.by) ? address.by : fitting;
  const wins = groupBy(winners, (winner) => winner[by]);
  const numbers = new Map([...wins.keys()].map((key, index) => [key, index]));
  const view = { by, dimName, sizeOf, restOf, numberOf: (result) => numbers.get(result[by]) };
  return el(
    "article",
    null,
    el(
      "div.heading",
      null,
      groupHeading(group),
      el(
        "div.controls",
        null,
        groupMenu(group, address),
        layoutMenu(group, winnerTable, (layout) => visit({ layout })),
        menu(
          "Colour by",
          "by",
          [
            ["variant", "variant"],
            ["family", "family"],
          ],
          by,
          (choice) => visit({ by: choice }),
        ),
        group.dims.length > 1 &&
          menu(
            "Against",
            "dim",
            group.dims.map((name) => [name, name]),
            dimName,
            (name) => visit({ dim: name, series: "" }),
          ),
      ),
    ),
    winners.length
      ? [
          el("div.pair", null, winnersSection(view, winners), crossoverSection(view, series, address)),
          winsSection(view, [...wins.values()]),
        ]
      : note("No shape has a winner to draw."),
  );
}

/** Ticks stand at the measured sizes where there is room for them. */
function sizeScale({ dimName, sizeOf }, results, width) {
  const sizes = [...new Set(results.map(sizeOf))].sort((a, b) => a - b);
  const scale = logScale(dimName, sizes, width);
  const gap = (scale.domain[1] / scale.domain[0]) ** (40 / width);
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

function resultTip({ sizeOf, numberOf }, results, y) {
  const title = (result) =>
    `${result.shape.name}\n#${numberOf(result) + 1} ${result.family.name}\n${formatTime(result.time)} µs`;
  return Plot.tip(results, Plot.pointer({ x: sizeOf, y, title }));
}

function winnersSection(view, winners) {
  const options = (width) => ({
    color: { type: "identity" },
    x: sizeScale(view, winners, width),
    y: logScale(
      "µs",
      winners.map(({ time }) => time),
      380,
      1.2,
    ),
    marks: [
      Plot.line(winners, {
        x: view.sizeOf,
        y: "time",
        z: view.restOf,
        stroke: "var(--muted)",
        strokeWidth: 1,
      }),
      winnerDots(view, winners, "time"),
      resultTip(view, winners, "time"),
    ],
  });
  return section(
    "times",
    `Time against ${view.dimName}`,
    chart(`The winners' times against ${view.dimName}`, 380, options),
    note(
      `Each dot is a shape, with its winner's colour and number. Lines join shapes that differ only in ${view.dimName}.`,
    ),
  );
}

function crossoverSection(view, series, address) {
  if (!series.length)
    return section(
      "crossovers",
      "Crossovers",
      note(`To see them, sweep shapes that differ only in ${view.dimName}.`),
    );
  const [rest, winners] = series.find(([name]) => name === address.series) ?? series[0];
  const inSeries = new Set(winners.map(view.numberOf));
  const isRival = (result) =>
    view.by === "family" ? view.numberOf(result) !== undefined : inSeries.has(view.numberOf(result));
  const winnerOn = new Map(winners.map((winner) => [winner.shape, winner]));
  const results = winners.flatMap((winner) => {
    const timed = winner.shape.results.filter((result) => result.time > 0 && isRival(result));
    return [...groupBy(timed, view.numberOf).values()].map((own) =>
      own.includes(winner) ? winner : fastest(own),
    );
  });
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
    el(
      "div.controls",
      null,
      menu(
        "Shapes with",
        "series",
        series.map(([name]) => [name, name]),
        rest,
        (name) => visit({ series: name }),
      ),
    ),
    chart(`Each winner's time over the best, against ${view.dimName}`, 340, options),
    note(
      `Each line follows ${view.by === "family" ? "the best of a winning family" : "a winner"} to the other sizes at which it was timed.`,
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
