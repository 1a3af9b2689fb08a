// What scripts add to any page: live updates, copy buttons, and menus that close.
import { create, notify } from "./dom.js";
import { follow } from "./live.js";

function showCopyButtons() {
  for (const button of document.querySelectorAll("[data-copy], [data-copy-from]")) button.removeAttribute("hidden");
}

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A server on plain HTTP is given no clipboard.
  const [scratch, focused] = [create("textarea", { value: text, className: "unseen" }), document.activeElement];
  focused?.after(scratch);
  scratch.select();
  const copied = document.execCommand("copy");
  scratch.remove();
  if (focused instanceof HTMLElement) focused.focus();
  if (!copied) throw new Error("the browser refused");
}

/** @param {HTMLElement} button */
async function textFor({ dataset }) {
  if (dataset.copy) return document.getElementById(dataset.copy)?.textContent ?? "";
  const response = await fetch(dataset.copyFrom ?? "");
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.text();
}

/** @param {Node | null} [except] */
function closeMenus(except = null) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
    menu.removeAttribute("open");
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target);
  const button = target.closest("[data-copy], [data-copy-from]");
  if (!(button instanceof HTMLElement)) return;
  try {
    await copy(await textFor(button));
    notify("Copied.", 2000);
  } catch (error) {
    notify(`Not copied: ${error instanceof Error ? error.message : error}`, 6000);
  }
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());

showCopyButtons();
follow(showCopyButtons);
