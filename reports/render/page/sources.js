// Where the figures came from.

function sourcesView(address, group) {
  const results = group.shapes.flatMap((shape) => shape.results);
  const rows = [...groupBy(results, (result) => result.source)].flatMap(([source, sharers]) =>
    [...groupBy(sharers, (result) => result.family.name)].map(([family, own]) => ({ source, family, own })),
  );
  const extreme = (pick) => (row) =>
    row.own.reduce((seconds, result) => pick(seconds, result.seconds), row.own[0].seconds);
  const caveats = ({ own }) => [...new Set(own.flatMap(caveatsOf))].map(caveatMark);
  const columns = [
    {
      id: "family",
      title: "family",
      wide: true,
      key: (row) => row.family,
      cell: (row) => [el("b", null, row.family), caveats(row)],
    },
    textColumn("driver", "driver", (row) => row.source.driver),
    textColumn("compiler", "compiler", (row) => row.source.compiler),
    {
      id: "hash",
      title: "source hash",
      key: (row) => row.source.hash,
      cell: ({ source }) => source.hash && el("code", { title: source.hash }, source.hash.slice(0, 12)),
    },
    textColumn("origin", "origin", (row) => row.source.origin),
    figureColumn("results", "results", (row) => row.own.length, formatCount),
    figureColumn("first", "first", extreme(Math.min), formatDate),
    figureColumn("last", "last", extreme(Math.max), formatDate),
  ];
  const measurements = group.shapes.reduce((count, shape) => count + shape.measurements, 0);
  return el(
    "article",
    null,
    viewHeading(groupHeading(group), groupMenus(group, address)),
    table({ label: "Sources", columns, rows, sortField: "sort", defaultSort: "family" }),
    note(
      `This report shows ${formatCount(results.length)} of ${countOf(measurements, "measurement")}: the one that stands for each variant on each shape. `,
      code("tuner report --csv"),
      " lists them all.",
    ),
    section(
      "terms",
      "Terms",
      facts([
        ["µs", "The median of the samples, with its 95% interval, or the range of fewer than six samples."],
        ["screening", "A variant's first timing. Clear losers get only a few samples."],
        [
          "final",
          "The best few timed again, interleaved. It names the winner, and within noise the standing one stays.",
        ],
        ["baseline", "Another implementation, timed beside the candidates."],
        ["floor", "A kernel that does only what any answer must, such as reading the inputs."],
        [
          "best single variant",
          "The one to ship untuned: of those timed on most shapes, the fastest by geometric mean.",
        ],
        ...Object.entries(MARK_HELP).map(([word, help]) => [word, `${help}.`]),
      ]),
    ),
  );
}
