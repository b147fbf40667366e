// Pieces that several views show.

const MARK_HELP = {
  provisional: "No final covers the contenders",
  stale: "The variant has a newer build",
  shipped: "Measured elsewhere and shipped with Tilebook",
  imported: "Measured by another tool",
  replayed: "Read from a recorded space, not measured",
};

/** What qualifies a result's figure. */
function caveatsOf(result) {
  const words = [
    result.has(PROVISIONAL) && "provisional",
    result.has(STALE) && "stale",
    result.source.origin !== "local" && result.source.origin,
  ];
  return words.filter(Boolean);
}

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

function groupHeading(group, subject = group.op) {
  return el(
    "h2",
    null,
    subject,
    " ",
    el("small", null, subject === group.op ? "" : `${group.op} `, `on ${group.device}, ${group.cache} cache${group.calls > 1 ? `, ${group.calls} calls` : ""}`),
  );
}

function groupMenu(group, address) {
  if (report.groups.length < 2) return null;
  const choices = report.groups.map((each, index) => [
    index,
    `${each.op} on ${each.device}, ${cacheText(each)}`,
  ]);
  return menu("Op and device", "group", choices, report.groups.indexOf(group), (index) => {
    location.hash = href({ view: address.view, ...groupAddress(report.groups[index]) });
  });
}

function layoutMenu(group, winnerTable, change) {
  const choices = group.winnerTables.map(({ layout }) => [layout, layout || "each shape's fastest"]);
  return choices.length > 1 && menu("Layout", "layout", choices, winnerTable.layout, change);
}

function timeColumn(resultOf) {
  const format = (time, row) => timeWithInterval(time, resultOf(row).low, resultOf(row).high);
  return figureColumn("time", "µs", (row) => resultOf(row)?.time, format, "The median, and its 95% interval");
}

const ADVICE_LABELS = {
  wrong: ["wrong", "bad"],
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
      el(
        "div",
        null,
        text.map((piece, i) => (i % 2 ? code(piece) : piece)),
        " ",
        where,
      ),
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

const BOOLEANS = new Map([
  ["true", "True"],
  ["false", "False"],
]);
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Measures a result again. A sweep cannot select one baseline or floor, but a recheck times those that stand. */
function repeatCommand(result) {
  const { shape, family } = result;
  const { op, backend, cache, calls } = shape.group;
  const literal = (value) => BOOLEANS.get(value) ?? (/^-?\d+$/.test(value) ? value : `"${value}"`);
  const where = family.axes
    .map(({ name }, axis) => `${name} == ${literal(result.value(axis))}`)
    .join(" and ");
  const selection =
    family.role === "candidate"
      ? ["--retune", "--family", family.name, ...(where ? ["--where", where] : [])]
      : ["--recheck"];
  const device = backend === "cpu" ? backend : `${backend}:0`;
  const words = [
    "tuner",
    "sweep",
    "--db",
    report.book,
    "--op",
    op,
    "--shape",
    shape.name,
    "--device",
    device,
    "--cache",
    cache,
    ...(calls > 1 ? ["--calls", calls] : []),
    ...selection,
  ];
  return words.map(shellWord).join(" ");
}

function copyable(text) {
  const block = el("pre.command", null, text);
  const click = async ({ currentTarget }) => {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      currentTarget.textContent = "Copied";
    } catch {
      currentTarget.textContent = "Selected";
    }
  };
  return el("div.copyable", null, block, el("button", { type: "button", click }, "Copy"));
}

function facts(pairs) {
  return el(
    "dl",
    null,
    pairs
      .filter(([, value]) => value)
      .map(([term, value]) => el("div", null, el("dt", null, term), el("dd", null, value))),
  );
}

function messageOf(result) {
  if (result.message === undefined)
    return note("This message did not fit in the page. ", code("tuner report --csv"), " has it.");
  return result.message && el("pre.message", { tabindex: 0 }, result.message);
}

/** Where a result came from, and how to repeat it. */
function resultDetails(result) {
  const { source, shape } = result;
  const foreign = source.origin === "imported" || source.origin === "replayed";
  return [
    facts([
      ["Variant", code(result.name)],
      ["Layout", result.family.layout],
      ["Device", shape.group.device],
      ["Driver", source.driver],
      ["Compiler", source.compiler],
      ["Source hash", source.hash && code(source.hash)],
      ["Cache", cacheText(shape.group)],
      ["Date", formatDate(result.seconds)],
      ["Origin", source.origin],
      ["Timed in", result.ok && (result.has(FINAL) ? "a final, interleaved" : "screening")],
      ["Bit-reproducible", result.ok && !foreign && (result.has(REPRODUCIBLE) ? "yes" : "no")],
    ]),
    !result.ok && messageOf(result),
    foreign
      ? note(`No command repeats it: it was ${source.origin}.`)
      : result.family.role !== "reference" && copyable(repeatCommand(result)),
  ];
}
