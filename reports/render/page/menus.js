// Headings, and the menus that choose what a view is about.

function timingText({ cache, calls }) {
  return `${cache} cache${calls > 1 ? `, ${calls} calls` : calls === "0" ? ", calls unknown" : ""}`;
}

/** All of a group's key but its op. */
function conditionsText(group) {
  const parts = [
    `on ${group.device}`,
    timingText(group),
    group.traits,
    group.inputs && `inputs ${group.inputs}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function groupHeading(group, subject = group.op) {
  return el(
    "h2",
    null,
    subject,
    " ",
    el("small", null, subject === group.op ? "" : `${group.op} `, conditionsText(group)),
  );
}

/** The parts in which groups differ, the weightiest first. */
const GROUP_PARTS = [
  { name: "group", label: "Op and device", text: ({ op, device }) => `${op} on ${device}` },
  { name: "traits", label: "Traits", text: ({ traits }) => traits || "(default)" },
  { name: "inputs", label: "Inputs", text: ({ inputs }) => inputs || "(default)" },
  { name: "timing", label: "Timing", text: timingText },
];

const sameOp = (a, b) => a.op === b.op && a.device === b.device;

/** A choice keeps as many of the other parts as it can. Within one op it also keeps the shape or layer. */
function groupMenus(group, address, groups = report.groups) {
  return GROUP_PARTS.map(({ name, label, text }, index) => {
    const choices = groupBy(
      groups.filter((other) => index === 0 || sameOp(other, group)),
      text,
    );
    const change = (choice) => {
      const next = GROUP_PARTS.reduce((left, part) => {
        const alike = left.filter((other) => part.text(other) === part.text(group));
        return alike.length ? alike : left;
      }, choices.get(choice))[0];
      const { view, shape, dim, layer } = address;
      const hasShape = next.shapes.some((other) => other.name === shape);
      const kept = sameOp(next, group) && { shape: hasShape ? shape : "", dim, layer };
      location.hash = href({ view, ...groupAddress(next), ...kept });
    };
    return choices.size > 1 && menu(label, name, asChoices([...choices.keys()]), text(group), change);
  });
}

function layoutMenu(group, winnerTable, field = "layout") {
  const choices = group.winnerTables.map(({ layout }) => [layout, layout || "each shape's fastest"]);
  return (
    choices.length > 1 &&
    menu("Layout", field, choices, winnerTable.layout, (layout) => visit({ [field]: layout }))
  );
}

/** A menu that narrows a list to one of these values, if there is anything to choose. */
function filterMenu(label, field, values, chosen, change, least = 2) {
  const distinct = [...new Set(values)];
  return (
    distinct.length >= least &&
    menu(label, field, [["", "all"], ...asChoices(distinct)], chosen ?? "", change)
  );
}

/** For a view that lists several groups: the menus that narrow it, and the test of a group. */
function groupFilters(groups, address) {
  const parts = GROUP_PARTS.map((part) => ({ ...part, field: `only-${part.name}` }));
  return {
    menus: parts.map(({ label, field, text }) =>
      filterMenu(label, field, groups.map(text), address[field], (choice) => visit({ [field]: choice })),
    ),
    passes: (group) => parts.every(({ field, text }) => !address[field] || address[field] === text(group)),
  };
}

const viewHeading = (heading, ...menus) => el("div.heading", null, heading, el("div.controls", null, menus));
