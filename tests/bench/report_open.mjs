// node report_open.mjs REPORT.html...: seconds until each view of each page is drawn, charts included.
import { startBrowser } from "../reports/render/browser.mjs";

const { browser, page, faults, open } = await startBrowser();
const session = await page.createCDPSession();
await session.send("Performance.enable", { timeDomain: "threadTicks" });
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

let slowest = 0;
for (const file of process.argv.slice(2)) {
  for (const view of ["overview", "shape", "across"]) {
    const [seconds, busy] = [[], []];
    for (let run = 0; run < 3; ++run) {
      await page.goto("about:blank");
      const start = performance.now();
      await open(file, `view=${view}`);
      seconds.push((performance.now() - start) / 1000);
      const { metrics } = await session.send("Performance.getMetrics");
      busy.push(metrics.find(({ name }) => name === "TaskDuration").value);
    }
    slowest = Math.max(slowest, median(seconds));
    console.log(
      `${file} ${view}: drawn in ${median(seconds).toFixed(2)} s, with ${median(busy).toFixed(2)} s of CPU in the page's thread`,
    );
  }
}
await browser.close();
for (const fault of faults) console.error(fault);
process.exitCode = slowest < 2 && !faults.length ? 0 : 1;
