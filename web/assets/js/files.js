// Turns the form's text areas into tabs, each with an editor.
import { create, find } from "./dom.js";
import { Editor } from "./editor.js";

/** A longer data file is carried along without being shown. */
const EDITABLE_LENGTH = 2 << 20;

/** @typedef {{ panel: HTMLElement, tab: HTMLButtonElement, editor?: Editor }} Tab */

export class Files {
  /** @type {Tab[]} */
  tabs = [];

  /**
   * @param {HTMLFormElement} form
   * @param {(files: File[]) => void} take Is given the files that the user opens.
   */
  constructor(form, take) {
    this.form = form;
    this.root = find(form, "#files", HTMLElement);
    this.list = create("div", { role: "tablist", ariaLabel: "Files", onkeydown: (event) => this.step(event) });
    const picker = create("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      take([...(picker.files ?? [])]);
      picker.value = "";
    };
    const bar = create("div", { className: "tab-bar" });
    bar.append(
      this.list,
      button("Add a file", () => find(this.add("", "").panel, "input", HTMLElement).focus()),
      button("Open or drop files", () => picker.click()),
      picker,
    );
    for (const panel of this.root.querySelectorAll("div.file")) this.adopt(/** @type {HTMLElement} */ (panel));
    this.root.prepend(bar);
    this.root.classList.add("tabbed");
    this.select(this.tabs[0]);
    this.relabel();
  }

  /** @param {HTMLElement} panel */
  adopt(panel) {
    const textarea = find(panel, "textarea", HTMLTextAreaElement);
    /** @type {Tab} */
    const entry = { panel, tab: create("button", { type: "button", role: "tab", onclick: () => this.select(entry) }) };
    for (const plain of panel.querySelectorAll(".field, [data-without-scripts]")) plain.setAttribute("hidden", "");
    if (
      panel.querySelector("[name=file_base64]:checked") ||
      (!panel.dataset.role && textarea.value.length > EDITABLE_LENGTH)
    ) {
      const hint = "This is a data file. To fill a buffer with it, give its name as the argument's value.";
      panel.append(create("p", { className: "soft", textContent: hint }));
    } else {
      const host = panel.appendChild(create("div", { className: "editor" }));
      entry.editor = new Editor(host, textarea, `Editor of the ${panel.dataset.role ?? "file"}`);
    }
    panel.querySelector(".file-bar")?.append(button("Remove this file", () => this.remove(entry)));
    panel.role = "tabpanel";
    this.list.append(entry.tab);
    this.tabs.push(entry);
    this.relabel();
    return entry;
  }

  /** @param {Tab} entry */
  nameOf({ panel }) {
    const { role } = panel.dataset;
    const name = find(role ? this.form : panel, `[name=${role ?? "file"}_name]`, HTMLInputElement).value.trim();
    return name || { source: "kernel.cu", reference: "reference.cpp" }[role ?? ""] || "untitled";
  }

  relabel() {
    for (const entry of this.tabs) {
      entry.tab.textContent = entry.panel.ariaLabel = this.nameOf(entry);
      entry.editor?.colourAs(this.nameOf(entry));
    }
    // A script is its own reference, so that tab is offered only while it holds something.
    const [source, reference] = this.tabs;
    if (!reference) return;
    const isUnused = !find(reference.panel, "textarea", HTMLTextAreaElement).value && reference.panel.hidden;
    reference.tab.hidden = Boolean(
      isUnused && this.form.querySelector("#environment") && /\.py$/i.test(this.nameOf(source)),
    );
  }

  /** @param {Tab} chosen */
  select(chosen) {
    for (const { panel, tab } of this.tabs) {
      panel.hidden = tab !== chosen.tab;
      tab.ariaSelected = String(!panel.hidden);
      tab.tabIndex = panel.hidden ? -1 : 0;
    }
  }

  /** @param {KeyboardEvent} event */
  step({ key, target }) {
    const distance = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const shown = this.tabs.filter(({ tab }) => !tab.hidden);
    const next = distance && shown.at((shown.findIndex(({ tab }) => tab === target) + distance) % shown.length);
    if (!next) return;
    this.select(next);
    next.tab.focus();
  }

  /**
   * Takes the place of any file of that name.
   * @param {string} name
   * @param {string} text
   */
  add(name, text, isBase64 = false) {
    const namesake = this.tabs.find((entry) => this.nameOf(entry) === name);
    if (namesake?.panel.dataset.role && !isBase64) {
      namesake.editor?.replace(text);
      this.select(namesake);
      return namesake;
    }
    if (namesake && !namesake.panel.dataset.role) this.remove(namesake);
    const blank = document.importNode(find(this.form, "#blank-file", HTMLTemplateElement).content, true);
    find(blank, "[name=file_name]", HTMLInputElement).value = name;
    find(blank, "[name=file_base64]", HTMLInputElement).checked = isBase64;
    find(blank, "textarea", HTMLTextAreaElement).value = text;
    const entry = this.adopt(this.root.appendChild(find(blank, ".file", HTMLElement)));
    this.select(entry);
    this.changed();
    return entry;
  }

  /** @param {Tab} entry */
  remove(entry) {
    this.tabs.splice(this.tabs.indexOf(entry), 1);
    entry.editor?.view.destroy();
    entry.panel.remove();
    entry.tab.remove();
    this.select(this.tabs[0]);
    this.tabs[0].tab.focus();
    this.changed();
  }

  changed() {
    this.root.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /**
   * @param {import("./editor.js").Note[]} notes
   * @param {import("./editor.js").Origin} origin
   */
  mark(notes, origin) {
    for (const entry of this.tabs) {
      const own = notes.filter(({ file }) => file === this.nameOf(entry));
      entry.editor?.mark(own, origin);
    }
  }
}

/**
 * @param {string} textContent
 * @param {() => void} onclick
 */
function button(textContent, onclick) {
  return create("button", { type: "button", className: "quiet", textContent, onclick });
}

/**
 * A file's text or, if an editor would not give back the same bytes, its base64.
 * @param {File} file
 * @param {boolean} isCode Its line ends may change.
 * @returns {Promise<[string, boolean]>}
 */
export async function contentsOf(file, isCode) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder("utf-8", { ignoreBOM: !isCode }).decode(bytes);
  if (!["\ufffd", "\0", ...(isCode ? [] : ["\r"])].some((character) => text.includes(character))) return [text, false];
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return [btoa(binary), true];
}
