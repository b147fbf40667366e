// Every variant of one shape, and its failures by cause.

const FIGURES = new Map([
  ["us", (result) => result.time],
  ["registers", (result) => result.registers],
  ["shared", (result) => result.shared],
  ["spills", (result) => result.spills],
]);

const COMPARISONS = {
  "=": (order) => order === 0,
  "==": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

function searchText(result) {
  const words = [
    result.name,
    result.family.layout,
    result.family.role,
    result.status,
    result.cause,
    result.has(WINNER) ? "winner" : "",
  ];
  return (result.searchText ??= words.concat(caveatsOf(result)).join(" ").toLowerCase());
}

/** `AXIS=4` and `registers<128` compare; any other word is looked for in the row. */
function termTest(term, families) {
  const [, name, operator, wanted] = /^(\w+)(==|!=|<=|>=|=|<|>)(.+)$/.exec(term) ?? [];
  const axisOf = new Map(
    families.map((family) => [family, family.axes.findIndex((axis) => axis.name.toLowerCase() === name)]),
  );
  const isAxis = [...axisOf.values()].some((axis) => axis >= 0);
  const valueOf = isAxis
    ? (result) => (axisOf.get(result.family) < 0 ? undefined : result.value(axisOf.get(result.family)))
    : FIGURES.get(name);
  if (!valueOf) return (result) => searchText(result).includes(term);
  return (result) => {
    const value = valueOf(result);
    if (value === undefined) return false;
    const difference = value - wanted;
    return COMPARISONS[operator](
      Number.isNaN(difference) ? naturalOrder(`${value}`.toLowerCase(), wanted) : difference,
    );
  };
}

/** A pasted `family:AXIS=1,OTHER=2` is taken apart, so that `AXIS=1` does not find `AXIS=16`. */
function matching(results, query, families) {
  const terms = query
    .toLowerCase()
    .replace(/\s*(==|!=|<=|>=|=|<|>)\s*/g, "$1")
    .split(/\s+|[,:](?=\w+[=<>!])/)
    .filter(Boolean);
  const tests = terms.map((term) => termTest(term, families));
  return results.filter((result) => tests.every((test) => test(result)));
}

/** With one family in view, each axis that varies has a column. */
function variantColumns(results, family, winner) {
  const axes = family
    ? axesThatVary(
        family,
        results.filter((result) => result.family === family),
      )
    : [];
  const nameCell = (result) => [
    axes.length ? null : variantName(result.family.name, result.params),
    roleMarks(result),
    !result.ok && mark(result.status, "bad"),
  ];
  const resource = (id, title) =>
    results.some((result) => result[id] !== undefined) &&
    figureColumn(id, title, (result) => result[id], formatCount);
  const gap = (result) => (result.ok ? result.time / winner.time : undefined);
  const name = {
    id: "variant",
    title: axes.length ? "marks" : "variant",
    wide: true,
    key: axes.length ? undefined : (result) => result.name,
    cell: nameCell,
  };
  return [
    !axes.length && name,
    ...axes.map((axis) => ({
      ...textColumn(`axis-${family.axes[axis].name}`, family.axes[axis].name, (result) => result.value(axis)),
      numeric: true,
    })),
    timeColumn((result) => result),
    winner?.time > 0 &&
      figureColumn("gap", "against winner", gap, (ratio, result) =>
        result === winner ? "–" : formatChange(ratio),
      ),
    resource("registers", "registers"),
    resource("shared", "shared bytes"),
    resource("spills", "spill bytes"),
    textColumn("stage", "timed in", (result) =>
      !result.ok ? undefined : result.has(FINAL) ? "final" : "screening",
    ),
    axes.length > 0 && name,
  ].filter(Boolean);
}

function fixedAxesNote(family, results) {
  const own = results.filter((result) => result.family === family);
  const varying = axesThatVary(family, own);
  const fixed = family.axes.flatMap((_, axis) =>
    varying.includes(axis) ? [] : [code(settingOf(family, axis, own[0].value(axis)))],
  );
  return varying.length > 0 && fixed.length > 0 && note("On this shape all have ", between(fixed, ", "), ".");
}

function variantsSection(shape, results, address) {
  const families = [...new Set(results.map((result) => result.family))];
  const statuses = [...new Set(results.map((result) => result.status))];
  const hasPeers = new Set(families.map(({ role }) => role === "candidate")).size > 1;
  const filter = { q: address.q ?? "", family: address.family ?? "", status: address.status ?? "" };
  const count = el("p.count", { role: "status" });
  const place = el("div");

  function draw() {
    const family = families.find(({ label }) => label === filter.family);
    const status = statuses.find((name) => name === filter.status);
    const inView = (result) =>
      family
        ? result.family === family
        : filter.family === "*" || !hasPeers || result.family.role === "candidate";
    const chosen = results.filter((result) => inView(result) && (!status || result.status === status));
    const rows = matching(chosen, filter.q, families);
    fill(count, `${formatCount(rows.length)} of ${formatCount(results.length)}`);
    const columns = variantColumns(results, family, shape.line().winner);
    const options = {
      label: "Variants",
      columns,
      rows,
      sortField: "sort",
      defaultSort: "time",
      details: resultDetails,
      pageRows: 20,
    };
    fill(
      place,
      rows.length ? [table(options), family && fixedAxesNote(family, results)] : note("No variant matches."),
    );
  }

  const change = (field) => (value) => {
    filter[field] = value;
    remember(filter);
    draw();
  };
  const pairs = (values) => values.map((value) => [value, value]);
  const wholes = hasPeers
    ? [
        ["", "all candidates"],
        ["*", "all"],
      ]
    : [["", "all"]];
  const axis = families.find(({ role, axes }) => role === "candidate" && axes.length)?.axes[0];
  const placeholder = `such as ${axis ? `${axis.name}=${axis.values[0]} ` : ""}registers<128 us<20`;
  draw();
  return section(
    "variants",
    "Every variant",
    el(
      "div.controls",
      null,
      el(
        "label.search",
        null,
        "Filter",
        el("input", {
          type: "search",
          name: "q",
          value: filter.q,
          placeholder,
          input: (event) => change("q")(event.target.value),
        }),
      ),
      menu(
        "Family",
        "family",
        [...wholes, ...pairs(families.map(({ label }) => label))],
        filter.family,
        change("family"),
      ),
      menu("Status", "status", [["", "all"], ...pairs(statuses)], filter.status, change("status")),
      count,
    ),
    place,
  );
}

/** The settings that all of a cause's failures have, where their family has others too: the likely culprits. */
function sharedSettings(failures, results) {
  const { family } = failures[0];
  if (failures.length < 2 || failures.some((result) => result.family !== family)) return [];
  const varying = axesThatVary(family, failures);
  return axesThatVary(
    family,
    results.filter((result) => result.family === family),
  )
    .filter((axis) => !varying.includes(axis))
    .map((axis) => settingOf(family, axis, failures[0].value(axis)));
}

function failuresSection(results) {
  const failed = results.filter((result) => !result.ok);
  if (!failed.length) return section("failures", "Failures", note("No variant failed."));
  const causes = [...groupBy(failed, (result) => `${result.status}\0${result.cause}`).values()].sort(
    (a, b) => b.length - a.length,
  );
  const causeCell = (failures) => {
    const settings = sharedSettings(failures, results);
    return [
      el("code.cause", null, failures[0].cause || "(no message)"),
      settings.length > 0 && el("small", null, "All have ", between(settings.map(code), ", ")),
    ];
  };
  const columns = [
    {
      id: "status",
      title: "status",
      key: ([first]) => first.status,
      cell: ([first]) => mark(first.status, "bad"),
    },
    figureColumn("count", "variants", (failures) => failures.length, formatCount),
    { id: "cause", title: "cause", wide: true, cell: causeCell },
  ];
  const variantColumn = {
    id: "variant",
    title: "variant",
    wide: true,
    cell: (result) => variantName(result.family.name, result.params),
  };
  const details = (rows) => [
    messageOf(rows[0]),
    table({ label: "Failed variants", columns: [variantColumn], rows, details: resultDetails, pageRows: 5 }),
  ];
  return section(
    "failures",
    "Failures",
    table({ label: "Causes", columns, rows: causes, details, pageRows: 20 }),
  );
}
