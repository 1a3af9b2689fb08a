// The form, without reloads. The server stays the only one who understands it: each step sends the whole form, as a
// browser without scripts would, and swaps in parts of the page that comes back.
import { create, find, notify, parse, swap } from "./dom.js";
import { contentsOf, Files } from "./files.js";

const DRAFT = `draft:${location.pathname === "/" ? "/new" : location.pathname}`;
const TYPING_PAUSE = 250;
const UNREACHABLE = "The server cannot be reached. What you typed is kept; try again.";

let form = find(document, "#form", HTMLFormElement);
let files = enhance();
/** Counts edits and requests, so that an answer never undoes what came after its question. */
let turn = 0;
let timer = 0;
let sourceIsUnread = false;
let isSubmitting = false;

function enhance() {
  const files = new Files(form, take);
  files.mark(JSON.parse(form.dataset.notes ?? "[]"));
  find(form, "kbd", HTMLElement).hidden = false;
  return files;
}

function typed() {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** Storage may be full or forbidden, and the form works without it. */
const draft = {
  /** @param {string | null} text */
  keep(text) {
    try {
      localStorage.removeItem(DRAFT);
      if (text) localStorage.setItem(DRAFT, text);
    } catch {
      notify("This draft is too large for the browser to keep, or it keeps none. A reload would lose it.", 4000);
    }
  },
  kept() {
    try {
      return localStorage.getItem(DRAFT);
    } catch {
      return null;
    }
  },
};

/** @param {string} step */
function send(step) {
  window.clearTimeout(timer);
  timer = 0;
  const body = typed();
  draft.keep(body.toString());
  body.set("step", step);
  body.set("settings_only", "on");
  return fetch("/new", { method: "POST", body });
}

/**
 * @param {Document} page
 * @param {boolean} withSettings
 */
function show(page, withSettings) {
  const estimate = page.getElementById("estimate");
  if (!estimate) return notify(page.querySelector("main p")?.textContent ?? UNREACHABLE, 8000);
  find(form, "#estimate", HTMLElement).replaceChildren(...estimate.childNodes);
  if (!withSettings) return;
  swap(find(form, "#settings", HTMLElement), find(page, "#settings", HTMLElement));
  sourceIsUnread = false;
  files.relabel();
  draft.keep(typed().toString());
  document.getElementById("refusal")?.focus();
}

/** @param {string} step Such as `read`, `toml` or `add_row`. Only `estimate` leaves the settings as they are. */
async function perform(step) {
  const mine = ++turn;
  try {
    const page = parse(await (await send(step)).text());
    if (mine === turn) show(page, step !== "estimate");
  } catch {
    notify(UNREACHABLE, 6000);
  }
}

async function submit() {
  if (isSubmitting) return;
  turn++;
  isSubmitting = true;
  try {
    const response = await send("");
    if (!response.redirected) return show(parse(await response.text()), true);
    draft.keep(null);
    location.assign(response.url);
  } catch {
    notify(UNREACHABLE, 6000);
  } finally {
    isSubmitting = false;
  }
}

/**
 * Puts another form in this one's place.
 * @param {string} address
 * @param {BodyInit} body
 */
async function load(address, body) {
  turn++;
  const page = parse(await (await fetch(address, { method: "POST", body })).text());
  const fresh = page.getElementById("form");
  if (!(fresh instanceof HTMLFormElement)) throw new Error(page.querySelector("main p")?.textContent ?? UNREACHABLE);
  form.replaceWith(fresh);
  form = fresh;
  files = enhance();
}

/** @param {File[]} dropped */
async function take(dropped) {
  try {
    for (const file of dropped) await takeOne(file);
    draft.keep(typed().toString());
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
  sourceIsUnread ||= target.id === "source";
  window.clearTimeout(timer);
  timer = window.setTimeout(() => perform(sourceIsUnread ? "read" : "estimate"), TYPING_PAUSE);
});
window.addEventListener("pagehide", () => timer && draft.keep(typed().toString()));

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const step = event.submitter?.getAttribute("value");
  if (step) return perform(step);
  // Enter in an axis's text box makes a chip of it.
  return document.activeElement?.matches(".chips > input") ? perform("read") : submit();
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
  take([...event.dataTransfer.files]);
});

/** @param {string} kept */
async function restore(kept) {
  const body = new URLSearchParams(kept);
  body.set("step", "read");
  await load("/new", body);
  const discard = create("button", { type: "button", className: "quiet", textContent: "Discard it" });
  discard.onclick = () => {
    timer = 0;
    draft.keep(null);
    location.reload();
  };
  find(form, "h1 + p", HTMLElement).replaceChildren("This is the draft that you left. ", discard);
}

const kept = draft.kept();
if (kept) await restore(kept).catch(() => notify(UNREACHABLE, 6000));
if (matchMedia("(hover: hover)").matches && document.activeElement === document.body)
  files.tabs[0].editor?.view.focus();
