// The real service and a real Chromium, shared by all the tests.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BINARY =
  process.env.WARPDIFF_BIN ?? resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/warpdiff");
/** Only so that a broken test ends. */
const PATIENCE = Number(process.env.PATIENCE_MS ?? 180_000);

const data = mkdtempSync(join(tmpdir(), "warpdiff-web-"));
/** @type {import("node:child_process").ChildProcess} */
let service;
export let url = "";

export async function start() {
  const address = url ? new URL(url).host : "127.0.0.1:0";
  const env = { ...process.env, DATABASE_URL: "", WARPDIFF_NO_FETCH: "1", WARPDIFF_LOG: "error" };
  const child = spawn(BINARY, ["up", "--listen", address, "--data", data], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  service = child;
  for await (const line of createInterface(child.stdout)) {
    url = line.split(" ").at(-1) ?? "";
    return;
  }
  throw new Error("the service did not start");
}

export async function stop() {
  service.kill();
  await once(service, "exit");
}

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = process.env.CHROMIUM ?? names.flatMap((name) => folders.map((at) => join(at, name))).find(existsSync);
  return found ?? assert.fail("install Chromium, or name it in CHROMIUM");
}

const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-quic"] });

export async function close() {
  await browser.close();
  await stop();
  rmSync(data, { recursive: true });
}

/**
 * A new visitor. The test fails if a script throws, the policy blocks something, or another host is contacted.
 * @param {(page: import("playwright-core").Page) => Promise<void>} act
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function visit(act, options) {
  const context = await browser.newContext({
    baseURL: url,
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  try {
    await act(page);
    assert.deepEqual(faults, []);
  } catch (cause) {
    throw new Error(`at ${page.url()}:\n${(await page.locator("body").innerText()).slice(0, 800)}`, { cause });
  } finally {
    await context.close();
  }
}

/** @param {string} path From the repository's root. */
export function read(path) {
  return readFileSync(join(ROOT, path), "utf8");
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} text
 */
export async function paste(page, text) {
  await page.getByRole("textbox", { name: "Editor of the source" }).click();
  await page.keyboard.press("Control+A");
  await page.evaluate((text) => navigator.clipboard.writeText(text), text);
  await page.keyboard.press("Control+V");
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name Of a button or a link.
 */
export function press(page, name) {
  const role = (/** @type {"button" | "link"} */ role) => page.getByRole(role, { name, exact: true });
  return role("button").or(role("link")).first().click();
}

/**
 * Waits for a run to end, and gives what its banner says.
 * @param {import("playwright-core").Page} page
 */
export async function outcome(page) {
  await page.locator("#standing .lead").waitFor();
  return page.locator("#standing").innerText();
}

/** @typedef {import("playwright-core").Page} Page */

/**
 * Does something, and waits until the form has shown the server's answer to it.
 * @param {Page} page
 * @param {() => Promise<unknown>} act
 */
export async function answered(page, act) {
  await page.locator("#estimate > *").first().waitFor();
  await page.evaluate(() => document.querySelector("#estimate > *")?.classList.add("stale"));
  await act();
  await page.locator("#estimate > .stale").waitFor({ state: "detached" });
}

/** @type {(page: Page, source: string) => Promise<void>} */
export const edit = (page, source) => answered(page, () => paste(page, source));
/** @type {(page: Page, input: string, text: string) => Promise<void>} */
export const fill = (page, input, text) => answered(page, () => page.locator(input).fill(text));

/**
 * Whatever is started meanwhile stays unfinished.
 * @param {() => Promise<void>} act
 */
export async function withWorkerPaused(act) {
  const worker = Number(execFileSync("pgrep", ["--parent", String(service.pid), "--full", "worker-for"]));
  process.kill(worker, "SIGSTOP");
  try {
    await act();
  } finally {
    process.kill(worker, "SIGCONT");
  }
}
