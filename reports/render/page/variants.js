// Every variant of one shape, and its failures by cause.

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
    !result.ok && result.status !== "withdrawn" && mark(result.status, "bad"),
  ];
  const resource = (id, title) =>
    results.some((result) => result[id] !== undefined) &&
    figureColumn(id, title, (result) => result[id], formatCount);
  const gap = (result) =>
    result.ok && result.has(STALE) === winner.has(STALE) ? result.time / winner.time : undefined;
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
  const filter = {
    q: address.q ?? "",
    family: address.family ?? "",
    status: address.status ?? "",
    mark: address.mark ?? "",
  };
  const marks = new Set(results.flatMap(marksOf));
  const count = el("p.count", { role: "status" });
  const place = el("div");

  function draw() {
    const family = families.find(({ label }) => label === filter.family);
    const status = statuses.find((name) => name === filter.status);
    const inView = (result) =>
      family
        ? result.family === family
        : filter.family === "*" || !hasPeers || result.family.role === "candidate";
    const isMarked = (result) => !marks.has(filter.mark) || marksOf(result).includes(filter.mark);
    const { complaint, passes } = readFilter(filter.q, results, families);
    const rows = results.filter(
      (result) =>
        inView(result) && (!status || result.status === status) && isMarked(result) && passes(result),
    );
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
      rows.length
        ? [table(options), family && fixedAxesNote(family, results)]
        : el("p.note", { role: "alert" }, complaint ?? "No variant matches."),
    );
  }

  const change = (field) => (value) => {
    filter[field] = value;
    remember(filter);
    draw();
  };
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
        [...wholes, ...asChoices(families.map(({ label }) => label))],
        filter.family,
        change("family"),
      ),
      menu("Status", "status", [["", "all"], ...asChoices(statuses)], filter.status, change("status")),
      filterMenu("Mark", "mark", marks, filter.mark, change("mark"), 1),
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
  const causes = [
    ...groupBy(failed, (result) => `${result.status}\0${result.has(STALE)}\0${result.cause}`).values(),
  ].sort((a, b) => b.length - a.length);
  const current = results.filter((result) => result.isCurrent);
  const causeCell = (failures) => {
    const settings = failures[0].has(STALE) ? [] : sharedSettings(failures, current);
    return [
      el("code.cause", null, failures[0].cause || "(no message)"),
      failures.length > 1 &&
        failures[0].numbersVary &&
        el("small", null, "The numbers differ from one variant to the next."),
      settings.length > 0 && el("small", null, "All have ", between(settings.map(code), ", ")),
    ];
  };
  const columns = [
    {
      id: "status",
      title: "status",
      key: ([first]) => first.status,
      cell: ([first]) => [mark(first.status, "bad"), first.has(STALE) && caveatMark("stale")],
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
