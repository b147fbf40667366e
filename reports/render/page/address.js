// All that a view shows is in the address's fragment, by name, so a link also holds in a later report of the book.

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function href(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined && value !== ""))}`;
}

const groupAddress = ({ op, device, cache, calls, traits, inputs }) => ({
  op,
  device,
  cache,
  calls,
  traits,
  inputs,
});
const shapeAddress = (shape) => ({ view: "shape", ...groupAddress(shape.group), shape: shape.name });
const shapeLink = (shape) => el("a", { href: href(shapeAddress(shape)) }, shape.name);

/** Notes a change that the caller has drawn itself. */
function remember(fields) {
  history.replaceState(history.state, "", href({ ...readAddress(), ...fields }));
}

/** Draws the view again with these changes, as a step that Back undoes. */
function visit(fields) {
  location.hash = href({ ...readAddress(), ...fields });
}

const isAt = (group, address) =>
  Object.entries(groupAddress(group)).every(([key, value]) => (address[key] ?? value) === value);

/** An address leaves out what is empty, and such groups come first. */
const chosenGroup = (address) => report.groups.find((group) => isAt(group, address));

/** In a view of several groups, each has a field of its own for its order and its layout. */
const ownField = (group, name) => [name, ...Object.values(groupAddress(group))].filter(Boolean).join(" ");

const chosenWinners = (group, layout) =>
  group.winnerTables.find((winnerTable) => winnerTable.layout === layout) ?? group.winnerTables[0];
