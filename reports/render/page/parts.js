// Pieces that several views show.

const MARK_HELP = {
  provisional: "No final covers the contenders",
  stale: "Measured before the last edit of its source or build",
  withdrawn: "The library does not launch it, because it failed or was barred",
  "depends on data": "Over 10% slower on another typical input set",
  shipped: "Measured elsewhere and shipped with Tilebook",
  imported: "Measured by another tool",
  replayed: "Read from a recorded space, not measured",
};

/** What qualifies a result's figure. */
function caveatsOf(result) {
  const words = [
    result.has(PROVISIONAL) && "provisional",
    result.has(STALE) && "stale",
    result.has(WITHDRAWN) && "withdrawn",
    result.has(DEPENDS_ON_DATA) && "depends on data",
    result.source.origin !== "local" && result.source.origin,
  ];
  return words.filter(Boolean);
}

const marksOf = (result) => [...(result.has(WINNER) ? ["winner"] : []), ...caveatsOf(result)];

const caveatMark = (word) =>
  mark(word, "warning", Object.hasOwn(MARK_HELP, word) ? MARK_HELP[word] : undefined);
const caveatMarks = (result) => caveatsOf(result).map(caveatMark);

function roleMarks(result) {
  return [
    result.has(WINNER) && mark("winner", "good"),
    result.family.role !== "candidate" && mark(result.family.role),
    caveatMarks(result),
  ];
}

function timeColumn(resultOf) {
  const format = (time, row) => timeWithInterval(time, resultOf(row).low, resultOf(row).high);
  return figureColumn("time", "µs", (row) => resultOf(row)?.time, format, "The median, and its 95% interval");
}

/** What a figure that is made from these results leaves out, if anything. */
function extentNote(shape, results, family = undefined) {
  const { measured, offered, isWhole } = shape.extentOf(family);
  const stale = results.filter((result) => result.has(STALE) && result.family.role === "candidate").length;
  return [
    !isWhole &&
      (offered === undefined
        ? " The book does not say how many variants were not measured."
        : ` This rests on only ${formatCount(measured)} of ${countOf(offered, "variant")}.`),
    stale > 0 && ` It leaves out ${countOf(stale, "stale result")}.`,
  ];
}

const ADVICE_LABELS = {
  wrong: ["wrong", "bad"],
  withdrawn: ["withdrawn", "bad"],
  data: ["data", "warning"],
  partial: ["partial", "warning"],
  unsettled: ["unsettled", "warning"],
  baseline: ["baseline", "warning"],
  edge: ["at the edge", "good"],
  spill: ["spills", "warning"],
  unused: ["never near", "plain"],
  tie: ["tie", "plain"],
  floor: ["at the floor", "plain"],
};

function adviceSection(group, list) {
  const [FIRST_OF_A_KIND, MOST_LINKS] = [3, 3];
  const items = list.map(({ kind, text, shapes }) => {
    const links = between(
      shapes.slice(0, MOST_LINKS).map((index) => shapeLink(group.shapes[index])),
      ", ",
    );
    const where =
      shapes.length > 0 &&
      el("small", null, links, shapes.length > MOST_LINKS && ` and ${shapes.length - MOST_LINKS} more`);
    return el(
      "li",
      { "data-kind": kind },
      mark(...ADVICE_LABELS[kind]),
      el("div", null, prose(text), " ", where),
    );
  });
  const kinds = [...groupBy(items, (item) => item.dataset.kind).values()];
  const rest = kinds.flatMap((kind) => kind.splice(FIRST_OF_A_KIND));
  return section(
    "advice",
    "What to try next",
    items.length ? el("ul.advice", null, kinds) : note("These results suggest nothing."),
    rest.length > 0 &&
      el("details", null, el("summary", null, `${rest.length} more`), el("ul.advice", null, rest)),
  );
}
