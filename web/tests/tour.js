// Reaches every page by its buttons, and holds each to axe and to the width of a phone.
// With SCREENSHOTS set to a folder, it also saves a picture of each.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { edit, outcome, paste, press, read, url, visit } from "./site.js";

/** @type {["light" | "dark", number][]} */
const LOOKS = [
  ["dark", 390],
  ["light", 1280],
];
if (process.env.SCREENSHOTS) LOOKS.unshift(["light", 390], ["dark", 1280]);

/** Addresses that differ only in a number or an example's name are of one kind. */
const followed = new Set();

/** @param {import("playwright-core").Page} page */
async function followLinks(page) {
  for (const href of await page.evaluate(() => [...document.links].map((link) => link.href.split("#")[0]))) {
    const kind = href.replace(/\b\d+\b|examples\/.*/g, "");
    if (href === page.url() || !href.startsWith(url) || followed.has(kind)) continue;
    followed.add(kind);
    const answer = await fetch(href);
    assert.equal(answer.status, 200, `${href}: ${(await answer.text()).slice(0, 200)}`);
  }
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  await page.waitForLoadState();
  await followLinks(page);
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of LOOKS) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.setViewportSize({ width, height: 800 });
    const label = `${name}-${colorScheme}-${width}`;
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${label}.png`), fullPage: true });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${label} is too wide`);
    // Only grids of figures and single listings may scroll sideways.
    const clipped = await page
      .locator(".frame:not(:has(.matrix, .numbers, .rates)), .card")
      .evaluateAll((boxes) =>
        boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.outerHTML.slice(0, 200)),
      );
    if (width < 640) assert.deepEqual(clipped, [], label);
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${label}: ${id} in ${nodes[0].html}`),
      [],
    );
  }
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function runExample(page, name) {
  await page.goto("/examples");
  await page.locator(`button[aria-describedby="${name}"]`).click();
  await outcome(page);
  return page.url();
}

test("the form and the pages about the site", () =>
  visit(async (page) => {
    for (const path of ["new", "examples", "repros", "fleet", "docs/api", "nowhere"]) {
      await page.goto(`/${path}`);
      await inspect(page, path.replace("/", "-"));
    }
    await page.goto("/");
    await paste(page, read("tests/pastes/samples/torch_extension.cu"));
    await page.locator("#confirm").waitFor();
    await inspect(page, "pasted");
  }));

test("a result, its cells and its tools", () =>
  visit(async (page) => {
    const result = await runExample(page, "shared-vector-lane-duplicated");
    await inspect(page, "result");
    await page.locator(".matrix td.bad a").last().click();
    await page.locator("svg.map").waitFor();
    await inspect(page, "cell");
    await press(page, "Hex");
    await page.getByText("0x02000000").first().waitFor();
    await press(page, "Instructions");
    await inspect(page, "counts");
    await press(page, "PTX and SASS");
    await inspect(page, "ptx");
    await press(page, "Compare with another");
    await inspect(page, "compare");
    await press(page, "Compare the SASS");
    await outcome(page);
    await page.getByRole("heading", { name: "SASS" }).waitFor();
    await inspect(page, "sass");

    for (const [tool, says] of Object.entries({ Bisect: /13\.5/, Inject: /masked/, Reduce: /lines/ })) {
      await page.goto(result);
      await press(page, "Bisect, reduce, inject");
      await page.locator("[name=seconds]").fill("8");
      if (tool === "Bisect") await inspect(page, "tools");
      await press(page, tool);
      assert.match(await outcome(page), says);
      await inspect(page, tool.toLowerCase());
    }
    await page.goto(result);
    await press(page, "Share or delete");
    await inspect(page, "share");
  }));

test("a race is marked on both of its lines, and an edited copy is shown to mend it", () =>
  visit(async (page) => {
    await runExample(page, "missing-barrier");
    assert.equal(await page.locator("#source .line.error").count(), 2);
    await inspect(page, "race");

    const original = page.url();
    await press(page, "Edit a copy");
    await page.locator(".cm-focused").waitFor();
    await edit(page, (await page.locator("#source").inputValue()).replace("= data[t];", "$&\n    __syncthreads();"));
    await page.locator("#run").click();
    await press(page, "Did the fix work?");
    await page.getByRole("heading", { name: "Cell by cell" }).waitFor();
    assert.match(await outcome(page), /Fixed/);
    assert.match(await page.locator("#findings").innerText(), /gone race/);
    assert.match(await page.locator(".edit .added").innerText(), /__syncthreads/);
    await inspect(page, "changes");
    const comparison = page.url();
    await press(page, "Copy");
    await page.getByText("Copied.").waitFor();
    assert.ok((await page.evaluate(() => navigator.clipboard.readText())).includes(comparison));
    await page.goto(original);
    await press(page, "Compare with a copy");
    await inspect(page, "copies");
    await press(page, "Compare with your last copy");
    await page.waitForURL(comparison);
  }));

test("a race between streams has a timeline, and its cell is not called a match", () =>
  visit(async (page) => {
    await runExample(page, "prog-streams-unordered");
    assert.deepEqual(await page.locator(".timeline .step.bad code").allInnerTexts(), [
      "produce<<<>>>",
      "consume<<<>>>",
    ]);
    await inspect(page, "timeline");
    await page.locator(".matrix td.bad a").first().click();
    assert.match(await page.locator("h1 .mark.bad").innerText(), /race/);
  }));

test("a program's launch is captured and run as a kernel", () =>
  visit(async (page) => {
    await runExample(page, "prog-stencil-halo-unset");
    await inspect(page, "program");
    await press(page, "Capture a launch");
    await inspect(page, "launches");
    await page.getByRole("button", { name: "Capture" }).last().click();
    await outcome(page);
    await inspect(page, "capture");
    await press(page, "Run it as a new repro");
    await page.locator("#cells").waitFor({ state: "attached" });
    assert.match(await outcome(page), /Reproduced/);
  }));
