// Keeps the page of an unfinished run up to date. The server sends the parts that change as server-sent events, and
// once the run has ended the whole page is fetched again.
import { create, notify, parse, swap } from "./dom.js";

const LOST = "The connection is lost. The run goes on, and this page keeps trying.";

/** @param {Document} page */
function streamOf(page) {
  return page.querySelector('meta[name="live"]')?.getAttribute("content");
}

/** @param {Document} page */
function sections(page) {
  return [...page.querySelectorAll("main > [id]")];
}

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => {
    window.setTimeout(resolve, milliseconds);
    window.addEventListener("online", resolve, { once: true });
  });
}

/**
 * Ends with the run, or when the tab is hidden: a browser opens few connections to a host, so such a tab holds none.
 * @param {string} address
 * @param {(html: string) => void} onFrame
 */
async function listen(address, onFrame) {
  const events = new EventSource(address);
  events.onmessage = ({ data }) => onFrame(data);
  try {
    await new Promise((resolve, reject) => {
      events.onerror = reject;
      events.addEventListener("end", resolve);
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  } finally {
    events.close();
  }
}

/** @param {() => void} afterUpdate */
export async function follow(afterUpdate) {
  let address = streamOf(document);
  if (!address) return;
  const shown = new Map(sections(document).map((section) => [section.id, section.outerHTML]));
  const announcer = document
    .querySelector("main")
    ?.appendChild(create("p", { className: "unseen", ariaLive: "polite" }));
  let failures = 0;

  /** @param {string} html */
  function show(html) {
    const page = parse(html);
    if (announcer && page.title && document.title !== page.title) document.title = announcer.textContent = page.title;
    for (const fresh of sections(page)) {
      const old = document.getElementById(fresh.id);
      if (!old || shown.get(fresh.id) === fresh.outerHTML) continue;
      shown.set(fresh.id, fresh.outerHTML);
      swap(old, fresh);
    }
    afterUpdate();
    if (failures) notify("");
    failures = 0;
    return page;
  }

  while (address) {
    try {
      if (document.hidden)
        await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
      else if (!failures) await listen(address, show);
      const response = await fetch(location.href);
      if (response.status === 404) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      address = streamOf(show(await response.text()));
    } catch {
      notify(LOST);
      await pause(Math.min(1000 * 2 ** failures++, 8000));
    }
  }
}
