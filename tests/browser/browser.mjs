// The demo, and a browser to look at it. DOWNBEAT names the binary; SCREENSHOTS, a folder for pictures.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { on } from "node:events";
import { createRequire } from "node:module";

const { chromium } = createRequire(new URL("../../.ci/", import.meta.url))("playwright-core");

export async function startDemo(context) {
  const demo = spawn(process.env.DOWNBEAT, ["demo"], { stdio: ["ignore", "pipe", "inherit"] });
  context.after(() => demo.kill());
  let greeting = "";
  for await (const [chunk] of on(demo.stdout, "data")) {
    greeting += chunk;
    if (greeting.includes("--config")) break;
  }
  const [channel, dashboard] = greeting.match(/http:\S+/g);
  const browser = await chromium.launch({
    executablePath: execSync("command -v chromium", { shell: "sh" }).toString().trim(),
    args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
  });
  context.after(() => browser.close());
  const errors = [];
  const open = async (url) => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
    page.on("pageerror", (error) => errors.push(error));
    page.on("dialog", (dialog) => dialog.accept());
    page.setDefaultTimeout(60_000);
    await page.goto(url);
    return page;
  };
  return { demo, channel, dashboard, open, errors };
}

export const shoot = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });

export async function assertFitsAPhone(page, name) {
  await page.setViewportSize({ width: 375, height: 1600 });
  await shoot(page, name);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it fits a phone");
}
