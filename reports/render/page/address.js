// All that a view shows is in the address's fragment, by name, so a link also holds in a later report of the book.

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function href(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined && value !== ""))}`;
}

const groupAddress = ({ op, device, cache, calls }) => ({ op, device, cache, calls });
const cacheText = ({ cache, calls }) => (calls > 1 ? `${cache}, ${calls} calls` : cache);
const shapeAddress = (shape) => ({ view: "shape", ...groupAddress(shape.group), shape: shape.name });
const shapeLink = (shape) => el("a", { href: href(shapeAddress(shape)) }, shape.name);

/** Notes a change that the caller has drawn itself. */
function remember(fields) {
  history.replaceState(null, "", href({ ...readAddress(), ...fields }));
}

/** Draws the view again with these changes, as a step that Back undoes. */
function visit(fields) {
  location.hash = href({ ...readAddress(), ...fields });
}

function chosenGroup(address) {
  const matches = (group) =>
    Object.entries(groupAddress(group)).every(([key, value]) => (address[key] ?? value) === value);
  return report.groups.find(matches);
}

const chosenWinners = (group, address) =>
  group.winnerTables.find((winnerTable) => winnerTable.layout === address.layout) ?? group.winnerTables[0];
