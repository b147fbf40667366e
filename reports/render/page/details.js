// Where a result came from, and the command that measures it again.

const BOOLEANS = new Map([
  ["true", "True"],
  ["false", "False"],
]);
const asPath = (path) => (path.startsWith("-") ? `./${path}` : path);
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Measures a result again. A sweep cannot select one baseline or floor, but a recheck times those that stand. */
function repeatCommand(result) {
  const { shape, family } = result;
  const { op, backend, cache, calls, traits, inputs, kernels } = shape.group;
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
    asPath(report.book),
    ...kernels.flatMap((folder) => ["--kernels", asPath(folder)]),
    "--op",
    op,
    "--shape",
    shape.name,
    "--device",
    device,
    "--cache",
    cache,
    ...(calls > 1 ? ["--calls", calls] : []),
    ...(traits ? ["--trait", ...traits.split(",")] : []),
    ...(inputs ? ["--inputs", inputs] : []),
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
      ["Timing", timingText(shape.group)],
      ["Traits", shape.group.traits],
      ["Inputs", shape.group.inputs],
      ...(result.typicalTimes ?? []).map(([inputs, time]) => [
        `On the inputs ${inputs}`,
        `${formatTime(time)} µs, ${formatChange(time / result.time)}`,
      ]),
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
