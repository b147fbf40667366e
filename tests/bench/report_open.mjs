// node report_open.mjs REPORT.html...: seconds until each view of each page is drawn, charts included.
import { startBrowser } from "../reports/browser.mjs";

const { browser, page, faults, open } = await startBrowser();
let slowest = 0;
for (const file of process.argv.slice(2)) {
  const line = [];
  for (const view of ["overview", "shape", "across"]) {
    const seconds = [];
    for (let run = 0; run < 3; ++run) {
      await page.goto("about:blank");
      const start = performance.now();
      await open(file, `view=${view}`);
      seconds.push((performance.now() - start) / 1000);
    }
    const median = seconds.sort((a, b) => a - b)[1];
    slowest = Math.max(slowest, median);
    line.push(`${view} ${median.toFixed(2)} s`);
  }
  console.log(`${file} opens at: ${line.join(", ")}`);
}
await browser.close();
for (const fault of faults) console.error(fault);
process.exitCode = slowest < 2 && !faults.length ? 0 : 1;
