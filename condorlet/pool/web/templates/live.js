// Keeps a page up to date. It changes only what differs, so scrolling, focus and typing stay as they are.
"use strict";

const SECONDS = 10;
// A page that took long, such as a search of a long history, rests this many times as long.
const REST = 20;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
const control = document.getElementById("live");
let shownAt = new Date();
const [load] = performance.getEntriesByType("navigation");
let restsUntil = REST * (load.responseStart - load.requestStart);

// An element with an id is known by it, wherever it has moved.
const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;

function update(old, fresh) {
  if (old.nodeName == "FORM" || old.isEqualNode(fresh)) return;
  if (old.nodeType != Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) update(kept, child);
    if (kept && kept == next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

async function refresh() {
  const isWanted = !document.hidden && main.hasAttribute("data-live") && control.firstElementChild.checked;
  const began = performance.now();
  if (!isWanted || began < restsUntil) return;
  restsUntil = Infinity;
  let problem = "The head does not answer.";
  try {
    const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(70_000) };
    const response = await fetch(location.href, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      const focused = document.activeElement;
      update(main, page.querySelector("main"));
      if (focused != document.activeElement) focused?.focus({ preventScroll: true });
      document.title = page.title;
      [problem, shownAt] = ["", new Date()];
    } else if (response.status == 401) {
      problem = "You are signed out: reload to sign in.";
    } else {
      problem = page.querySelector(".problem")?.textContent ?? problem;
    }
  } catch {
    // The notice below says so.
  }
  const notice = problem && `${problem} This is how things stood at ${shownAt.toLocaleTimeString()}.`;
  if (stale.textContent != notice) stale.textContent = notice;
  restsUntil = problem ? 0 : began + Math.min(REST * (performance.now() - began), 300_000);
}

if (main.hasAttribute("data-live")) {
  control.hidden = false;
  setInterval(refresh, SECONDS * 1000);
  document.addEventListener("visibilitychange", refresh);
}
