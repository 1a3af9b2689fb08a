// A CodeMirror editor that keeps a text area up to date, so that the form is sent as it would be without scripts.
import * as cm from "../vendor/codemirror.js";

/** @typedef {{ file: string, line: number, severity: "error" | "warning" | "info", title: string, message: string }} Note */
/** @typedef {"run" | "typing"} Origin Whether a note is from the original's run, or about the text as it is now. */

const CUDA_KEYWORD = /^__\w+__$/;
const CUDA_BUILT_IN = /^(threadIdx|blockIdx|blockDim|gridDim|warpSize|atomic\w+|cuda[A-Z]\w+|__\w+)$/;
const CUDA_TYPE = /^(dim3|half2?|(u?(char|short|int|long|longlong)|float|double)[1-4])$/;

const cuda = cm.StreamLanguage.define({
  ...cm.cpp,
  token(stream, state) {
    const style = cm.cpp.token(stream, state);
    const word = stream.current();
    if (style === "comment" || style === "string") return style;
    if (CUDA_KEYWORD.test(word)) return "keyword";
    if (CUDA_TYPE.test(word)) return "type";
    return CUDA_BUILT_IN.test(word) ? "atom" : style;
  },
});

const python = cm.StreamLanguage.define(cm.python);

const colours = cm.HighlightStyle.define([
  { tag: [cm.tags.keyword, cm.tags.meta], color: "var(--keyword)" },
  { tag: cm.tags.typeName, color: "var(--type)" },
  { tag: cm.tags.atom, color: "var(--accent)" },
  { tag: cm.tags.number, color: "var(--number)" },
  { tag: cm.tags.string, color: "var(--good)" },
  { tag: cm.tags.comment, color: "var(--soft)" },
]);

const raised = { background: "var(--surface)", color: "var(--text)", border: "1px solid var(--edge)" };
const theme = cm.EditorView.theme({
  "&": { height: "100%", fontSize: "0.86rem" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6" },
  ".cm-content": { padding: "0.6rem 0" },
  ".cm-gutters": { background: "var(--surface)", color: "var(--soft)", border: "none" },
  ".cm-activeLine, .cm-activeLineGutter": { background: "none" },
  "&.cm-focused .cm-activeLine": { background: "color-mix(in srgb, var(--accent) 6%, transparent)" },
  ".cm-cursor": { borderColor: "var(--text)" },
  "&.cm-editor > .cm-scroller > .cm-selectionLayer .cm-selectionBackground": {
    background: "color-mix(in srgb, var(--accent) 25%, transparent)",
  },
  ".cm-placeholder": { color: "var(--soft)", whiteSpace: "normal" },
  ".cm-line:has(.cm-placeholder)": { contain: "inline-size" },
  // CodeMirror draws these with `data:` images, which the content security policy forbids.
  ".cm-lint-marker": { content: "normal", borderRadius: "50%", background: "currentColor", scale: "0.7" },
  ".cm-lint-marker-error": { color: "var(--bad)" },
  ".cm-lintRange": { backgroundImage: "none", textDecoration: "underline wavy var(--soft)" },
  ".cm-lintRange-error": { textDecorationColor: "var(--bad)" },
  ".cm-tooltip, .cm-panels, .cm-textfield, .cm-button": raised,
});

export class Editor {
  language = new cm.Compartment();

  /**
   * @param {HTMLElement} host
   * @param {HTMLTextAreaElement} textarea
   * @param {string} label
   */
  constructor(host, textarea, label) {
    const mirror = cm.EditorView.updateListener.of((update) => {
      if (!update.docChanged) return;
      textarea.value = update.state.doc.toString();
      textarea.dispatchEvent(new Event("input", { bubbles: true }));
    });
    // In a shadow root, CodeMirror needs no `style` element, which the content security policy forbids.
    const root = host.attachShadow({ mode: "open", delegatesFocus: true });
    this.view = new cm.EditorView({
      doc: textarea.value,
      root,
      parent: root,
      extensions: [
        [cm.lintGutter(), cm.lineNumbers(), cm.highlightActiveLine(), cm.highlightActiveLineGutter()],
        [cm.history(), cm.drawSelection(), cm.highlightSpecialChars(), cm.highlightSelectionMatches()],
        this.language.of(cuda),
        [cm.syntaxHighlighting(colours), cm.bracketMatching(), cm.indentOnInput(), cm.indentUnit.of("    ")],
        // The form runs on Mod-Enter, and takes dropped files.
        cm.keymap.of([{ key: "Mod-Enter", run: () => true }, cm.indentWithTab]),
        cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap, ...cm.searchKeymap]),
        cm.EditorView.domEventHandlers({ drop: (event) => Boolean(event.dataTransfer?.files.length) }),
        cm.EditorView.contentAttributes.of({ "aria-label": `${label}. Escape, then Tab, leaves it.`, tabindex: "0" }),
        [cm.placeholder(textarea.placeholder), theme, mirror],
      ],
    });
  }

  /** @param {string} name The file's, which tells its language. */
  colourAs(name) {
    const wanted = /\.py$/i.test(name) ? python : cuda;
    if (this.language.get(this.view.state) === wanted) return;
    // This may be called while the editor is telling of a change, when it takes no other.
    queueMicrotask(() => this.view.dispatch({ effects: this.language.reconfigure(wanted) }));
  }

  /** @param {string} text */
  replace(text) {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert: text } });
  }

  /**
   * Replaces the marks of that origin. The cursor goes to a run's first error.
   * @param {Note[]} notes
   * @param {Origin} origin
   */
  mark(notes, origin) {
    const { state } = this.view;
    const diagnostics = notes
      .filter((note) => note.line >= 1 && note.line <= state.doc.lines)
      .map(({ line, severity, title, message }) => {
        const { from, to, text } = state.doc.line(line);
        const start = from + Math.max(text.search(/\S/), 0);
        return { from: start, to, severity, message: `${title}: ${message}`, markClass: origin };
      });
    /** @type {Parameters<typeof cm.setDiagnostics>[1][number][]} */
    const all = [...diagnostics];
    cm.forEachDiagnostic(state, (other, from, to) => other.markClass === origin || all.push({ ...other, from, to }));
    this.view.dispatch(cm.setDiagnostics(state, all));
    const first = origin === "run" && diagnostics.find(({ severity }) => severity === "error");
    if (first) this.view.dispatch({ selection: { anchor: first.from }, scrollIntoView: true });
  }
}
