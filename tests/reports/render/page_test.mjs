// Runs in a folder that page_test.cpp has filled with pages, of the books in books.hpp.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { LAPTOP, PHONE, startBrowser } from "./browser.mjs";

const { browser, page, faults, open, settle, texts, text, cells, click, choose, filter } =
  await startBrowser();
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

const book = JSON.parse(readFileSync("book.json", "utf8"));
const hostile = readFileSync("hostile.txt", "utf8");
const VIEWS = ["overview", "shape", "across", "sources"];
const VARIANTS = "[data-section=variants]";

const nameOf = ({ family, params }) => (params ? `${family}:${params}` : family);

/** What a shell makes of the command that is on show. */
async function commandWords() {
  const script = `tuner() { printf '%s\\0' "$@"; }; ${await text("pre.command")}`;
  return execFileSync("bash", ["-c", script], { encoding: "utf8" }).split("\0").slice(0, -1);
}

test("the overview shows the book's winners", async () => {
  await open("sample.html");
  const winners = book.filter(({ winner }) => winner).sort((a, b) => parseInt(a.shape) - parseInt(b.shape));
  assert.deepEqual(await cells("shape"), ["8x512", "64x512", "512x512"]);
  assert.deepEqual(await cells("winner"), winners.map(nameOf));
  assert.deepEqual(
    await cells("time", "", ".time"),
    winners.map(({ time }) => time.toPrecision(4)),
  );
  assert.deepEqual(
    await cells("time", "", ".interval"),
    winners.map(({ low, high }) => `${low.toPrecision(4)}–${high.toPrecision(4)}`),
  );
  assert.deepEqual(await cells("baseline", "", ".ratio"), ["2.00×", "1.50×", "0.80×"]);
  assert.deepEqual(await cells("single", "", ".ratio"), ["1.20×", "1.00×", "2.00×"]);
  assert.deepEqual(await cells("floor", "", ".ratio"), ["90%", "50%", "25%"]);
  assert.deepEqual(await cells("gigabytes"), ["52.0", "28.8", "10.2"]);
  assert.deepEqual(await texts(".tile b"), ["1.34×", "1.34×", "48%", "51"]);
  assert.equal((await texts("[data-section=roofline] circle")).length, 3);
  assert.match(await text("[data-kind=edge]"), /TILE=128, the largest value measured/);
});

test("a link leads to a shape with every variant of the book, and Back returns", async () => {
  await open("sample.html");
  await click("tr.row:nth-child(2) a");
  assert.match(await text("h2"), /^64x512/);
  await page.select("select[name=family]", "*");
  const shown = await page.$$eval(`${VARIANTS} tr.row`, (rows) =>
    rows.map((row) =>
      [".variant", ".time", ...["registers", "shared", "spills"].map((id) => `[data-column=${id}]`)].map(
        (part) => row.querySelector(part)?.textContent ?? "",
      ),
    ),
  );
  const expected = book
    .filter(({ shape }) => shape === "64x512")
    .map((row) => [
      nameOf(row),
      row.time?.toPrecision(4) ?? "",
      ...[row.registers, row.shared, row.spills].map((count) => count?.toLocaleString("en") ?? ""),
    ]);
  assert.deepEqual(shown.sort(), expected.sort());
  await page.goBack();
  await settle();
  assert.equal(await text("nav [aria-current]"), "Overview");
});

test("sorting and filtering work, and survive a reload", async () => {
  await open("sample.html", "view=shape&shape=64x512");
  assert.deepEqual((await cells("time", VARIANTS, ".time")).slice(0, 3), ["20.00", "20.10", "25.00"]);
  await click(`${VARIANTS} th[data-column=registers] button`);
  assert.equal((await cells("registers", VARIANTS))[0], "33");
  await page.keyboard.press("Enter");
  assert.equal((await cells("registers", VARIANTS))[0], "131");

  assert.deepEqual(await filter("tiled:TILE=16,STAGES=1"), ["tiled:TILE=16,STAGES=1"]);
  assert.deepEqual(await filter("TILE=1"), []);
  assert.deepEqual(await filter("Winner"), ["tiled:TILE=32,STAGES=2"]);
  const expected = ["tiled:TILE=64,STAGES=3", "tiled:TILE=64,STAGES=2"];
  assert.deepEqual(await filter("tile >= 64 us<30"), expected);
  await page.reload();
  assert.deepEqual(await cells("variant", VARIANTS, ".variant"), expected);
});

test("axes, the heat map and failures follow the times", async () => {
  await open("sample.html", "view=shape&shape=512x512");
  assert.deepEqual(await cells("axis"), ["TILE", "STAGES"]);
  assert.deepEqual(await cells("worth"), ["4.00×", "1.50×"]);
  assert.deepEqual((await texts(".chip")).slice(4), ["1+50%", "2best", "3+0.5%", "4failed"]);
  assert.equal((await texts("[data-section=heat] [aria-label=cell] rect")).length, 16);
  await choose("x", "STAGES");
  assert.equal(await text("[data-section=heat] [aria-label='x-axis label']"), "STAGES");
  await click(".chip");
  assert.deepEqual(await cells("axis-TILE"), ["16", "16", "16", "16"]);

  assert.deepEqual(await cells("cause"), [
    "tiled.cu(7): error: 4096 bytes do not fitThe numbers differ from one variant to the next.All have STAGES=4",
  ]);
  await click("[data-section=failures] .unfold button");
  assert.match(await text("pre.message"), /^in tiled.cu:\ntiled.cu\(7\): error: \d+ bytes/);
});

test("a row tells where it came from and how to repeat it", async () => {
  await open("sample.html", "view=shape&shape=8x512");
  await click("[data-section=standings] .unfold button");
  assert.match(await text("tr.details dl"), /Test GPU.*570\.1.*nvrtc 13\.0.*5ca1ab1e.*cold.*\d{4}-\d\d-\d\d/);
  const expected =
    "sweep --db sample.db --op matmul --shape 8x512 --device cuda:0 --cache cold --retune --family tiled --where";
  assert.deepEqual(await commandWords(), [...expected.split(" "), "TILE == 16 and STAGES == 2"]);
});

test("the view across shapes shows where the winner changes", async () => {
  await open("sample.html");
  await click("nav a:nth-child(3)");
  assert.deepEqual(await cells("shapes"), ["8x512", "64x512", "512x512"]);
  assert.deepEqual(await texts("[data-section=times] [aria-label='x-axis tick label'] text"), [
    "8",
    "64",
    "512",
  ]);
  assert.deepEqual(await texts("[data-section=times] [aria-label=text]:not([aria-description]) text"), [
    "1",
    "2",
    "3",
  ]);
  assert.equal((await texts("[data-section=crossovers] [aria-label=line] path")).length, 3);
  await choose("by", "family");
  assert.deepEqual(await cells("shapes"), ["8x512, 64x512, 512x512"]);
});

test("stale, imported and replayed results are marked", async () => {
  await open("marks.html");
  assert.deepEqual(await cells("winner", "", ".warning"), [
    "stale",
    "provisional",
    "imported",
    "provisional",
    "replayed",
  ]);
  await choose("layout", "packed");
  assert.deepEqual(await cells("winner", "", ".bad"), ["no winner", "no winner"]);
});

test("hostile names and messages stay text", async () => {
  for (const view of VIEWS) {
    await open("hostile.html", `view=${view}`);
    assert.ok((await text("h2")).includes(hostile));
    assert.equal(await page.$("img"), null);
  }
  await open("hostile.html");
  await click("tr.row a");
  assert.ok((await cells("cause")).includes(hostile));
  await click("[data-section=standings] .unfold button");
  assert.equal((await commandWords()).filter((word) => word === hostile).length, 2);
});

test("an empty book, one of failures and a link to nothing say so", async () => {
  await open("empty.html");
  assert.match(await text("main"), /holds no measurements/);
  for (const view of VIEWS) await open("failures.html", `view=${view}`);
  await open("failures.html");
  assert.match(await text(".notice"), /every variant failed/);
  await click("td[data-column=failures] a");
  assert.deepEqual(await cells("cause"), ["signal 11", "(no message)"]);
  await open("sample.html", "view=shape&shape=1x1");
  assert.match(await text(".notice"), /does not hold/);
});

test("the keyboard reaches the views, the theme and the filter", async () => {
  await open("sample.html", "view=overview");
  await page.focus("nav a");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await settle();
  await page.keyboard.type("/naive");
  assert.deepEqual(await cells("variant", VARIANTS), ["naive"]);

  const background = () => page.$eval("body", (body) => getComputedStyle(body).backgroundColor);
  const before = await background();
  await page.focus("#theme");
  await page.keyboard.press("Space");
  assert.notEqual(await background(), before);
});

test("a diff shows its verdicts", async () => {
  await open("diff.html");
  assert.deepEqual(await cells("verdict"), ["regressed", "faster", "not measured again"]);
  assert.deepEqual(await cells("change"), ["+20%", "−25%", ""]);
  assert.ok((await cells("winner"))[1].includes(hostile));
  assert.equal((await texts(".chart circle")).length, 2);
});

test("no view is wider than a phone", async () => {
  await page.setViewport(PHONE);
  for (const [file, views] of [
    ["sample.html", VIEWS],
    ["hostile.html", VIEWS],
    ["diff.html", ["diff"]],
  ]) {
    for (const view of views) {
      await open(file, `view=${view}`);
      assert.equal(
        await page.evaluate(() => document.documentElement.scrollWidth),
        PHONE.width,
        `${file} ${view}`,
      );
    }
  }
  await page.setViewport(LAPTOP);
});
