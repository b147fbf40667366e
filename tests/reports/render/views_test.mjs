// Runs in a folder that views_test.cpp has filled. serving_book.hpp lists the times.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { LAPTOP, PHONE, startBrowser } from "./browser.mjs";

const { browser, page, faults, open, settle, texts, text, cells, click, choose, filter } =
  await startBrowser();
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

const VARIANTS = "[data-section=variants]";
const TIMES = "[data-section=times]";
const scrolled = () => page.evaluate(() => scrollY);
const kinds = () => page.$$eval(".advice li", (items) => items.map((item) => item.dataset.kind));

async function reload() {
  await page.reload();
  await settle();
}

test("the layer's menu governs the chart, whose lines are labelled, and a link brings it back", async () => {
  await open("book.html", "view=across&op=linear");
  await choose("layer", "N=512 K=1024");
  const link = page.url();
  await open("range.html");
  await page.goto(link);
  await settle();
  assert.match(await text("h2"), /^N=512 K=1024/);
  assert.deepEqual(await cells("time", "[data-section=sizes]", ".time"), ["10.00", "20.00", "100.0"]);
  assert.deepEqual(await texts(`${TIMES} [aria-description=labels] text`), ["floor", "winner", "baseline"]);
  const drawn = await page.$eval(`${TIMES} svg`, (svg) =>
    [...svg.querySelectorAll("[aria-label=line]")].map((line) => [
      line.getAttribute("aria-description"),
      ...[...line.innerHTML.matchAll(/[ML][\d.]+,([\d.]+)/g)].map(([, y]) =>
        Math.round(svg.scale("y").invert(+y)),
      ),
    ]),
  );
  assert.deepEqual(drawn, [
    ["baseline", 20, 40, 200],
    ["floor", 4, 8, 40],
    ["winner", 10, 20, 100],
  ]);
});

test("a shape leads to its own layer, and a range keeps the shapes that the book has", async () => {
  await open("book.html", "view=shape&op=linear&shape=16x2048x512");
  await click("nav a:nth-child(3)");
  assert.match(await text("h2"), /^N=2048 K=512/);
  await open("range.html");
  assert.deepEqual(await cells("shape"), ["1x768x512", "16x768x512"]);
});

test("Back and a reload restore the scroll position, and Back the unfolded rows", async () => {
  await open("book.html", "view=overview");
  await click("article:nth-of-type(3) .unfold button");
  const position = await scrolled();
  assert.ok(position > LAPTOP.height);
  await click("article:nth-of-type(3) tr.row a");
  assert.equal(await scrolled(), 0);
  await page.goBack();
  await settle();
  assert.equal(await scrolled(), position);
  assert.equal((await texts("tr.details")).length, 1);
  await reload();
  assert.equal(await scrolled(), position);
});

test("the model's view adds up a decode step and a prefill", async () => {
  await open("book.html");
  assert.match(await text("h2"), /^dense linear/);
  const [decode, prefill] = ["[data-section=decode]", "[data-section=prefill]"];
  assert.deepEqual(await texts(`${decode} .tile b`), ["144.0 µs", "2.00×", "75%"]);
  assert.deepEqual(await cells("time", decode), ["24.00", "16.00", "64.00", "40.00", ""]);
  assert.deepEqual((await cells("layer", decode)).slice(3), ["downmost to gain", "output headnot tuned"]);
  assert.match(
    await text(`${decode} .notice`),
    /repay most in down, which takes 24.00 µs more than its floor/,
  );
  assert.equal(await text(`${prefill} h3`), "A prefill of 256 tokens");
  assert.deepEqual(await texts(`${prefill} .tile b`), ["1,440 µs", "2.00×", "75%"]);
  assert.equal((await cells("shape", prefill)).at(-1), "1x4000x512");
  await choose("layout", "packed");
  assert.equal((await texts(`${decode} .tile b`))[0], "432.0 µs");
});

test("results of the old source are marked, and stay out of the axes and the advice", async () => {
  await open("book.html", "view=shape&op=twice&shape=256");
  assert.deepEqual(await texts(".chip b"), ["1", "2"]);
  assert.match(
    await text("[data-section=axes] .note"),
    /only 2 of 4 variants. It leaves out 2 stale results/,
  );
  assert.match(await text("[data-section=distribution] .note"), /of 2 candidates/);
  assert.match(await text("[data-kind=partial]"), /Only 3 of 5 variants/);
  await choose("mark", "stale");
  assert.deepEqual(await cells("variant", VARIANTS), ["slope:V=3stale", "slope:V=4stale"]);
  assert.deepEqual(await cells("gap", VARIANTS), ["", ""]);

  await open("book.html", "view=shape&op=twice&shape=512");
  assert.deepEqual(await kinds(), ["unsettled", "partial"]);
  assert.equal(await page.$("[data-section=axes]"), null);
});

test("a budget and a shipped list say how much was measured, and give no advice on values", async () => {
  await open("book.html", "view=overview&only-group=" + (await groupNamed("twice")));
  assert.deepEqual(await cells("measured"), ["3of 5", "0of 4", "2of 5"]);
  assert.deepEqual(await kinds(), ["unsettled", "partial"]);
  await choose("only-group", await groupNamed("shipped"));
  assert.match(await text("[data-tile=results]"), /^2of 40 variants measuredonly the shipped short lists/);
  assert.deepEqual(await kinds(), ["partial"]);
  await click("tr.row a");
  assert.equal(await page.$("[data-section=axes], [data-section=distribution]"), null);

  await open("book.html", "view=overview&only-group=" + (await groupNamed("linear")));
  assert.deepEqual(await kinds(), ["data", "edge", "unused", "floor"]);
});

async function groupNamed(op) {
  const groups = await page.$eval("#data", (data) => JSON.parse(data.textContent).groups);
  return `${op} on ${groups.find((group) => group.op === op).device}`;
}

test("a diff gives no figure for a winner that is lost, only renewed or left alone", async () => {
  await open("diff.html");
  const rows = await page.$$eval("tr.row", (all) =>
    all.map((row) =>
      ["shape", "verdict", "after", "change"].map(
        (id) => row.querySelector(`[data-column=${id}]`).textContent,
      ),
    ),
  );
  assert.deepEqual(
    rows.find(([shape]) => shape === "512"),
    ["512", "not measured again", "", ""],
  );
  assert.equal(rows.filter(([, verdict]) => verdict === "lost").length, 2);
  assert.deepEqual(
    rows.filter((row) => row[3]).map(([shape]) => shape),
    ["256"],
  );
  await choose("only-inputs", "outliers");
  assert.deepEqual(await texts("h2"), ["dual on Test GPU (4 SMs), cold cache, T=f16, inputs outliers"]);
});

test("the filter reads numbers as the page writes them, and says what it cannot read", async () => {
  await open("book.html", "view=shape&op=linear&shape=256x2048x512");
  assert.equal((await filter("us<1,000")).length, 4);
  assert.deepEqual(await filter("TILE>=32, us<200,000.5"), ["tiled:TILE=32", "tiled:TILE=64"]);
  for (const [query, complaint] of [
    ["TILES=16", "TILES is no axis or figure. There are TILE, us, registers, shared, spills."],
    ["us<2,5", "us<2,5 needs one number after its sign."],
    ["TILE=", "TILE= needs one number after its sign."],
    ["tiled wgmma", "No variant has the word wgmma."],
    ["TILE=8", "No variant matches."],
  ]) {
    assert.deepEqual(await filter(query), []);
    assert.equal(await text("[role=alert]"), complaint);
  }
});

test("the copied command runs for a user's op", async () => {
  await open("book.html", "view=shape&op=twice&shape=256");
  await click("[data-section=standings] .unfold button");
  const script = `tuner() { "$TUNER" "$@" 2>&1; }; ${await text("pre.command")}`;
  assert.match(execFileSync("bash", ["-c", script], { encoding: "utf8" }), /^256 +slope:V=1/m);
});

test("no page holds an absolute path, and a cause keeps its numbers", async () => {
  await open("book.html", "view=shape&op=twice&shape=256");
  assert.match(await text("code.cause"), /^…\/kernel.cpp:7:\d+: error: .*no_such_name/);
  for (const file of ["book.html", "diff.html"])
    assert.ok(!readFileSync(file, "utf8").includes(process.cwd()));
});

test("the theme outlasts a reload", async () => {
  const theme = () => page.evaluate(() => document.documentElement.dataset.theme);
  const before = await theme();
  await click("#theme");
  await reload();
  assert.notEqual(await theme(), before);
});

test("one op's order and layout stay its own", async () => {
  await open("book.html", "view=overview&op=linear&only-timing=cold cache");
  const state = () =>
    page.$$eval("article", (all) =>
      all
        .slice(0, 3)
        .map((one) => [
          one.querySelector("select").value,
          one.querySelector("[aria-sort]")?.dataset.column ?? "",
        ]),
    );
  await click("article th[data-column=time] button");
  await page.select("article:nth-of-type(2) select", "packed");
  await reload();
  assert.deepEqual(await state(), [
    ["", "time"],
    ["packed", ""],
    ["", ""],
  ]);

  await open("book.html", "view=across&op=linear&layout=packed");
  await choose("group", await groupNamed("dual"));
  assert.equal(await page.$eval("select[name=layout]", (select) => select.value), "");
});

test("traits and input sets are shown, filtered and repeated", async () => {
  await open("book.html", "view=overview");
  await choose("only-traits", "T=f16");
  await choose("only-inputs", "outliers");
  assert.deepEqual(await texts("h2"), ["dual on Test GPU (4 SMs), cold cache, T=f16, inputs outliers"]);
  await click("tr.row a");
  assert.equal((await cells("time", "", ".time"))[0], "9.000");
  await choose("inputs", "normal");
  assert.match(await text("h2"), /^1x768x512 .*T=f16, inputs normal/);
  assert.equal((await cells("time", "", ".time"))[0], "8.000");
  await click("[data-section=standings] .unfold button");
  assert.match(await text("pre.command"), / --trait T=f16 --inputs normal /);
});

test("winners that depend on their data, and withdrawn programs, are marked and filtered", async () => {
  await open("book.html", "view=overview");
  await choose("mark", "depends on data");
  assert.deepEqual(await cells("shape"), ["1x768x512"]);
  await click(".unfold button");
  assert.match(await text("tr.details dl"), /On the inputs outliers9.000 µs, \+50%/);

  await choose("mark", "withdrawn");
  assert.deepEqual(await cells("shape"), ["16x768x512", "16x768x512"]);
  await click("tr.row a");
  assert.match(await text("h2"), /inputs normal/);
  assert.deepEqual(await texts(".chip b"), ["32", "64"]);
  await choose("mark", "withdrawn");
  assert.deepEqual(await cells("variant", VARIANTS), ["tiled:TILE=16withdrawn"]);
});

test("no view is wider than a phone", async () => {
  await page.setViewport(PHONE);
  for (const fragment of ["view=overview", "view=model", "view=across&op=linear", "view=shape&op=dual"]) {
    await open("book.html", fragment);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width, fragment);
  }
});
