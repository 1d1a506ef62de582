import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFitsAPhone, shoot, startDemo } from "./browser.mjs";

test("a newcomer answers, reviews and merges on the demo's page", async (context) => {
  const { channel, open, errors } = await startDemo(context);
  const page = await open(channel);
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
  await shoot(page, "channel");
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
  await shoot(page, "home");

  await page.locator("#close").click();
  await page.locator("#show-channel").click();
  await card("API-1").waitFor();
  await assertFitsAPhone(page, "phone");
  assert.deepEqual(errors, []);
});
