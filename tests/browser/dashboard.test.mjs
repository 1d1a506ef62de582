import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFitsAPhone, shoot, startDemo } from "./browser.mjs";

test("the dashboard follows the work, in light and dark and on a phone", async (context) => {
  const { demo, channel, dashboard, open, errors } = await startDemo(context);
  const stranger = await open(dashboard.split("?")[0]);
  await stranger.getByText("Open this page with `downbeat dashboard`").waitFor();
  assert.equal(await stranger.locator(".issue").count(), 0);

  const [slack, page] = [await open(channel), await open(dashboard)];
  await slack.locator("#add input").fill("<img src=x onerror=alert(1)> 長い題名");
  await slack.keyboard.press("Enter");
  await page.locator(".issue.needs_you", { hasText: "<img src=x" }).waitFor();
  await page.locator(".issue.needs_you", { hasText: "WEB-1" }).waitFor();
  await page.locator(".chart i").first().waitFor();
  await page.locator(".quota", { hasText: "Linear" }).waitFor();
  assert.ok(!page.url().includes("token"));
  await shoot(page, "dashboard");

  await page.reload();
  await page.getByRole("link", { name: "WEB-1" }).click();
  await page.locator("#facts").getByText("Todo → In Progress").first().waitFor();
  await page.locator("#transcript").getByText("git commit").first().waitFor();
  await shoot(page, "dashboard-issue");
  await page.keyboard.press("Escape");

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await shoot(page, "dashboard-dark");
  await assertFitsAPhone(page, "dashboard-phone");
  assert.equal(await page.locator("img").count(), 0);

  demo.kill();
  await page.getByText("Downbeat is not answering").waitFor();
  assert.deepEqual(errors, []);
});
