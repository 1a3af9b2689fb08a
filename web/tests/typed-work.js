// The form never loses what was typed into it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answered, edit, fill, press, read, url, visit } from "./site.js";

/** @typedef {import("playwright-core").Page} Page */

const SAXPY = read("tests/pastes/samples/saxpy.cu");

/** @type {(page: Page, inputs: string[]) => Promise<string[]>} */
const values = (page, inputs) => Promise.all(inputs.map((input) => page.locator(input).inputValue()));

/**
 * Keeps the next request to the form from the server, as a slow network would, until the function given back is called.
 * @param {Page} page
 */
async function holdNextRequest(page) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  // The route stays, since a request that starts while Playwright takes one down is never sent.
  let seen = 0;
  await page.route("/new", (route) => (seen++ ? route.continue() : released.then(() => route.continue())));
  return release;
}

/** @param {Page} page */
async function submitted(page) {
  await page.waitForURL(/\/r\//);
  return (await (await fetch(page.url().replace(`${url}/r/`, `${url}/api/v1/repros/`))).json()).repro;
}

test("repro.toml keeps its comments, and a value typed there is no guess", () =>
  visit(async (page) => {
    await page.goto("/");
    await edit(page, SAXPY);
    await answered(page, () => press(page, "repro.toml"));
    const manifest = page.locator("#manifest");
    const typed = (await manifest.inputValue()).replace("{ n = 1024 }", "{ n = 77 } # as reported");
    await fill(page, "#manifest", `# From the forum.\narch = "sm_80"\n${typed}`);
    await edit(page, SAXPY.replace("float a", "double a"));
    await answered(page, () => press(page, "Form"));
    assert.equal(await page.locator("#params:not(.guess)").inputValue(), "n = 77");
    await fill(page, "#params", "n = 78");
    await answered(page, () => press(page, "repro.toml"));
    assert.match(await manifest.inputValue(), /^# From the forum\.\n[\s\S]*n = 78 } # as reported/);

    await page.locator("#run").click();
    assert.ok(!(await submitted(page)).guessed.includes("params.n"));
    await press(page, "Edit a copy");
    await page.locator(".cm-focused").waitFor();
    await answered(page, () => press(page, "repro.toml"));
    assert.match(await manifest.inputValue(), /# as reported/);
  }));

test("an argument keeps its settings while its parameter is renamed or mistyped", () =>
  visit(async (page) => {
    await page.goto("/");
    await edit(page, SAXPY);
    const inputs = ["#params", "#arg3-len", "#arg3-contents", "#arg3-expect"];
    const typed = ["n = 3", "3", "[1, 2, 3]", "[4, 5, 6]"];
    for (const [at, input] of inputs.entries()) await fill(page, input, typed[at]);
    const renamed = SAXPY.replace(/\by\b/g, "out").replace(/\bn\b/g, "count");
    for (const source of [SAXPY.replace(/, float *\* *y/, ""), "__global__ void other(int *p) {}", SAXPY, renamed]) {
      await edit(page, source);
    }
    assert.deepEqual(await values(page, [...inputs, "#arg3-name", "#arg0-contents"]), [...typed, "out", "n"]);

    await fill(page, "#threads", "n +");
    await page.locator("#run").click();
    await page.locator("#threads-problem").waitFor();
    await fill(page, "#threads", "n + 1");
    assert.equal(await page.locator("#refusal, .problem, [aria-invalid]").count(), 0);
  }));

test("each tab keeps its own draft, and Back brings back what was run", () =>
  visit(async (first) => {
    /** @param {Page} page */
    const draftOf = async (page) => {
      await page.getByText("This is the draft that you left.").waitFor();
      return page.locator("#source").inputValue();
    };
    const other = `${SAXPY}// The other tab's.`;
    await first.goto("/");
    await edit(first, SAXPY);
    const second = await first.context().newPage();
    await second.goto("/");
    assert.equal(await draftOf(second), SAXPY);
    await edit(second, other);
    await first.reload();
    assert.equal(await draftOf(first), SAXPY);

    await fill(first, "[name=block][type=text]", "32");
    await first.locator("#run").click();
    await submitted(first);
    await first.goBack();
    assert.equal(await draftOf(first), SAXPY);

    await second.close();
    const third = await first.context().newPage();
    await third.goto("/");
    assert.equal(await draftOf(third), other);
    await Promise.all([third.waitForEvent("load"), press(third, "Discard it")]);
    await Promise.all([third.waitForURL("/new"), press(third, "New")]);
    await third.locator(".cm-focused").waitFor();
    assert.equal(await third.locator("#source").inputValue(), "");
  }));

test("a button holds when typing or Run comes before its answer", () =>
  visit(async (page) => {
    await page.goto("/");
    await edit(page, SAXPY);
    let release = await holdNextRequest(page);
    await press(page, "Float modes");
    await fill(page, "#arg1-contents", "3");
    release();
    assert.equal(await page.locator("[name=flags]:checked").count(), 3);

    await answered(page, () => press(page, "Default"));
    await fill(page, "[name=block][type=text]", "32");
    release = await holdNextRequest(page);
    await page.locator("#confirm").click();
    await page.locator("#run").click();
    const repro = await submitted(page);
    release();
    assert.deepEqual([repro.guessed, repro.args[1].value], [undefined, 3]);
  }));
