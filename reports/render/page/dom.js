// Elements and figures. The build joins the files of this folder into one module, in the order of CMakeLists.txt.

/** Makes "tag.class.other". Strings become text nodes, so nothing from a book is ever read as markup. */
function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

const code = (text) => el("code", null, text);
const note = (...children) => el("p.note", null, children);
const mark = (word, kind = "plain", title = undefined) => el(`span.mark.${kind}`, { title }, word);
const between = (items, separator) => items.flatMap((item, i) => (i ? [separator, item] : [item]));
const section = (id, title, ...children) =>
  el("section", { "data-section": id }, el("h3", null, title), children);

/** A labelled menu of [value, text] pairs. */
function menu(label, name, choices, chosen, change) {
  const options = choices.map(([value, text]) =>
    el("option", { value, selected: `${value}` === `${chosen}` }, text),
  );
  return el(
    "label",
    null,
    label,
    el("select", { name, change: (event) => change(event.target.value) }, options),
  );
}

const asChoices = (values) => values.map((value) => [value, value]);

/** Prose and names from the book in turn. */
const prose = (text) => text.map((piece, i) => (i % 2 ? code(piece) : piece));

function tile(name, figure, label, detail) {
  return el(
    "div.tile",
    { "data-tile": name },
    el("b", null, figure),
    el("span", null, label),
    el("small", null, detail),
  );
}

/** Four digits, or the whole number if that has more, as format_time() in numbers.cpp. */
function formatTime(us) {
  return us > 0 ? us.toFixed(Math.min(Math.max(3 - Math.floor(Math.log10(us)), 0), 6)) : "0";
}

const formatCount = (count) => count.toLocaleString("en");
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatTimes = (ratio) => `${ratio.toFixed(2)}×`;
const formatShare = (ratio) => `${(ratio * 100).toFixed(0)}%`;
const formatRate = (rate) => (rate >= 100 ? rate.toFixed(0) : rate.toPrecision(3));
const formatDate = (seconds) =>
  `${new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;

function formatChange(ratio) {
  if (ratio >= 3) return `${ratio.toFixed(1)}×`;
  const percent = Math.abs(ratio - 1) * 100;
  return `${ratio < 1 ? "−" : "+"}${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

function timeWithInterval(time, low, high) {
  return [
    el("b.time", null, formatTime(time)),
    el("small.interval", null, `${formatTime(low)}–${formatTime(high)}`),
  ];
}

/** A variant that may break after any comma, and still copies as `family:AXIS=1,OTHER=2`. */
function variantName(family, params) {
  const settings = params ? params.split(/(?<=,)/).map((setting) => [el("wbr"), setting]) : [];
  return el("span.variant", null, el("b", null, family), params && el("span.params", null, ":", settings));
}

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const fastest = (results) =>
  results.reduce((best, result) => (result.time < best.time ? result : best), results[0]);
