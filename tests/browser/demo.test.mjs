// Uses the demo's page as a newcomer would. DOWNBEAT names the binary; SCREENSHOTS, a folder for pictures.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { test } from "node:test";

const { chromium } = createRequire(new URL("../../.ci/", import.meta.url))("playwright-core");

test("a newcomer answers, reviews and merges on the demo's page", async (context) => {
  const demo = spawn(process.env.DOWNBEAT, ["demo"], { stdio: ["ignore", "pipe", "inherit"] });
  context.after(() => demo.kill());
  const [greeting] = await once(demo.stdout, "data");
  demo.stdout.resume();
  const browser = await chromium.launch({
    executablePath: execSync("command -v chromium", { shell: "sh" }).toString().trim(),
    args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
  });
  context.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("dialog", (dialog) => dialog.accept());
  page.setDefaultTimeout(60_000);
  await page.goto(String(greeting).match(/http:\S+/)[0]);

  const shoot = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  const message = (text) => page.locator("#messages .message", { hasText: text });
  const card = (key) =>
    message(`${key} `)
      .filter({ has: page.locator("select") })
      .first();
  const inLinear = (key, state) => page.locator("#issues .item", { hasText: key }).getByText(state).waitFor();
  const send = async (form, text) => {
    await page.locator(`${form} input`).fill(text);
    await page.keyboard.press("Enter");
  };

  await message("Your turn with WEB-1").waitFor();
  await shoot("channel");
  await page.locator("#messages").getByRole("button", { name: "To the nearest cent" }).click();
  await message("Your turn with WEB-1").getByRole("button", { name: "Merge" }).click();
  await inLinear("WEB-1", "Done");

  await card("DOCS-1").locator(".replies").click();
  await send("#reply", "<img src=x onerror=alert(1)> なぜ？");
  await page.locator("#replies .message", { hasText: "<img src=x" }).getByText("✅").waitFor();
  await page.locator("#replies").getByText("I have read that").waitFor();
  assert.equal(await page.locator("img").count(), 0);
  await card("DOCS-1").locator("select").selectOption({ label: "Canceled" });
  await inLinear("DOCS-1", "Canceled");

  await send("#add", "Add a footer");
  await message("Your turn with WEB-3").waitFor();
  const pull = page.locator("#pulls .item", { hasText: "WEB-3" });
  await pull.getByLabel("Review").fill("Make it smaller");
  await pull.getByRole("button", { name: "Review" }).click();
  await pull.getByText("Fixed").waitFor();
  await pull.getByRole("button", { name: "Merge" }).click();
  await inLinear("WEB-3", "Done");

  await send("#say", "@downbeat status");
  await message("Needs you").waitFor();
  await page.locator("#show-home").click();
  await page.locator(".home").getByText("Needs you").waitFor();
  await shoot("home");

  await page.locator("#close").click();
  await page.locator("#show-channel").click();
  await page.setViewportSize({ width: 375, height: 1600 });
  await card("API-1").waitFor();
  await shoot("phone");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it fits a phone");
  assert.deepEqual(errors, []);
});
