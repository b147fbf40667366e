// The JSON that page.cpp writes, with its numbers turned into references.

const report = JSON.parse(document.getElementById("data").textContent);

const [REPRODUCIBLE, FINAL, WINNER, PROVISIONAL, STALE, WITHDRAWN, DEPENDS_ON_DATA] = [
  1, 2, 4, 8, 16, 32, 64,
];
const known = (count) => (count < 0 ? undefined : count);

/** What stands for one variant on one shape. */
class Result {
  constructor(shape, row) {
    const { group } = shape;
    this.shape = shape;
    this.variant = row[0];
    this.family = group.families[group.variants[this.variant][0]];
    this.source = group.sources[row[1]];
    this.marks = row[2];
    this.registers = known(row[3]);
    this.shared = known(row[4]);
    this.spills = known(row[5]);
    this.status = report.statuses[row[6]];
    this.seconds = shape.start + row[7];
    this.ok = this.status === "ok";
    if (this.ok) {
      this.time = row[8];
      this.low = row[9];
      this.high = row[10];
      if (row.length > 11) this.typicalTimes = row.slice(11);
    } else {
      [this.cause, this.numbersVary] = group.causes[row[8]];
      this.message = group.messages[row[9]];
    }
  }

  has(bit) {
    return (this.marks & bit) !== 0;
  }

  /** Of the family's axis with this index. */
  value(axis) {
    return this.family.axes[axis].values[this.shape.group.variants[this.variant][axis + 1]];
  }

  get params() {
    return this.family.axes.map(({ name }, axis) => (name ? `${name}=` : "") + this.value(axis)).join(",");
  }

  get name() {
    return this.family.axes.length ? `${this.family.name}:${this.params}` : this.family.name;
  }

  /** Whether it is of today's source, and not barred for a failure elsewhere. */
  get isCurrent() {
    return !this.has(STALE) && !(this.ok && this.has(WITHDRAWN));
  }

  get competes() {
    return this.ok && this.isCurrent && this.family.role === "candidate";
  }

  get teraflops() {
    return this.shape.flops / this.time / 1e6;
  }

  get gigabytes() {
    return this.shape.bytes / this.time / 1e3;
  }
}

/** Its results are made when a view asks for them, so that a large book opens at once. */
class Shape {
  #made = [];

  constructor(group, index, fields) {
    Object.assign(this, fields, { group, index, sizes: fields.name.split("x").map(Number) });
  }

  result(row) {
    return row < 0 ? undefined : (this.#made[row] ??= new Result(this, this.rows[row]));
  }

  get results() {
    return this.rows.map((_, row) => this.result(row));
  }

  get failureCount() {
    return this.rows.reduce((count, row) => count + !["ok", "does_not_fit"].includes(report.statuses[row[6]]), 0);
  }

  get staleCount() {
    return this.rows.reduce((count, row) => count + ((row[2] & STALE) !== 0), 0);
  }

  /** How many variants have a result from today's source, and how many there are, if the book knows that. */
  extentOf(family = undefined) {
    const [measured, offered] = family
      ? (new Map(this.familyExtents).get(family.name) ?? [0, -1])
      : this.extent;
    return { measured, offered: known(offered), isWhole: measured === offered };
  }

  /** The winner and what it is compared with, on the winnerTable of one layout or of all. */
  line(winnerTable = this.group.winnerTables[0]) {
    const [winner, baseline, single, floor] = winnerTable.lines[this.index].map((row) => this.result(row));
    return { shape: this, winner, baseline, single, floor };
  }
}

/** A peer's time over the winner's. */
function ratioOf(line, peer) {
  return line.winner?.time > 0 && line[peer]?.time > 0 ? line[peer].time / line.winner.time : undefined;
}

for (const group of report.groups ?? []) {
  group.dims = group.dims.split(",");
  group.sources = group.sources.map(([driver, compiler, hash, origin]) => ({
    driver,
    compiler,
    hash,
    origin,
  }));
  group.shapes = group.shapes.map((fields, index) => new Shape(group, index, fields));
  for (const namesakes of groupBy(group.families, (family) => family.name).values()) {
    namesakes.forEach((family, i) => (family.label = i ? `${family.name} (${i + 1})` : family.name));
  }
}
