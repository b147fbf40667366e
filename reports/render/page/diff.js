// What became of each winner between two books.

const VERDICTS = {
  lost: ["lost", "bad"],
  regressed: ["regressed", "bad"],
  slower: ["slower", "warning"],
  faster: ["faster", "good"],
  same: ["within noise", "plain"],
  added: ["added", "plain"],
  unmeasured: ["not measured again", "plain"],
};

function diffView(address) {
  const present = report.verdicts.filter((verdict) =>
    report.changes.some((change) => change.verdict === verdict),
  );
  const verdict = present.find((name) => name === address.verdict);
  const filters = groupFilters(report.changes, address);
  const changes = report.changes.filter(
    (change) => (!verdict || change.verdict === verdict) && filters.passes(change),
  );
  const outcome = report.idle
    ? "The new book holds no new measurement to compare."
    : report.fails
      ? `A winner is lost, or slower by more than ${report.threshold}%.`
      : `No winner is lost, or slower by more than ${report.threshold}% beyond the noise.`;
  const choices = [["", "all"], ...present.map((name) => [name, VERDICTS[name][0]])];
  return [
    el(
      report.idle || report.fails ? "p.notice" : "p.notice.good",
      null,
      el("b", null, outcome),
      " ",
      report.summary,
    ),
    el(
      "div.controls.filters",
      null,
      filters.menus,
      present.length > 1 &&
        menu("Verdict", "verdict", choices, verdict ?? "", (name) => visit({ verdict: name })),
    ),
    !changes.length && report.changes.length > 0 && note("No change passes these filters."),
    [...groupBy(changes, (change) => href(groupAddress(change))).values()].map((rows) =>
      el(
        "article",
        null,
        groupHeading(rows[0]),
        table({
          label: "Changes",
          columns: changeColumns(),
          rows,
          sortField: ownField(rows[0], "sort"),
          details: changeDetails,
        }),
        changesSection(rows),
      ),
    ),
  ];
}

function changeColumns() {
  const time = (side, title) =>
    figureColumn(
      side,
      title,
      (change) => (side === "before" || change.retimed ? change[side]?.times[0] : undefined),
      (_, change) => timeWithInterval(...change[side].times),
    );
  const nameOf = (winner) => variantName(winner.family, winner.params);
  const winnerCell = ({ before, after, changesWinner, notes }) => [
    changesWinner
      ? [el("div", null, mark("was"), nameOf(before)), el("div", null, mark("now"), nameOf(after))]
      : nameOf(before ?? after),
    notes.length > 0 && el("small", null, notes.join("; ")),
  ];
  return [
    textColumn("shape", "shape", (change) => change.shape),
    textColumn("layout", "layout", (change) => change.layout),
    {
      id: "verdict",
      title: "verdict",
      key: (change) => report.verdicts.indexOf(change.verdict),
      cell: (change) => mark(...VERDICTS[change.verdict]),
    },
    time("before", "old µs"),
    time("after", "new µs"),
    figureColumn("change", "change", (change) => change.ratio || undefined, formatChange),
    { id: "winner", title: "winner", wide: true, cell: winnerCell },
  ];
}

function changeDetails({ before, after }) {
  const sourceOf = (book, winner) =>
    winner &&
    facts([
      ["Book", book],
      ["Driver", winner.driver],
      ["Compiler", winner.compiler],
      ["Source hash", winner.sourceHash],
      ["Date", formatDate(winner.seconds)],
    ]);
  return [sourceOf(report.oldBook, before), sourceOf(report.book, after)];
}

function changesSection(changes) {
  const MOST_DRAWN = 40;
  const compared = changes.filter((change) => change.ratio && change.before.times[1] > 0);
  if (!compared.length) return null;
  const percent = (ratio) => (ratio - 1) * 100;
  const points = sortedBy(compared, ({ ratio }) => Math.abs(Math.log(ratio)), -1)
    .slice(0, MOST_DRAWN)
    .map(({ shape, layout, verdict, ratio, before, after }) => ({
      key: `${shape} ${layout}`,
      change: percent(ratio),
      least: percent(after.times[1] / before.times[2]),
      most: percent(after.times[2] / before.times[1]),
      colour: `var(--${VERDICTS[verdict][1].replace("plain", "muted")})`,
    }))
    .sort((a, b) => b.change - a.change);
  const options = (width) => ({
    marginLeft: Math.min(16 + 7 * d3.max(points, ({ key }) => key.length), width / 2),
    marginRight: 36,
    color: { type: "identity" },
    x: {
      label: "change in time (%)",
      grid: true,
      nice: true,
      tickFormat: (tick) => (tick ? d3.format("+~f")(tick) : "0"),
      ticks: width / 110,
    },
    y: { type: "point", label: null, domain: points.map(({ key }) => key), tickSize: 0 },
    marks: [
      Plot.ruleX([0]),
      Plot.ruleX([report.threshold], { stroke: "var(--bad)", strokeDasharray: "4 3" }),
      Plot.text([report.threshold], {
        x: (at) => at,
        text: () => "threshold",
        frameAnchor: "top",
        dy: -16,
        fill: "var(--bad)",
      }),
      Plot.ruleY(points, { y: "key", x1: "least", x2: "most", stroke: "colour", strokeWidth: 2 }),
      Plot.dot(points, { y: "key", x: "change", r: 4.5, fill: "colour" }),
    ],
  });
  return section(
    "changes",
    compared.length > MOST_DRAWN ? `The ${MOST_DRAWN} largest changes` : "Changes against the noise",
    chart("Each key's change in time", 70 + 22 * points.length, options),
    note(
      "A bar spans what the two intervals allow. One that crosses zero is noise, as is any change within 1%.",
    ),
  );
}
