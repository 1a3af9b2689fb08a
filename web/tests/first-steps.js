// Where a new user could trip: mistakes in the form, running again, searching, secrets, downloads and errors.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answered, edit, fill, outcome, press, read, url, visit, withWorkerPaused } from "./site.js";

const SAXPY = read("tests/pastes/samples/saxpy.cu");
const KERNEL = { source: "k.cu", block: 1, arch: "sm_80", args: [{ name: "data", len: 1, expect: 1 }] };

/**
 * @param {string} path
 * @param {object} [body]
 */
async function api(path, body) {
  const answer = await fetch(`${url}/api/v1/${path}`, body && { method: "POST", body: JSON.stringify(body) });
  return answer.json();
}

/** @type {(body: string) => { "k.cu": string }} */
const kernel = (body) => ({ "k.cu": `__global__ void k(int *data) { ${body} }` });

/** @param {object} fields */
const list = (fields) => api("repros?listed=true", { ...KERNEL, ...fields });

/** @param {{ id: string }} repro */
async function ended({ id }) {
  while (["queued", "running"].includes((await api(`repros/${id}?wait=true`)).state));
}

test("the form flags each mistake as it is made, and lets go of it once it is mended", () =>
  visit(async (page) => {
    const marks = page.locator("#refusal, .problem, [aria-invalid], .cm-lint-marker-error");
    await page.goto("/");
    await edit(page, SAXPY);
    await fill(page, "#kernel", "saxpi");
    assert.match(await page.locator("#estimate").innerText(), /no kernel saxpi. It has saxpy/);
    await page.locator("#kernel[aria-invalid]").waitFor();
    await answered(page, () => page.locator("#run").click());
    await page.locator("#kernel-problem").waitFor();
    // The refusal goes with its cause, though another field is wrong by then.
    await fill(page, "#threads", "n +");
    await fill(page, "#kernel", "saxpy");
    assert.equal(await page.locator("#refusal, #kernel-problem, #kernel[aria-invalid]").count(), 0);
    await page.locator("#threads[aria-invalid]").waitFor();
    await fill(page, "#threads", "n");
    assert.equal(await marks.count(), 0);

    const unclosed = "__global__ void saxpy(int n, float *y) {\n  if (n) {\n    y[0] = 1;\n  y[1] = 2;\n}\n";
    await edit(page, unclosed);
    assert.match(await page.locator("#estimate").innerText(), /line 2: This \{ is never closed/);
    assert.match(await page.locator(".cm-line:has(.cm-lintRange-error)").innerText(), /if \(n\)/);
    await edit(page, SAXPY);
    assert.equal(await marks.count(), 0);

    await edit(
      page,
      "__global__ void k(float *in, float *out, int rows, int cols, int stride) {\n" +
        "  int r = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.x * blockDim.x + threadIdx.x;\n" +
        "  if (r < rows) out[r * stride + c] = in[c * rows + r + cols]; }",
    );
    assert.ok((await page.locator("#arg1-len").inputValue()).length > 12);
    for (const width of [390, 1024, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      const cut = await page
        .locator("#settings input[type=text]")
        .evaluateAll((inputs) => inputs.filter((input) => input.scrollWidth > input.clientWidth).map(({ id }) => id));
      assert.deepEqual(cut, [], `at ${width}`);
    }

    await answered(page, () => press(page, "repro.toml"));
    await fill(page, "#manifest", "threads = n");
    assert.match(await page.locator("#estimate").innerText(), /go in quotes/);
    await fill(page, "#manifest", 'arch = "sm_80"\nblock = 1');
    await edit(page, unclosed);
    await page.locator("#run").click();
    await outcome(page);
    assert.match(await page.locator("#L2 + .note").innerText(), /never closed/);
  }));

test("a secret is entered once, listed repros are found, and downloads have names of their own", async () => {
  const header = { "tile.cuh": "__device__ inline int layernormTile() { return 2; }" };
  const files = { "k.cu": `#include "tile.cuh"\n${kernel("*data = layernormTile();")["k.cu"]}`, ...header };
  const [failing, passing, rejected] = [
    await list({ title: "okapi 共享内存越界", arch: "sm_90a", toolkit: "13.0", files }),
    await list({ title: "okapi passes", arch: "sm_90", toolkit: "13.0", files: kernel("*data = 1;") }),
    await list({ title: "okapi mistyped", args: [{ type: "f64", value: 1 }], files: kernel("") }),
  ];
  await visit(async (page) => {
    await Promise.all([failing, passing, rejected].map(ended));
    await withWorkerPaused(async () => {
      // This browser did not submit it.
      const unwanted = await list({ title: "okapi unwanted", files: kernel("") });
      await page.goto(unwanted.url);
      await press(page, "Cancel");
      for (const secret of [failing.secret, unwanted.secret]) {
        await page.getByLabel("The secret").fill(secret);
        await Promise.all([page.waitForEvent("load"), press(page, "Cancel the run")]);
      }
      await page.getByRole("heading", { name: "Cancelled" }).waitFor();
    });
    await press(page, "Share or delete");
    await page.getByRole("heading", { name: "Your secret" }).waitFor();

    await page.goto(`${passing.url}/share`);
    await page.getByLabel("The secret").fill("a guess");
    await press(page, "Use this secret");
    await page.getByText("That is not its secret.").waitFor();
    await page.getByLabel("The secret").fill(passing.secret);
    await press(page, "Use this secret");
    await page.getByRole("button", { name: "Unlist it" }).waitFor();
    await page.goto(`${passing.url}/share`);
    assert.equal(await page.locator("#secret").inputValue(), passing.secret);

    /** @param {Record<string, string>} inputs */
    const search = async (inputs) => {
      await page.goto("/repros");
      for (const [name, text] of Object.entries({ q: "okapi", ...inputs }))
        await page.locator(`[name=${name}]`).fill(text);
      await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
      return (await page.locator(".entries li, .problem").allInnerTexts()).join("|");
    };
    assert.match(await search({}), /Cancelled[^|]*\|[^|]*Rejected[^|]*\|[^|]*Not reproduced[^|]*\|[^|]*Reproduced/);
    for (const [name, text] of [
      ["target", "H100"],
      ["toolkit", "CUDA 13.0"],
      ["q", "normtile"],
      ["q", "内存"],
    ])
      assert.match(await search({ [name]: text }), /^okapi 共享[^|]*$/, text);
    assert.equal(await search({ target: "A100" }), "");
    assert.match(await search({ target: "MI300" }), /give a target such as/);

    await page.goto(failing.url);
    await page.locator(".matrix td.bad a").first().click();
    const names = [];
    for (const link of ["actual", "expected", "before the launch"]) {
      const [download] = await Promise.all([page.waitForEvent("download"), press(page, link)]);
      names.push(download.suggestedFilename().replace(/^k-\w{6}-13\.0\.\d+-sm_90a-block-1-\w+-/, ""));
    }
    assert.deepEqual(names, ["data.npy", "data-expected.npy", "data-input.npy"]);
  });
});

test("a link keeps its verdict while it is run again", () =>
  visit(async (page) => {
    const repro = await api("repros", { ...KERNEL, files: kernel("*data = 2;") });
    await ended(repro);
    await page.goto(repro.url);
    const preview = () => page.locator("[property='og:description']").getAttribute("content");
    const before = await preview();
    await withWorkerPaused(async () => {
      await press(page, "Run again");
      await page.waitForURL(/runs/);
      await press(page, "the last result");
      await page.getByText("It is being run again.").waitFor();
      assert.match(await outcome(page), /Reproduced/);
      assert.equal(await preview(), before);
    });
    await page.getByRole("button", { name: "Run again" }).waitFor();
    assert.equal(await page.locator("#again *").count(), 0);
  }));

test("an export that cannot be made, and any other error, leads somewhere", () =>
  visit(async (page) => {
    const files = { "k.ptx": ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }" };
    const repro = await api("repros", { source: "k.ptx", block: 1, arch: "sm_80", files });
    await page.goto(repro.url);
    await outcome(page);
    await page.getByText("Export", { exact: true }).click();
    assert.doesNotMatch(await page.locator(".menu").innerText(), /Standalone/);
    for (const [path, says] of [
      [`/api/v1/repros/${repro.id}/export/standalone`, /cannot be put in a .cu/],
      [`/r/${repro.id}/runs/nowhere`, /nothing at this address/],
    ]) {
      await page.goto(String(path));
      assert.match(await page.locator("main").innerText(), new RegExp(says));
      await press(page, "Back to the repro");
      await page.waitForURL(repro.url);
    }
    await page.goto("/docs/api");
    const text = await page.locator("main").innerText();
    assert.match(text, /Warpdiff-Secret[\s\S]*Authorization/);
    assert.doesNotMatch(text, /object or object/);
  }));
