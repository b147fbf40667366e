// node screenshot.mjs REPORT.html OUT.png [FRAGMENT]: a picture of one view, at a laptop's width.
import { startBrowser } from "./browser.mjs";

const [report, path, fragment] = process.argv.slice(2);
const { browser, page, open } = await startBrowser();
await open(report, fragment);
const { y, height } = await page.$eval("article", (node) => ({
  y: node.offsetTop,
  height: node.offsetHeight,
}));
await page.screenshot({ path, clip: { x: 0, y: 0, width: page.viewport().width, height: y + height + 20 } });
await browser.close();
