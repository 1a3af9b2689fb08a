// What people do, from the paste on.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { outcome, paste, press, read, start, stop, url, visit } from "./site.js";

const SAXPY = read("tests/pastes/samples/saxpy.cu");

test("a paste runs by keyboard alone, and is forked, broken and exported", () =>
  visit(async (page) => {
    await page.goto("/");
    await page.locator(".cm-focused").waitFor();
    await page.keyboard.insertText(SAXPY);
    await page.locator("#arg3-name[value=y]").waitFor();
    assert.match(await page.locator("#estimate").innerText(), /\d+ cells/);
    await page.keyboard.press("Control+Enter");
    assert.match(await outcome(page), /Not reproduced/);

    await press(page, "Edit a copy");
    await paste(page, SAXPY.replace("y[i] = a", "y[i / 2] = a"));
    await page.locator("#confirm").click();
    await page.locator("#confirm").waitFor({ state: "detached" });
    await page.locator("#run").click();
    assert.match(await outcome(page), /Reproduced[\s\S]*the source/);
    assert.match(await page.locator("#source .note.error").first().innerText(), /race/i);

    await page.getByText("Export", { exact: true }).click();
    const download = page.waitForEvent("download");
    await page.getByRole("link", { name: "Standalone .cu" }).click();
    assert.match(readFileSync(await (await download).path(), "utf8"), /nvcc -arch[\s\S]*y\[i \/ 2\][\s\S]*int main/);
    await press(page, "Copy as Markdown");
    await page.getByText("Copied.").waitFor();
    assert.ok((await page.evaluate(() => navigator.clipboard.readText())).includes(page.url()));
  }));

test("a compile error is shown on its line, and in the editor's gutter", () =>
  visit(async (page) => {
    await page.goto("/");
    await paste(page, SAXPY.replace("a * x[i]", "a * z[i]"));
    await page.keyboard.press("Control+Enter");
    assert.match(await outcome(page), /Inconclusive/);
    assert.match(await page.locator("#L3 + .note").innerText(), /"z" is undefined/);
    await press(page, "Edit a copy");
    await page.locator(".cm-lint-marker-error").waitFor();
    assert.match(await page.locator(".cm-line:has(.cm-lintRange-error)").innerText(), /z\[i\]/);
  }));

test("a script is pasted with its traceback, and gets its finding on its Python line", () =>
  visit(async (page) => {
    await page.goto("/");
    await paste(page, `${read("tests/pastes/samples/cupy_reverse.py")}Traceback (most recent call last):\n  ...`);
    await page.getByRole("heading", { name: "A Python script" }).waitFor();
    await page.getByRole("tab", { name: "reference.cpp" }).waitFor({ state: "hidden" });
    assert.doesNotMatch(await page.locator("#settings").innerText(), /Block sizes|Compiler flags/);
    await page.keyboard.press("Control+Enter");
    assert.match(await outcome(page), /Reproduced[\s\S]*the source/);
    assert.match(await page.locator("#L11 + .note").innerText(), /race/i);
    assert.equal(await page.locator("#L1 .keyword").first().innerText(), "import");
    assert.match(await page.locator("#grounds").innerText(), /Python 3[\d.]+, .*cupy/);
    await press(page, "Capture a launch");
    await page.getByRole("button", { name: "Capture" }).first().waitFor();
  }));

test("a fault under a guess is inconclusive until one click confirms it", () =>
  visit(async (page) => {
    await page.goto("/");
    await paste(
      page,
      "__global__ void k(const int* at, int* out) { out[threadIdx.x] = at[at[threadIdx.x] + 9999999]; }",
    );
    await page.keyboard.press("Control+Enter");
    assert.match(await outcome(page), /Inconclusive/);
    const guessed = page.url();
    await press(page, "Confirm the guesses and run");
    await page.waitForURL(({ href }) => href !== guessed);
    assert.match(await outcome(page), /Reproduced/);
  }));

test("a draft survives a reload, with a dropped file, in both of its views", () =>
  visit(async (page) => {
    await page.goto("/");
    await paste(page, SAXPY);
    await page.locator("#arg2-contents").fill("x.csv");
    await page.evaluate(() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["1,2,3"], "x.csv"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    });
    await page.getByRole("tab", { name: "x.csv" }).waitFor();
    await page.reload();
    await page.getByRole("tab", { name: "x.csv" }).waitFor();
    await press(page, "repro.toml");
    assert.match(await page.locator("#manifest").inputValue(), /file = "x.csv"/);
    assert.equal(await page.locator("#source").inputValue(), SAXPY);
  }));

test("a dropped folder becomes a project", () =>
  visit(async (page) => {
    const folder = join(mkdtempSync(join(tmpdir(), "warpdiff-drop-")), "bug");
    mkdirSync(join(folder, "src"), { recursive: true });
    writeFileSync(join(folder, "src/a.cu"), "__global__ void k() {}\nvoid run() { k<<<1, 1>>>(); }");
    writeFileSync(join(folder, "src/main.cpp"), "void run();\nint main() { run(); }");
    writeFileSync(join(folder, "input.txt"), "1");
    await page.goto("/");
    const browser = await page.context().newCDPSession(page);
    const data = { items: [], files: [folder], dragOperationsMask: 1 };
    for (const type of /** @type {const} */ (["dragEnter", "dragOver", "drop"]))
      await browser.send("Input.dispatchDragEvent", { type, x: 5, y: 5, data });
    await page.getByRole("tab", { name: "src/a.cu" }).waitFor();
    rmSync(dirname(folder), { recursive: true });
    await press(page, "repro.toml");
    const manifest = await page.locator("#manifest").inputValue();
    for (const field of [/source = "src.main.cpp"/, /sources = \["src.a.cu"]/, /data_files = \["input.txt"]/])
      assert.match(manifest, field);
  }));

test("the matrix fills in live, and outlasts a lost connection", () =>
  visit(async (page) => {
    // The second cell keeps the run going long after the first is shown.
    const flags = ["-DROUNDS=1", "-DROUNDS=8000000"];
    const files = { "k.cu": "__global__ void k(int *out) { for (volatile int i = 0; i < ROUNDS; i++) {} *out = 1; }" };
    const repro = { source: "k.cu", block: 1, arch: "sm_80", flags, args: [{ len: 1, expect: 1 }], files };
    const created = await fetch(`${url}/api/v1/repros`, { method: "POST", body: JSON.stringify(repro) });
    await page.goto((await created.json()).url);
    await page.locator("main:has(progress) .matrix td.good").first().waitFor();
    await stop();
    await page.getByText("The connection is lost").waitFor();
    await start();
    assert.match(await outcome(page), /Not reproduced/);
    assert.equal((await page.locator(".matrix td.good").count()) % flags.length, 0);
    assert.equal(await page.locator("#notice").innerText(), "");
  }));

test("a kernel is submitted and its result read with JavaScript off", () =>
  visit(
    async (page) => {
      await page.goto("/");
      await page.locator("#source").fill(SAXPY);
      await page.locator("#run").click();
      assert.match(await outcome(page), /Not reproduced/);
      await page.locator(".matrix td a").first().click();
      assert.match(await page.locator("#buffer").innerText(), /Agrees with/);
    },
    { javaScriptEnabled: false },
  ));

test("its submitter lists a repro and deletes it", () =>
  visit(async (page) => {
    await page.goto("/examples/one-past-the-end");
    await page.locator("#title").fill("<img src=x> aardvark");
    await page.locator("#run").click();
    await outcome(page);
    const link = page.url();
    await press(page, "Share or delete");
    await press(page, "List it publicly");
    await page.getByRole("button", { name: "Unlist it" }).waitFor();
    await page.goto("/repros?q=aardvark&verdict=reproduced");
    await press(page, "<img src=x> aardvark");
    await press(page, "Share or delete");
    await page.getByLabel("cannot be undone").check();
    await press(page, "Delete it");
    await page.getByRole("heading", { name: "Deleted" }).waitFor();
    assert.equal((await fetch(link)).status, 404);
  }));
