// The form, without reloads. The server stays the only one who understands it: each step sends the whole form, as a
// browser without scripts would, and swaps in parts of the page that comes back.
import { create, find, notify, parse, swap } from "./dom.js";
import * as draft from "./draft.js";
import { contentsOf, Files } from "./files.js";
import { filesUnder, tar } from "./folder.js";

const TYPING_PAUSE = 250;
const UNREACHABLE = "The server cannot be reached. What you typed is kept; try again.";

let form = find(document, "#form", HTMLFormElement);
let files = enhance();
/** Counts edits and requests, so that an answer never undoes what came after its question. */
let turn = 0;
let timer = 0;
/** @type {string[]} Steps whose answer has not been shown. Every request takes them along, so none is overtaken. */
let pending = [];
let isSubmitting = false;

function enhance() {
  const files = new Files(form, take);
  files.mark(JSON.parse(form.dataset.notes ?? "[]"), "run");
  files.mark(JSON.parse(find(form, "#estimate", HTMLElement).dataset.notes ?? "[]"), "typing");
  find(form, "kbd", HTMLElement).hidden = false;
  return files;
}

function typed() {
  const inputs = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  for (const step of pending) inputs.append("step", step);
  return inputs;
}

/** @param {string} last `estimate`, or nothing to run it. */
function send(last) {
  window.clearTimeout(timer);
  timer = 0;
  const body = typed();
  draft.keep(body);
  body.append("step", last);
  body.set("settings_only", "on");
  return fetch("/new", { method: "POST", body });
}

/**
 * Marks the input that the page finds wrong, and no other. No message is added, since that would move the form under
 * the pointer; the one beside Run says what is wrong.
 * @param {Document} page
 */
function markErrors(page) {
  for (const problem of form.querySelectorAll("p.problem[id]")) {
    const fresh = page.getElementById(problem.id);
    if (fresh) problem.replaceWith(fresh);
    else problem.remove();
  }
  for (const input of form.querySelectorAll("[aria-invalid]")) {
    for (const name of ["aria-invalid", "aria-describedby"]) input.removeAttribute(name);
  }
  for (const { id } of page.querySelectorAll("[aria-invalid]")) {
    const input = document.getElementById(id);
    input?.setAttribute("aria-invalid", "true");
    input?.setAttribute("aria-describedby", document.getElementById(`${id}-problem`)?.id ?? "estimate");
  }
  const refusal = form.querySelector("#refusal p");
  if (refusal?.textContent !== form.querySelector("#estimate .problem")?.textContent) refusal?.parentElement?.remove();
}

/**
 * @param {Document} page
 * @param {boolean} withSettings
 */
function show(page, withSettings) {
  const estimate = page.getElementById("estimate");
  if (!estimate) return notify(page.querySelector("main p")?.textContent ?? UNREACHABLE, 8000);
  find(form, "#estimate", HTMLElement).replaceChildren(...estimate.childNodes);
  files.mark(JSON.parse(estimate.dataset.notes ?? "[]"), "typing");
  if (!withSettings) return markErrors(page);
  // The files are not swapped, and an answer without them says nothing against them.
  for (const stale of form.querySelectorAll("#files p.problem")) stale.remove();
  for (const input of form.querySelectorAll("#files [aria-invalid]")) input.removeAttribute("aria-invalid");
  swap(find(form, "#settings", HTMLElement), find(page, "#settings", HTMLElement));
  pending = [];
  files.relabel();
  draft.keep(typed());
  document.getElementById("refusal")?.focus();
}

/** @param {string} step Such as `read`, `toml` or `add_row`. */
function enqueue(step) {
  pending = [...pending.filter((earlier) => earlier !== step), step];
}

/** Asks for the estimate and, if any step is pending, for the settings. */
async function refresh() {
  const mine = ++turn;
  try {
    const page = parse(await (await send("estimate")).text());
    if (mine === turn) show(page, pending.length > 0);
  } catch {
    notify(UNREACHABLE, 6000);
  }
}

async function submit() {
  if (isSubmitting || form.inert) return;
  const mine = ++turn;
  isSubmitting = true;
  try {
    const response = await send("");
    if (!response.redirected) {
      const page = parse(await response.text());
      return show(page, mine === turn);
    }
    if (mine === turn) draft.retire();
    location.assign(response.url);
  } catch {
    notify(UNREACHABLE, 6000);
  } finally {
    isSubmitting = false;
  }
}

/**
 * Puts another form in this one's place. Until then it takes no typing, which would be lost.
 * @param {string} address
 * @param {BodyInit} body
 */
async function load(address, body) {
  turn++;
  form.inert = true;
  try {
    const page = parse(await (await fetch(address, { method: "POST", body })).text());
    const fresh = page.getElementById("form");
    if (!(fresh instanceof HTMLFormElement)) throw new Error(page.querySelector("main p")?.textContent ?? UNREACHABLE);
    form.replaceWith(fresh);
    form = fresh;
    pending = [];
    files = enhance();
  } finally {
    form.inert = false;
  }
}

/**
 * @param {File[]} dropped
 * @param {FileSystemEntry[]} entries The same, if they came by a drop.
 */
async function take(dropped, entries = []) {
  try {
    const isEmpty = !find(form, "#source", HTMLTextAreaElement).value.trim();
    const parts = dropped.filter(({ name }) => /\.(cu|c|cc|cpp|cxx)$|^(Makefile|CMakeLists\.txt)$/i.test(name));
    if (entries.some((entry) => entry.isDirectory)) {
      await takeOne(new File([tar(await filesUnder(entries))], `${entries[0].name}.tar`));
    } else if (isEmpty && parts.length > 1) {
      // The server finds the one with `main()`.
      await takeOne(new File([tar(dropped.map((file) => [file.name, file]))], "files.tar"));
    } else {
      for (const file of dropped) await takeOne(file);
    }
    draft.keep(typed());
  } catch (error) {
    notify(error instanceof Error && !(error instanceof TypeError) ? error.message : UNREACHABLE, 8000);
  }
}

/** @param {File} file */
async function takeOne(file) {
  const isEmpty = !find(form, "#source", HTMLTextAreaElement).value.trim();
  const isCode = /\.(cu|cuh|c|cc|cpp|h|hpp|inl|ptx|py|md)$/i.test(file.name);
  if (/\.(zip|tar|tgz|tar\.gz)$/i.test(file.name) || (isEmpty && /\.json$/i.test(file.name))) {
    if (!isEmpty && !window.confirm(`Replace what is in the form with ${file.name}?`)) return;
    return load(`/new/import?name=${encodeURIComponent(file.name)}`, file);
  }
  const [text, isBase64] = await contentsOf(file, isCode);
  if (isEmpty && /\.(cu|ptx|py|md)$/i.test(file.name)) {
    find(form, "[name=source_name]", HTMLInputElement).value = file.name;
    return files.add(file.name, isBase64 ? await file.text() : text);
  }
  files.add(file.name, text, isBase64);
  const wanted = form.querySelector("#data_files");
  if (wanted instanceof HTMLInputElement && !isCode && !wanted.value.split(", ").includes(file.name)) {
    wanted.value = wanted.value ? `${wanted.value}, ${file.name}` : file.name;
  }
}

/** @param {Element} input What the user has changed is a guess no more. */
function claim(input) {
  input.classList.remove("guess");
  for (const key of [input.id, input.getAttribute("name") ?? ""]) {
    for (const mark of form.querySelectorAll(`[data-guess-of="${CSS.escape(key)}"]`)) mark.remove();
  }
}

document.addEventListener("input", ({ target }) => {
  // An editor reports through its text area.
  if (!(target instanceof Element) || !form.contains(target) || target.matches(".editor, [type=file]")) return;
  turn++;
  claim(target);
  files.relabel();
  if (target.id === "source") enqueue("read");
  window.clearTimeout(timer);
  timer = window.setTimeout(refresh, TYPING_PAUSE);
});
// If a row closed on losing the focus, the page would move under the pointer and the click would be lost.
document.addEventListener("focusin", ({ target }) => {
  if (target instanceof Element) target.closest(".argument")?.classList.add("opened");
});
// A hidden page may be closed with no further word.
document.addEventListener("visibilitychange", () => timer && draft.keep(typed()));
window.addEventListener("pagehide", () => timer && draft.keep(typed()));

document.addEventListener("submit", (event) => {
  event.preventDefault();
  // Enter in an axis's text box makes a chip of it.
  const step = event.submitter?.getAttribute("value") ?? (document.activeElement?.matches(".chips > input") && "read");
  if (!step) return submit();
  enqueue(step);
  return refresh();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  submit();
});

document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  const entries = [...event.dataTransfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  take([...event.dataTransfer.files], entries);
});

/** @param {string} kept */
async function restore(kept) {
  const body = new URLSearchParams(kept);
  body.append("step", "read");
  await load("/new", body);
  const discard = create("button", { type: "button", className: "quiet", textContent: "Discard it" });
  discard.onclick = () => {
    window.clearTimeout(timer);
    timer = 0;
    turn++;
    draft.discard();
    location.reload();
  };
  find(form, "h1 + p", HTMLElement).replaceChildren("This is the draft that you left. ", discard);
}

const kept = draft.kept();
try {
  if (kept) await restore(kept);
} catch {
  draft.leave();
  notify("The draft that you left could not be opened. It is still kept; reload to try again.");
}
if (matchMedia("(hover: hover)").matches && document.activeElement === document.body)
  files.tabs[0].editor?.view.focus();
