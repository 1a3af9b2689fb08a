// Makes the pictures and the comment of docs/walkthrough.md again, from real runs. It is no test: `npm run walkthrough`.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { BINARY, close, edit, outcome, press, ROOT, read, start, visit } from "./site.js";

const PAGE = "docs/walkthrough.md";
const TITLE = "Counting in shared memory gives too little";
const [issue, reply] = ["issue", "reply"].map((name) => read(`docs/walkthrough/${name}.md`));

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 * @param {number} height
 */
async function picture(page, name, height) {
  await page.waitForLoadState();
  await page.evaluate(() => scrollTo(0, 0));
  await page.mouse.move(0, 0);
  const clip = { x: 0, y: 0, width: page.viewportSize()?.width ?? 0, height };
  await page.screenshot({ path: join(ROOT, `docs/walkthrough/${name}.png`), clip, fullPage: true });
}

/** @param {import("playwright-core").Page} page */
async function pasteRunAndFix(page) {
  await page.goto("/");
  await edit(page, issue);
  await page.locator("[name=title]").fill(TITLE);
  await picture(page, "paste", 800);
  await press(page, "Run");
  await outcome(page);
  await picture(page, "result", 1000);
  await press(page, "Edit a copy");
  await edit(page, issue.replace("count[0] += 1", "cuda.atomic.add(count, 0, 1)"));
  await press(page, "Run");
  await outcome(page);
  await press(page, "Did the fix work?");
  await picture(page, "fix", 1000);
}

/** What `warpdiff triage --post` writes to a stand-in for GitHub that has the issue and the reply. */
async function postedComment() {
  const post = (/** @type {string} */ login, /** @type {string} */ body) => ({ id: 1, user: { login }, body });
  let posted = "";
  const github = createServer(async (request, response) => {
    if (request.method === "POST") posted = /** @type {{ body: string }} */ (await json(request)).body;
    const isList = request.url?.includes("/comments");
    const found = isList ? [post("maintainer", reply)] : { title: TITLE, ...post("reporter", issue) };
    response.end(JSON.stringify(request.method === "POST" ? post("bot", posted) : found));
  });
  await once(github.listen(0, "127.0.0.1"), "listening");
  const site = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (github.address()).port}`;
  const address = `${site}/owner/repository/issues/1`;
  const options = ["--github", site, "--api", site, "--post", "--author", "bot", "--no-fetch"];
  await promisify(execFile)(BINARY, ["triage", address, ...options], { env: { ...process.env, GITHUB_TOKEN: "none" } });
  github.close();
  return posted.replace(`${address}#issuecomment-1`, "walkthrough/reply.md");
}

await start();
try {
  await visit(pasteRunAndFix, {
    viewport: { width: 1100, height: 900 },
    colorScheme: "light",
    reducedMotion: "reduce",
  });
} finally {
  await close();
}
const lines = (await postedComment()).trim().split("\n").slice(2);
const quoted = lines.map((line) => `> ${line}`.trimEnd()).join("\n");
writeFileSync(
  join(ROOT, PAGE),
  read(PAGE).replace(/(?<=<!-- comment -->\n)[\s\S]*(?=<!-- end -->)/, () => `${quoted}\n\n`),
);
