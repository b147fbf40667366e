// The language of the variants' filter.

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
  const { name, family, status, message, cause } = result;
  return (result.searchText ??= [
    name,
    family.layout,
    family.role,
    status,
    message ?? cause,
    ...marksOf(result),
  ]
    .join(" ")
    .toLowerCase());
}

/** As the page itself writes numbers, with or without the commas. Anything else is NaN. */
function readNumber(text) {
  const plain = /^[-+]?[1-9]\d{0,2}([,_]\d{3})+(\.\d*)?$/.test(text) ? text.replace(/[,_]/g, "") : text;
  return plain === "" ? NaN : Number(plain);
}

/** Gives { test(result) }, or a { complaint } about a term that can match nothing. */
function readTerm(term, results, families) {
  const lower = term.toLowerCase();
  const hasWord = (result) => searchText(result).includes(lower);
  const [, name, operator, wanted] = /^([^=<>!]+)(==|!=|<=|>=|=|<|>)(.*)$/.exec(lower) ?? [];
  const axisOf = new Map(
    families.map((family) => [family, family.axes.findIndex((axis) => axis.name.toLowerCase() === name)]),
  );
  const values = [...axisOf].flatMap(([family, axis]) => (axis < 0 ? [] : family.axes[axis].values));
  const valueOf = values.length
    ? (result) => (axisOf.get(result.family) < 0 ? undefined : result.value(axisOf.get(result.family)))
    : FIGURES.get(name);
  if (!valueOf) {
    if (results.some(hasWord)) return { test: hasWord };
    if (!name) return { complaint: ["No variant has the word ", code(term), "."] };
    const names = new Set([
      ...families.flatMap(({ axes }) => axes.map((axis) => axis.name)),
      ...FIGURES.keys(),
    ]);
    const known = between([...names].filter(Boolean).map(code), ", ");
    return { complaint: [code(term.slice(0, name.length)), " is no axis or figure. There are ", known, "."] };
  }
  const number = readNumber(wanted);
  const isNumeric = values.every((value) => !Number.isNaN(readNumber(value)));
  if (wanted === "" || (isNumeric && Number.isNaN(number)))
    return { complaint: [code(term), ` needs ${isNumeric ? "one number" : "a value"} after its sign.`] };
  const test = (result) => {
    const value = valueOf(result);
    if (value === undefined) return false;
    const difference = value - number;
    return COMPARISONS[operator](
      Number.isNaN(difference) ? naturalOrder(`${value}`.toLowerCase(), wanted) : difference,
    );
  };
  return { test };
}

/** A pasted `family:AXIS=1,OTHER=2` is taken apart, so that `AXIS=1` does not find `AXIS=16`. */
function readFilter(query, results, families) {
  const terms = query
    .replace(/\s*(==|!=|<=|>=|=|<|>)\s*/g, "$1")
    .split(/,?\s+|,$|[,:](?=[a-z_]\w*[=<>!])/i)
    .filter(Boolean)
    .map((term) => readTerm(term, results, families));
  return {
    complaint: terms.find((term) => term.complaint)?.complaint,
    passes: (result) => terms.every(({ test }) => test?.(result)),
  };
}
