// What each axis of one family is worth on one shape.

const axesThatVary = (family, results) =>
  family.axes.flatMap((_, axis) =>
    results.some((result) => result.value(axis) !== results[0].value(axis)) ? [axis] : [],
  );

const settingOf = (family, axis, value) => `${family.axes[axis].name}=${value}`;

/** The fastest result with each value, and the axis's worth: the slowest of those over the fastest. */
function worthOf(results, axis) {
  const values = [...groupBy(results, (result) => result.value(axis))]
    .map(([value, sharers]) => ({ value, best: fastest(sharers.filter((result) => result.ok)) }))
    .sort((a, b) => naturalOrder(a.value, b.value));
  const times = values.filter(({ best }) => best).map(({ best }) => best.time);
  return {
    axis,
    values,
    worth: times.reduce((a, b) => Math.max(a, b)) / times.reduce((a, b) => Math.min(a, b)),
  };
}

function axesSections(shape, results, address) {
  const byFamily = groupBy(
    results.filter((result) => result.family.role === "candidate" && result.isCurrent),
    (result) => result.family,
  );
  const families = [...byFamily]
    .map(([family, own]) => ({
      family,
      own,
      best: fastest(own.filter((result) => result.time > 0)),
      axes: axesThatVary(family, own),
    }))
    .filter(({ best, axes }) => best && axes.length)
    .sort((a, b) => a.best.time - b.best.time);
  if (!families.length) return null;
  const { family, own, best, axes } =
    families.find((entry) => entry.family.label === address.axes) ?? families[0];
  const worths = axes.map((axis) => worthOf(own, axis)).sort((a, b) => b.worth - a.worth);
  const choices = families.map((entry) => [entry.family.label, entry.family.label]);
  const filterLink = (...settings) =>
    href({
      ...address,
      ...shapeAddress(shape),
      family: family.label,
      status: "",
      mark: "",
      q: settings.join(" "),
      at: "variants",
    });
  return el(
    "div.pair",
    null,
    section(
      "axes",
      "What each axis is worth",
      el(
        "div.controls",
        null,
        menu("Family", "axes", choices, family.label, (label) => visit({ axes: label, x: "", y: "" })),
      ),
      worthTable(family, worths, best, filterLink),
      note(
        `The best time with each value, against the family's best of ${formatTime(best.time)} µs. A value links to its variants.`,
        extentNote(
          shape,
          results.filter((result) => result.family === family),
          family,
        ),
      ),
    ),
    worths.length > 1 &&
      heatMapSection(
        family,
        own,
        best,
        worths.map(({ axis }) => axis),
        address,
        filterLink,
      ),
  );
}

const heatLabel = (result, best) =>
  !result ? "failed" : result.time === best.time ? "best" : formatChange(result.time / best.time);

function worthTable(family, worths, best, filterLink) {
  const MOST_VALUES = 40;
  const chip = (axis, { value, best: result }) =>
    el(
      result ? `a.chip.heat-${heatStep(result.time / best.time)}` : "a.chip",
      { href: filterLink(settingOf(family, axis, value)) },
      el("b", null, value),
      el("small", null, heatLabel(result, best)),
    );
  const chips = ({ axis, values }) =>
    el(
      "div.chips",
      null,
      values.slice(0, MOST_VALUES).map((entry) => chip(axis, entry)),
      values.length > MOST_VALUES && `and ${values.length - MOST_VALUES} more`,
    );
  const columns = [
    { id: "axis", title: "axis", cell: ({ axis }) => code(family.axes[axis].name) },
    {
      id: "worth",
      title: "worth",
      numeric: true,
      cell: ({ worth }) => formatTimes(worth),
      help: "The best time with its worst value, over the best with its best",
    },
    { id: "values", title: "values", wide: true, cell: chips },
  ];
  return table({ label: "Axes", columns, rows: worths });
}

function heatMapSection(family, results, best, axes, address, filterLink) {
  const nameOf = (axis) => family.axes[axis].name;
  const x = axes.find((axis) => nameOf(axis) === address.x) ?? axes[0];
  const others = axes.filter((axis) => axis !== x);
  const y = others.find((axis) => nameOf(axis) === address.y) ?? others[0];
  const cells = [...groupBy(results, (result) => `${result.value(x)}\0${result.value(y)}`).values()].map(
    (sharers) => ({
      x: sharers[0].value(x),
      y: sharers[0].value(y),
      best: fastest(sharers.filter((result) => result.ok)),
      count: sharers.length,
    }),
  );
  const [across, down] = ["x", "y"].map((side) =>
    [...new Set(cells.map((cell) => cell[side]))].sort(naturalOrder),
  );
  const height = Math.min(down.length * 44, 520) + 66;
  const colour = (part, otherwise) => (cell) =>
    cell.best ? `var(--${part}-${heatStep(cell.best.time / best.time)})` : otherwise;
  const settings = (cell) => [settingOf(family, x, cell.x), settingOf(family, y, cell.y)];
  const title = (cell) =>
    `${settings(cell).join(", ")}\n${countOf(cell.count, "variant")}, ${cell.best ? `the best ${formatTime(cell.best.time)} µs` : "all failed"}`;
  const options = (width) => ({
    marginLeft: Math.min(40 + 7 * d3.max(down, (value) => value.length), width / 3),
    marginRight: 0,
    padding: 0.04,
    color: { type: "identity" },
    x: { type: "band", label: nameOf(x), domain: across, tickSize: 0 },
    y: { type: "band", label: nameOf(y), domain: down, tickSize: 0 },
    marks: [
      Plot.cell(cells, { x: "x", y: "y", rx: 3, fill: colour("heat", "var(--line)") }),
      width / across.length > 44 && down.length < 36
        ? Plot.text(cells, {
            x: "x",
            y: "y",
            text: (cell) => heatLabel(cell.best, best),
            fill: colour("on-heat", "var(--text)"),
          })
        : null,
      Plot.tip(cells, Plot.pointer({ x: "x", y: "y", title, maxRadius: 80 })),
    ],
  });
  const choices = (list) => list.map((axis) => [nameOf(axis), nameOf(axis)]);
  return section(
    "heat",
    "Two axes together",
    el(
      "div.controls",
      null,
      menu("Across", "x", choices(axes), nameOf(x), (name) =>
        visit({ x: name, y: nameOf(name === nameOf(y) ? x : y) }),
      ),
      menu("Down", "y", choices(others), nameOf(y), (name) => visit({ y: name })),
    ),
    chart(
      `The best time for each pair of ${nameOf(x)} and ${nameOf(y)}`,
      height,
      options,
      (cell) => (location.hash = filterLink(...settings(cell))),
    ),
    note(
      "The best time with each pair of values, whatever the other axes are. An empty cell was not measured.",
    ),
  );
}
