// Each shape's winner, by device and op.

const GROUPS_AT_ONCE = 8;

function overviewView(address) {
  const first = chosenGroup(address) ?? report.groups[0];
  const groups = [first, ...report.groups.filter((group) => group !== first)].slice(0, GROUPS_AT_ONCE);
  const link = (group) =>
    el(
      "a",
      { href: href({ view: "overview", ...groupAddress(group) }) },
      `${group.op} on ${group.device}, ${cacheText(group)}`,
    );
  const others = report.groups.filter((group) => !groups.includes(group));
  return [
    groups.map((group) => groupOverview(group, chosenWinners(group, address))),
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

function groupOverview(group, winnerTable) {
  const lines = group.shapes.map((shape) => shape.line(winnerTable));
  const won = lines.filter((line) => line.winner);
  return el(
    "article",
    null,
    el(
      "div.heading",
      null,
      groupHeading(group),
      layoutMenu(group, winnerTable, (layout) => visit({ layout })),
    ),
    won.length ? overviewTiles(group, winnerTable) : noWinnerNotice(group.shapes),
    table({
      label: "Winners",
      columns: winnerColumns(group, lines),
      rows: lines,
      sortField: "order",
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
    if (shapes === all)
      return tile(peer, format(ratio), label, all > 1 ? `geometric mean of ${all} shapes` : "on one shape");
    const part = `on ${shapes} of ${all} shapes`;
    // The shapes that share a variant are the most alike, so their mean understates what tuning bought.
    return peer === "single"
      ? tile(peer, "–", label, `none was timed on all; ${format(ratio)} ${part}`)
      : tile(peer, format(ratio), label, `geometric mean ${part}`);
  };
  const total = (count) => group.shapes.reduce((sum, shape) => sum + count(shape), 0);
  return el(
    "div.tiles",
    null,
    meanTile("baseline", formatTimes, "speed-up over the baseline", "no baseline was timed"),
    meanTile("single", formatTimes, "over the best single variant", "needs a variant timed on two shapes"),
    meanTile("floor", formatShare, "of the floor's speed", "no floor was timed"),
    tile(
      "results",
      formatCount(total((shape) => shape.rows.length)),
      "results",
      `${formatCount(total((shape) => shape.failureCount))} failed`,
    ),
  );
}

function winnerColumns(group, lines) {
  const peerColumn = (peer, title, format, help) => {
    const cell = (ratio, line) => [
      el("span.ratio", null, format(ratio)),
      el("small", { title: line[peer].name }, `${formatTime(line[peer].time)} µs`),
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
