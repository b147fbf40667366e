// Each shape's winner, by device and op.

const GROUPS_AT_ONCE = 8;

/** The marks of a shape's winner, and whether anything was withdrawn there. */
function marksOfLine(line) {
  const withdrawn = line.shape.advice.some(({ kind }) => kind === "withdrawn");
  return [...(line.winner ? caveatsOf(line.winner) : []), ...(withdrawn ? ["withdrawn"] : [])];
}

function overviewView(address, first) {
  const filters = groupFilters(report.groups, address);
  const parts = [first, ...report.groups.filter((group) => group !== first)].map((group) => {
    // The first group's layout goes with it to the other views.
    const layoutField = group === first ? "layout" : ownField(group, "layout");
    const winnerTable = chosenWinners(group, address[layoutField]);
    return { group, layoutField, winnerTable, lines: group.shapes.map((shape) => shape.line(winnerTable)) };
  });
  const marks = parts.flatMap(({ lines }) => lines.flatMap(marksOfLine));
  const isMarked = (line) => !address.mark || marksOfLine(line).includes(address.mark);
  const wanted = parts.filter(({ group, lines }) => filters.passes(group) && lines.some(isMarked));
  const others = wanted.slice(GROUPS_AT_ONCE).map(({ group }) => group);
  const link = (group) =>
    el(
      "a",
      { href: href({ view: "overview", ...groupAddress(group) }) },
      `${group.op} ${conditionsText(group)}`,
    );
  const menus = [
    ...filters.menus,
    filterMenu("Mark", "mark", marks, address.mark, (word) => visit({ mark: word }), 1),
  ];
  return [
    menus.some(Boolean) && el("div.controls.filters", null, menus),
    wanted.length
      ? wanted.slice(0, GROUPS_AT_ONCE).map((part) => groupOverview(part, isMarked))
      : el("p.notice", null, "No result passes these filters."),
    others.length > 0 &&
      section(
        "others",
        "Also in this book",
        el(
          "ul",
          null,
          others.map((group) => el("li", null, link(group))),
        ),
      ),
  ];
}

function groupOverview({ group, layoutField, winnerTable, lines }, isMarked) {
  const won = lines.filter((line) => line.winner);
  return el(
    "article",
    null,
    viewHeading(groupHeading(group), layoutMenu(group, winnerTable, layoutField)),
    won.length ? overviewTiles(group, winnerTable) : noWinnerNotice(group.shapes),
    table({
      label: "Winners",
      columns: winnerColumns(group, lines),
      rows: lines.filter(isMarked),
      sortField: ownField(group, "order"),
      details: won.length > 0 && lineDetails,
    }),
    peersNote(lines),
    won.length > 0 && el("div.pair", null, adviceSection(group, group.advice), rooflineSection(won)),
  );
}

function noWinnerNotice(shapes) {
  const failures = shapes.reduce((count, shape) => count + shape.failureCount, 0);
  const all = shapes.every((shape) => shape.failureCount === shape.rows.length);
  const cause = all ? "every variant failed" : "no candidate passed";
  return el(
    "p.notice",
    null,
    `There is no winner: ${cause}. `,
    failures > 0 && `The causes of ${countOf(failures, "failure")} are listed by shape.`,
  );
}

function overviewTiles(group, winnerTable) {
  const meanTile = (peer, format, label, missing) => {
    const { ratio, shapes } = winnerTable[peer];
    const all = group.shapes.length;
    if (!shapes) return tile(peer, "–", label, missing);
    if (shapes === all && peer === "single" && !group.shapes.every((shape) => shape.extentOf().isWhole))
      return tile(peer, format(ratio), label, "of those measured; a better one may be missing");
    if (shapes === all)
      return tile(peer, format(ratio), label, all > 1 ? `geometric mean of ${all} shapes` : "on one shape");
    const part = `on ${shapes} of ${all} shapes`;
    // The shapes that share a variant are the most alike, so their mean understates what tuning bought.
    return peer === "single"
      ? tile(peer, "–", label, `none was timed on all; ${format(ratio)} ${part}`)
      : tile(peer, format(ratio), label, `geometric mean ${part}`);
  };
  return el(
    "div.tiles",
    null,
    meanTile("baseline", formatTimes, "speed-up over the baseline", "no baseline was timed"),
    meanTile("single", formatTimes, "over the best single variant", "needs a variant swept on two shapes"),
    meanTile("floor", formatShare, "of the floor's speed", "no floor was timed"),
    extentTile(group.shapes),
  );
}

function extentTile(shapes) {
  const total = (count) => shapes.reduce((sum, shape) => sum + count(shape), 0);
  const [measured, offered] = ["measured", "offered"].map((part) => total((shape) => shape.extentOf()[part]));
  const stale = total((shape) => shape.staleCount);
  const details = [
    shapes.every((shape) => shape.shipped) && "only the shipped short lists",
    `${formatCount(total((shape) => shape.failureCount))} failed`,
    stale > 0 && `${formatCount(stale)} stale`,
  ];
  const label = Number.isNaN(offered)
    ? "of an unknown number measured"
    : `of ${countOf(offered, "variant")} measured`;
  return tile(
    "results",
    formatCount(measured),
    stale > 0 ? `${label} since the last edit` : label,
    details.filter(Boolean).join(", "),
  );
}

function winnerColumns(group, lines) {
  const peerColumn = (peer, title, format, help) => {
    const cell = (ratio, line) => [
      el("span.ratio", null, format(ratio)),
      el(
        "small",
        { title: line[peer].name },
        `${formatTime(line[peer].time)} µs`,
        line[peer].has(STALE) && !line.winner.has(STALE) && ", stale",
      ),
    ];
    return (
      lines.some((line) => ratioOf(line, peer)) &&
      figureColumn(peer, title, (line) => ratioOf(line, peer), cell, help)
    );
  };
  const rateColumn = (id, title) => {
    const rate = (line) =>
      Number.isFinite(line.winner?.[id]) && line.winner[id] > 0 ? line.winner[id] : undefined;
    return lines.some(rate) && figureColumn(id, title, rate, formatRate);
  };
  const winnerCell = ({ winner }) => {
    if (!winner) return mark("no winner", "bad");
    return [
      variantName(winner.family.name, winner.params),
      group.winnerTables.length > 1 && mark(`${winner.family.layout} layout`),
      caveatMarks(winner),
    ];
  };
  const extent = (measured, { shape }) => [
    formatCount(measured),
    el("small", null, `of ${shape.extentOf().offered?.toLocaleString("en") ?? "?"}`),
  ];
  const failures = (count, { shape }) =>
    count ? el("a", { href: href({ ...shapeAddress(shape), at: "failures" }) }, formatCount(count)) : "0";
  return [
    {
      id: "shape",
      title: group.dims.join("×") || "shape",
      wide: true,
      key: (line) => line.shape.index,
      cell: (line) => shapeLink(line.shape),
    },
    { id: "winner", title: "winner", wide: true, key: (line) => line.winner?.name, cell: winnerCell },
    lines.some((line) => line.winner) && timeColumn((line) => line.winner),
    peerColumn("baseline", "over baseline", formatTimes, "The fastest baseline's time over the winner's"),
    peerColumn(
      "single",
      "over one variant",
      formatTimes,
      "What tuning bought: the best single variant's time over the winner's",
    ),
    peerColumn("floor", "of floor", formatShare, "The floor's time over the winner's"),
    rateColumn("gigabytes", "GB/s"),
    rateColumn("teraflops", "TFLOP/s"),
    lines.some((line) => line.shape.extentOf().measured < line.shape.extentOf().offered) &&
      figureColumn(
        "measured",
        "measured",
        (line) => line.shape.extentOf().measured,
        extent,
        "Variants with a result from today's source",
      ),
    lines.some((line) => line.shape.failureCount) &&
      figureColumn("failures", "failed", (line) => line.shape.failureCount, failures),
  ].filter(Boolean);
}

const lineDetails = ({ winner }) =>
  winner ? resultDetails(winner) : note("No candidate passed in this layout.");

function peersNote(lines) {
  const sentence = (peer, label, nameOf) => {
    const names = new Set(lines.filter((line) => line[peer]).map((line) => nameOf(line[peer])));
    return names.size > 0 && [`${label}: `, between([...names].map(code), ", "), ". "];
  };
  const familyName = (result) => result.family.name;
  return note(
    sentence("baseline", "Baseline", familyName),
    sentence("floor", "Floor", familyName),
    sentence("single", "Best single variant, mostly by its screening times", (result) => result.name),
  );
}

/** The book knows no data sheet, so the roofs are the highest rates that it holds. */
function rooflineSection(lines) {
  const usable = (result) => result?.time > 0 && result.shape.flops > 0 && result.shape.bytes > 0;
  const [winners, baselines, floors] = ["winner", "baseline", "floor"].map((peer) =>
    lines.map((line) => line[peer]).filter(usable),
  );
  if (!winners.length)
    return section("roofline", "Roofline", note("It needs the op's count of operations and of bytes."));
  const points = [...winners, ...baselines];
  const highest = (results, rate) => results.reduce((most, result) => Math.max(most, result[rate]), 0);
  const [bandwidth, peak] = [highest([...points, ...floors], "gigabytes"), highest(points, "teraflops")];
  const intensity = (result) => result.shape.flops / result.shape.bytes;
  const place = { x: intensity, y: (result) => result.teraflops };
  const title = (result) =>
    `${result.shape.name}\n${result.family.name}\n${formatTime(result.time)} µs, ${formatRate(result.teraflops)} TFLOP/s`;
  const options = (width) => {
    const x = logScale("FLOP per byte", points.map(intensity), width, 1.6);
    const ridge = Math.min(Math.max((peak * 1e3) / bandwidth, x.domain[0]), x.domain[1]);
    const roof = [x.domain[0], ridge, x.domain[1]].map((at) => [at, Math.min((at * bandwidth) / 1e3, peak)]);
    return {
      x,
      y: logScale("TFLOP/s", [...points.map(place.y), roof[0][1]], 360),
      marks: [
        Plot.line(roof, { stroke: "var(--muted)", strokeDasharray: "5 4" }),
        Plot.dot(baselines, { ...place, symbol: "diamond2", r: 4, stroke: seriesColour(1), strokeWidth: 2 }),
        Plot.dot(winners, { ...place, r: 5, fill: seriesColour(0), stroke: "var(--card)" }),
        Plot.tip(points, Plot.pointer({ ...place, title })),
      ],
    };
  };
  return section(
    "roofline",
    "Roofline",
    chart("Each shape's TFLOP/s against its operations per byte", 360, options),
    HAS_CHARTS &&
      legend([
        [seriesColour(0), "winner", "●"],
        ...(baselines.length ? [[seriesColour(1), "baseline, by the op's bytes", "◇"]] : []),
        ["var(--muted)", `highest measured: ${formatRate(bandwidth)} GB/s, ${formatRate(peak)} TFLOP/s`, "╌"],
      ]),
  );
}
