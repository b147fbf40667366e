// Opens report files in headless Chromium, and notes whatever a page should never do.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

export const LAPTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

/** Takes $CHROME, or a browser on the PATH. With none, the process exits with 77. */
export async function startBrowser() {
  const names = ["chromium", "google-chrome", "chromium-browser"];
  const paths = names.flatMap((name) =>
    process.env.PATH.split(delimiter).map((folder) => join(folder, name)),
  );
  const executablePath = process.env.CHROME ?? paths.find(existsSync);
  if (!executablePath) {
    console.error("no Chromium is on the PATH; set CHROME to a browser");
    process.exit(77);
  }
  // Chromium's sandbox does not start as root.
  const args = ["--disable-gpu", ...(process.getuid() === 0 ? ["--no-sandbox"] : [])];
  const browser = await puppeteer.launch({
    executablePath,
    args,
    pipe: true,
    defaultViewport: LAPTOP,
    timeout: 120_000,
  });
  const [page] = await browser.pages();
  page.setDefaultTimeout(120_000);
  const faults = [];
  page.on("console", (message) => ["error", "warn"].includes(message.type()) && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "request",
    (request) =>
      request.isNavigationRequest() ||
      request.url().startsWith("data:") ||
      faults.push(`request for ${request.url()}`),
  );
  page.on("dialog", (dialog) => faults.push(`dialog ${dialog.message()}`) && dialog.dismiss());

  /** Waits until the view that the address names is drawn, with its charts. */
  async function settle() {
    await page.evaluate(() => new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve))));
    await page.waitForFunction(() =>
      [...document.querySelectorAll(".chart")].every(
        (chart) => chart.firstChild?.width.baseVal.value === chart.clientWidth,
      ),
    );
  }

  async function open(file, fragment = "") {
    await page.goto(`${pathToFileURL(file)}#${fragment}`);
    await settle();
  }

  const texts = (selector) => page.$$eval(selector, (nodes) => nodes.map((node) => node.textContent));
  const text = async (selector) => (await texts(selector)).join("\n");
  const cells = (column, within = "", inner = "") => texts(`${within} td[data-column="${column}"] ${inner}`);

  async function click(selector) {
    await page.click(selector);
    await settle();
  }

  async function choose(menu, value) {
    await page.select(`select[name=${menu}]`, value);
    await settle();
  }

  /** Types into the filter, and gives the variants that are left. */
  async function filter(query) {
    await page.$eval("input[name=q]", (input) => input.select());
    await page.keyboard.sendCharacter(query);
    return cells("variant", "[data-section=variants]", ".variant");
  }

  return { browser, page, faults, open, settle, texts, text, cells, click, choose, filter };
}
