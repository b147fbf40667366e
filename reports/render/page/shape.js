// One shape: who won, by how much, and why.

function shapeView(address, group) {
  const shape = group.shapes.find(({ name }) => name === (address.shape ?? name));
  if (!shape) return notInReport();
  const { results } = shape;
  const { winner } = shape.line();
  const choices = group.shapes.map(({ name }) => [name, name]);
  const failures = failuresSection(results);
  return el(
    "article",
    null,
    viewHeading(
      groupHeading(group, shape.name),
      groupMenus(group, { ...address, shape: shape.name }),
      menu("Shape", "shape", choices, shape.name, (name) => visit({ ...shapeAddress(shape), shape: name })),
    ),
    winner
      ? [
          standingsTable(shape, results),
          el("div.pair", null, adviceSection(group, shape.advice), distributionSection(shape, results)),
        ]
      : [noWinnerNotice([shape]), failures],
    !shape.shipped && axesSections(shape, results, address),
    variantsSection(shape, results, address),
    winner && failures,
  );
}

/** The winner in each layout, then the best of every other family. */
function standingsTable(shape, results) {
  const line = shape.line();
  const leaders = [
    ...groupBy(
      results.filter((result) => result.ok && result.family.role !== "reference"),
      (result) => result.family,
    ).values(),
  ].map(
    (own) =>
      own.find((result) => result.has(WINNER) || result === line.baseline || result === line.floor) ??
      fastest(own.some((result) => result.isCurrent) ? own.filter((result) => result.isCurrent) : own),
  );
  const roles = ["candidate", "baseline", "floor"];
  leaders.sort(
    (a, b) =>
      (b === line.winner) - (a === line.winner) ||
      roles.indexOf(a.family.role) - roles.indexOf(b.family.role) ||
      a.time - b.time,
  );
  const columns = variantColumns(leaders, undefined, line.winner).map((column) =>
    column.id === "variant" ? { ...column, title: "best of each family" } : column,
  );
  columns.splice(
    1,
    0,
    textColumn("layout", "layout", (result) => result.family.layout),
  );
  return el(
    "div",
    { "data-section": "standings" },
    table({ label: "The best of each family", columns, rows: leaders, details: resultDetails }),
  );
}

/** Counts by family in bins that start at `low` and grow by the factor `step`. Families past the last colour share it. */
function timeBins(results, low, step) {
  const ranked = [...groupBy(results, (result) => result.family.name)].sort(
    ([, a], [, b]) => fastest(a).time - fastest(b).time,
  );
  const rest = ranked.length > SERIES_COLOURS ? ranked.splice(SERIES_COLOURS - 1) : [];
  if (rest.length) ranked.push([`${rest.length} other families`, rest.flatMap(([, own]) => own)]);
  const edge = (bin) => low * step ** bin;
  const binOf = ({ time }) => Math.floor(Math.log(time / low) / Math.log(step));
  const bins = ranked.flatMap(([name, own], index) =>
    [...groupBy(own, binOf)].map(([bin, { length }]) => ({
      name,
      colour: seriesColour(index),
      from: edge(bin),
      to: edge(bin + 1),
      length,
    })),
  );
  return { bins, names: ranked.map(([name]) => name) };
}

function distributionSection(shape, results) {
  const timed = results.filter((result) => result.competes && result.time > 0);
  const line = shape.line();
  if (!timed.length || shape.shipped || line.winner.has(STALE)) return null;
  const times = Float64Array.from(timed, (result) => result.time).sort();
  const rules = ["floor", "winner", "baseline"]
    .filter((peer) => line[peer]?.time > 0)
    .map((peer) => ({ peer, time: line[peer].time }));
  const ends = [times[0], times[0] * 1.5, times.at(-1), ...rules.map(({ time }) => time)];
  const { bins, names } = timeBins(timed, times[0], (Math.max(...ends) / Math.min(...ends)) ** (1 / 45));
  const title = (bin) =>
    `${bin.name}\n${countOf(bin.length, "variant")}\n${formatTime(bin.from)}–${formatTime(bin.to)} µs`;
  const options = (width) => ({
    marginTop: 20 + 13 * rules.length,
    color: { type: "identity" },
    x: {
      ...logScale(
        "µs",
        [...rules.map(({ time }) => time), ...bins.flatMap(({ from, to }) => [from, to])],
        width,
        1.15,
      ),
      grid: false,
    },
    y: {
      label: "variants",
      labelAnchor: "center",
      labelArrow: false,
      grid: true,
      ticks: 4,
      tickFormat: (count) => (Number.isInteger(count) ? formatTick(count) : ""),
    },
    marks: [
      Plot.rectY(bins, {
        x1: "from",
        x2: "to",
        y: "length",
        fill: "colour",
        stroke: "var(--card)",
        strokeWidth: 0.7,
        title,
        tip: true,
      }),
      // Each label has a line of its own, so that those of close times do not cover each other.
      rules.map((rule, i) =>
        Plot.ruleX([rule], {
          x: "time",
          insetTop: -13 * (rules.length - i),
          strokeDasharray: rule.peer === "winner" ? null : "3 3",
        }),
      ),
      rules.map((rule, i) =>
        Plot.text([rule], {
          x: "time",
          text: "peer",
          frameAnchor: "top",
          dy: -13 * (rules.length - i + 1),
          fill: "currentColor",
          stroke: "var(--card)",
        }),
      ),
    ],
  });
  const near = times.filter((time) => time <= line.winner.time * 1.1).length;
  const median = (times[(times.length - 1) >> 1] + times[times.length >> 1]) / 2;
  return section(
    "distribution",
    "Distribution of times",
    chart("A histogram of the candidates' times", 250, options),
    HAS_CHARTS && legend(names.map((name, index) => [seriesColour(index), name, "■"])),
    note(
      `Within 10% of the winner: ${formatCount(near)} of ${countOf(times.length, "candidate")}. The median one takes ${formatTimes(median / line.winner.time)} as long.`,
      extentNote(shape, results),
    ),
  );
}
