// Keeps a page up to date, and posts its actions without leaving it. Everything works without this, by reloading.

const EVERY_MS = 2000;
const PATIENCE_MS = 15000;
/** A page that is slow to make waits this many times as long between updates, so that it cannot keep the server busy. */
const WAIT_PER_COST = 4;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [main, live, stale, toast] = ["main", "live", "stale", "toast"].map(byId);
let [updatedAt, latestRequest, toastTimer, lastCostMs] = [new Date(), 0, 0, 0];

/**
 * Changes as little as it can, so that focus, scrolling and selected text stay.
 * @param {Element} shown
 * @param {Element} wanted
 */
function morph(shown, wanted) {
  if (shown.hasAttribute("data-keep")) return;
  if (shown instanceof HTMLDetailsElement) wanted.toggleAttribute("open", shown.open);
  for (const { name } of [...shown.attributes]) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  // A button under the pointer or the focus must never turn into another.
  /** @param {Node} node */
  const key = (node) => (node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("action")}` : node.nodeName);
  let next = shown.firstChild;
  for (const child of [...wanted.childNodes]) {
    let match = next;
    while (match && key(match) !== key(child)) match = child instanceof Element ? match.nextSibling : null;
    if (!match) {
      shown.insertBefore(child, next);
      continue;
    }
    next = removeUntil(next, match);
    if (match instanceof Element && child instanceof Element) morph(match, child);
    else if (match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
  }
  removeUntil(next, null);
}

/**
 * Gives the node after `end`.
 * @param {ChildNode | null} start
 * @param {ChildNode | null} end
 */
function removeUntil(start, end) {
  for (let node = start; node && node !== end; ) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
  return end?.nextSibling ?? null;
}

async function refresh() {
  const request = ++latestRequest;
  const startedAt = performance.now();
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const content = page.getElementById("main");
    if (request !== latestRequest) return;
    if (response.status === 401) return showStale("you are signed out; reload the page to sign in");
    if (!response.ok || !content) return showStale(page.getElementById("problem")?.textContent ?? `HTTP ${response.status}`);
    morph(main, content);
    [document.title, updatedAt, stale.hidden, live.hidden] = [page.title, new Date(), true, !("live" in main.dataset)];
    lastCostMs = performance.now() - startedAt;
    searchOn();
  } catch {
    showStale("the server is not answering");
  }
}

/**
 * An old "All is well" must not pass for a new one.
 * @param {string} why
 */
function showStale(why) {
  const text = `Not updated since ${updatedAt.toLocaleTimeString()}: ${why}`;
  if (stale.textContent !== text) stale.textContent = text;
  [document.title, stale.hidden] = ["Not updating · holdfast", false];
}

/** The server takes a long search one step further with each request. */
function searchOn() {
  const link = main.querySelector("a[data-search-on]");
  if (!(link instanceof HTMLAnchorElement)) return;
  link.textContent = "searching…";
  refresh();
}

/** @param {string} text @param {boolean} isBad */
function tell(text, isBad) {
  [toast.textContent, toast.className] = [text, isBad ? "bad" : ""];
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => toast.replaceChildren(), isBad ? 15000 : 6000);
}

/** @param {HTMLFormElement} form */
async function act(form) {
  if (form.dataset.ask && !confirm(form.dataset.ask)) return;
  try {
    const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const response = await fetch(form.dataset.post ?? form.action, { method: "POST", body, signal: AbortSignal.timeout(10 * PATIENCE_MS) });
    const answer = await response.json();
    const error = response.status === 401 ? "You are signed out. Reload the page and sign in." : answer.error;
    tell(response.ok ? (form.dataset.done ?? "") : error, !response.ok);
  } catch {
    tell("The server did not answer, so this may not have been done.", true);
  }
  await refresh();
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && "done" in event.target.dataset) {
    event.preventDefault();
    act(event.target);
  }
});

// The arrow keys move through a chart's points. From the chart itself, they start at one of its ends.
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const focused = event.target;
  if (!step || !(focused instanceof SVGElement)) return;
  const points = [...(focused.closest("svg")?.querySelectorAll(".point") ?? [])];
  const index = points.indexOf(focused);
  const next = index < 0 ? points.at(Math.min(step, 0)) : points[index + step];
  if (next instanceof SVGElement) next.focus();
  event.preventDefault();
});

live.addEventListener("click", () => {
  const isOn = live.ariaPressed !== "true";
  [live.ariaPressed, live.textContent] = [String(isOn), isOn ? "Live" : "Paused"];
});
live.hidden = !("live" in main.dataset);
searchOn();

// A tab that is out of sight is updated seldom, and then for the sake of its title.
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, Math.max(EVERY_MS, WAIT_PER_COST * lastCostMs)));
  const isDue = !document.hidden || Date.now() - updatedAt.getTime() > 15 * EVERY_MS;
  if (isDue && !live.hidden && live.ariaPressed === "true") await refresh();
}
