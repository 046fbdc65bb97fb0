// What is run in a tab, in a world of its own that the page's scripts cannot tamper with.
//
// It is evaluated once for each document, and tab.rs then calls the functions that its last line names. `find` and
// `pick` set `found`, and most others work on that.

/** The attribute by which a snapshot numbers its elements. */
const MARK = "data-holdfast";
/** A document that runs no scripts and loads nothing, for copies. */
const inert = document.implementation.createHTMLDocument();

/** @type {Element[]} */
let found = [];
/** The elements of the last snapshot that numbered them. @type {Element[]} */
let numbered = [];
/** The last version of each item that `describeItems` has given. @type {WeakMap<Element, { id: number, html: string }>} */
const versions = new WeakMap();
/** The controls that snapshots mark as disabled. @type {Set<Element>} */
let unusable = new Set();
let changes = 0;
const observer = new MutationObserver(() => changes++);

// Shadow roots and frames

/** The body of a frame whose document this page may read. @param {Element} element */
function frameBody(element) {
  const frame = /** @type {HTMLIFrameElement} */ (element);
  return ["iframe", "frame"].includes(frame.localName) && frame.contentDocument?.body?.firstChild ? frame.contentDocument.body : null;
}

/**
 * The open shadow roots and the frames' bodies below a node.
 * @param {Document | ShadowRoot | Element} root
 * @returns {(ShadowRoot | Element)[]}
 */
function innerRoots(root) {
  const roots = [];
  for (const element of root.querySelectorAll("*")) {
    const inner = element.shadowRoot ?? frameBody(element);
    if (inner) roots.push(inner, ...innerRoots(inner));
  }
  return roots;
}

/** The element that shows this one, across shadow roots and frames. @param {Element} element */
function parentOf(element) {
  const host = /** @type {ShadowRoot | null} */ (element.parentNode)?.host;
  return element.assignedSlot ?? element.parentElement ?? host ?? element.ownerDocument.defaultView?.frameElement ?? null;
}

/** @param {Element} element */
function ancestorsOf(element) {
  const ancestors = [];
  for (let box = parentOf(element); box; box = parentOf(box)) ancestors.push(box);
  return ancestors;
}

/**
 * A node's children as a reader sees them: a shadow root's in place of its host's, and a slot's content in its place.
 * @param {Element} element
 * @returns {Node[]}
 */
function shownChildren(element) {
  const root = element.shadowRoot ?? frameBody(element);
  const unslotted = element.shadowRoot ? [...element.childNodes].filter((child) => !(/** @type {Element} */ (child).assignedSlot)) : [];
  return [...(root ?? element).childNodes, ...unslotted].flatMap((child) => {
    const slot = /** @type {HTMLSlotElement} */ (child);
    if (root && slot.localName === "style") return [];
    return slot.localName === "slot" && slot.getRootNode() !== slot.ownerDocument ? slot.assignedNodes({ flatten: true }) : [child];
  });
}

// Looking

function look() {
  for (const root of [document, ...innerRoots(document)]) {
    observer.observe(root, { subtree: true, childList: true, characterData: true });
  }
  const isThere = document.URL !== "about:blank";
  return {
    isParsed: isThere && document.readyState !== "loading",
    isLoaded: isThere && document.readyState === "complete",
    changes,
  };
}

/**
 * Finds the matches of a CSS selector, and gives their number. It gives null if the browser cannot be trusted with it.
 * @param {string} css
 */
function find(css) {
  if (/:contains|:has-text/i.test(css) || innerRoots(document).length) return null;
  try {
    found = [...document.querySelectorAll(css)];
  } catch {
    return null;
  }
  return found.length;
}

/** Takes the elements that have these numbers in the last snapshot. @param {number[]} numbers */
function pick(numbers) {
  found = numbers.map((number) => numbered[number]).filter((element) => element);
  return found.length;
}

/** How much there is on the page, for telling that more has come. */
function size() {
  const lengths = [document.body, ...innerRoots(document)].map((root) => root ? root.querySelectorAll("*").length + (root.textContent ?? "").length : 0);
  return lengths.reduce((sum, length) => sum + length);
}

/** How far down the page an element is, however that is scrolled. @param {Element} element */
function depthOf(element) {
  return ancestorsOf(element).reduce((depth, box) => depth + box.scrollTop, element.getBoundingClientRect().top);
}

/**
 * Gives an id for each found item, and describes those that are new or have changed. New ids count from `nextId`.
 * @param {number} nextId
 */
function describeItems(nextId) {
  const isFlat = !innerRoots(document).length;
  const ids = [];
  const changed = [];
  for (const item of found) {
    const html = isFlat ? item.outerHTML : copyOf(item).outerHTML;
    const last = versions.get(item);
    if (last?.html === html) {
      ids.push(last.id);
      continue;
    }
    /** @type {number} */
    const id = nextId + changed.length;
    const holder = inert.createElement("div");
    holder.append(copyOf(item));
    tidy(holder, item);
    const values = (/** @type {string} */ name) => [...holder.querySelectorAll(`[${name}]`)].map((it) => it.getAttribute(name)).join(" ");
    const text = wordsOf(holder) || values("src");
    changed.push({ id, previous: last?.id, text, links: values("href"), depth: depthOf(item), html: holder.innerHTML.toWellFormed() });
    versions.set(item, { id, html });
    ids.push(id);
  }
  return { ids, changed };
}

/** @param {Element} element */
function wordsOf(element) {
  const walker = inert.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const pieces = [];
  while (walker.nextNode()) pieces.push(walker.currentNode.nodeValue);
  return pieces.join(" ").trim().replace(/\s+/g, " ");
}

// Acting

/**
 * Scrolls whatever holds the found items down, but never past the last of them: a virtual list would skip some.
 */
function scrollDown() {
  const last = found.at(-1);
  let hasMoved = false;
  let isAhead = false;
  let isUncovered = false;
  for (const box of last ? ancestorsOf(last) : scrollableBoxes()) {
    const isViewport = box === box.ownerDocument.scrollingElement;
    const height = Math.min(box.clientHeight, innerHeight);
    const toLast = last ? last.getBoundingClientRect().top - (isViewport ? 0 : box.getBoundingClientRect().top) : height;
    const before = box.scrollTop;
    box.scrollBy({ top: Math.max(height / 2, Math.min(toLast, Math.max(height, box.scrollHeight / 20))), behavior: "instant" });
    if (box.scrollTop > before) {
      hasMoved = true;
      const showsRoom = Boolean(last) && toLast < box.scrollTop - before + height;
      isUncovered ||= showsRoom;
      isAhead ||= showsRoom && box.scrollHeight - box.scrollTop > 3 * height;
    }
  }
  let below = isAhead ? "longPage" : "end";
  if (last && isUncovered && hasEmptyRoomAfter(last)) below = "emptyRoom";
  return { hasMoved, below, saysLoading: last !== undefined && saysLoadingAfter(last) };
}

/** Whether a box around the last item goes on for several more rows, with nothing in them. @param {Element} last */
function hasEmptyRoomAfter(last) {
  const row = last.getBoundingClientRect();
  let inner = last;
  for (const box of ancestorsOf(last)) {
    if (siblingsAfter(inner).some((it) => it.textContent?.trim() || it.querySelector("img"))) return false;
    if (box.localName === "html") return false;
    const end = box.getBoundingClientRect().top - box.scrollTop + box.scrollHeight;
    if (end - row.bottom > Math.max(2 * row.height, 100)) return true;
    inner = box;
  }
  return false;
}

/** Whether a notice or a spinner is shown just after the last item. @param {Element} last */
function saysLoadingAfter(last) {
  const isNotice = (/** @type {Element} */ it) =>
    it.matches("[aria-busy=true], [role=progressbar], [class*=spinner]") || /^\s*loading\b.{0,30}$/is.test(it.textContent ?? "");
  return [last, ...ancestorsOf(last).slice(0, 3)].flatMap(siblingsAfter).some(isNotice);
}

/** The elements that are shown after this one, in its parent. @param {Element} element */
function siblingsAfter(element) {
  const siblings = [];
  for (let it = element.nextElementSibling; it; it = it.nextElementSibling) siblings.push(it);
  return siblings.filter(isShown);
}

function scrollableBoxes() {
  const all = [document, ...innerRoots(document)].flatMap((root) => [...root.querySelectorAll("*")]);
  const scrolls = (/** @type {Element} */ box) => box.scrollHeight > box.clientHeight && /auto|scroll/.test(getComputedStyle(box).overflowY);
  return [...new Set([document.scrollingElement ?? document.documentElement, ...all.filter(scrolls)])];
}

/** @param {Element} element */
function isShown(element) {
  const { width, height } = element.getBoundingClientRect();
  return width > 0 && height > 0 && element.checkVisibility({ visibilityProperty: true });
}

/** @param {Element} element */
function isDisabled(element) {
  const saysSo = (/** @type {Element | null} */ it) =>
    it?.matches(":disabled, [disabled], [aria-disabled=true]") || [...(it?.classList ?? [])].some((name) => /^[^:]*disabled$/.test(name));
  return saysSo(element) || saysSo(element.parentElement) || getComputedStyle(element).pointerEvents === "none";
}

/** The first found element that can be used. A wrapper stands for its only control, and a hidden box for its label. */
function control() {
  const inner = (/** @type {Element} */ element) => {
    const label = /** @type {HTMLInputElement} */ (element).labels?.[0];
    if (label && !isShown(element)) return label;
    const controls = element.matches("a, button, label") ? [] : element.querySelectorAll("a, button");
    return controls.length === 1 && controls[0].textContent?.trim() === element.textContent?.trim() ? controls[0] : element;
  };
  const shown = found.map(inner).filter(isShown);
  const usable = shown.find((element) => !isDisabled(element));
  if (usable) return usable;
  if (shown.length) return "it is disabled";
  return found.length ? "it is hidden" : "nothing matches it";
}

/** Scrolls the control into view. Gives the point at which to click it, or else why it cannot be clicked. */
function locate() {
  const element = control();
  if (typeof element === "string") return { problem: element, isThere: false };
  element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const box = [...element.getClientRects()].find((it) => it.width && it.height) ?? element.getBoundingClientRect();
  const view = element.ownerDocument.documentElement;
  let x = (Math.max(box.left, 0) + Math.min(box.right, view.clientWidth)) / 2;
  let y = (Math.max(box.top, 0) + Math.min(box.bottom, element.ownerDocument.defaultView?.innerHeight ?? 0)) / 2;
  for (let target = element; ; ) {
    const top = /** @type {Document} */ (target.getRootNode()).elementFromPoint(x, y);
    const isHit = top && (top === target || ancestorsOf(top).includes(target) || top.shadowRoot?.contains(target) || top.closest("label")?.control === target);
    if (!isHit) return { problem: top ? `it is covered by <${top.localName}${top.id ? ` id="${top.id}"` : ""}>` : "it is out of view", isThere: true };
    const frame = target.ownerDocument.defaultView?.frameElement;
    if (!frame) return { x, y };
    x += frame.getBoundingClientRect().left + frame.clientLeft;
    y += frame.getBoundingClientRect().top + frame.clientTop;
    target = frame;
  }
}

/** Whether any found element can be used. */
function hasControl() {
  return typeof control() !== "string";
}

/**
 * Makes the control ready for `text`, and gives the input that it still needs: "keys", "click" or "none".
 * A list or a date has no keys that work everywhere, so its value is set here.
 * @param {string} text
 * @param {boolean} isSecret
 */
function prepareField(text, isSecret) {
  const element = /** @type {HTMLInputElement & HTMLSelectElement & HTMLLabelElement} */ (control());
  const field = /** @type {typeof element} */ (element.control ?? element);
  if (["checkbox", "radio"].includes(field.type)) return { input: field.checked === (text !== "false") ? "none" : "click" };
  if (field.localName === "select" || /^(date|month|week|time|range|color)/.test(field.type)) {
    const option = [...(field.options ?? [])].find((it) => it.label.trim() === text);
    const value = option?.value ?? text;
    field.value = value;
    if (field.value !== value) return { problem: "it does not take that value" };
    for (const name of ["input", "change"]) field.dispatchEvent(new Event(name, { bubbles: true, composed: true }));
    return { input: "none" };
  }
  if (!field.matches(":read-write")) return { problem: "it is not a field that can be typed into" };
  // A screenshot must not show it.
  if (isSecret) field.style.setProperty("-webkit-text-security", "disc");
  return { input: "keys" };
}

// Copying

/**
 * Copies an element as a reader sees it, with its shadow roots and frames in place.
 * @param {Element} element
 * @param {(original: Element, copy: Element) => void} [visit]
 * @returns {Element}
 */
function copyOf(element, visit) {
  let copy = inert.importNode(element, element.localName === "template");
  if (frameBody(element)) copy = disguised(copy);
  if (element.ownerDocument !== document) makeLinksAbsolute(copy, element.baseURI);
  visit?.(element, copy);
  for (const child of shownChildren(element)) {
    copy.append(child.nodeType === Node.ELEMENT_NODE ? copyOf(/** @type {Element} */ (child), visit) : inert.importNode(child));
  }
  return copy;
}

/** @param {Element} copy @param {string} base */
function makeLinksAbsolute(copy, base) {
  for (const name of copy.matches("a, area, img, source, video, audio") ? ["href", "src"] : []) {
    const url = copy.getAttribute(name);
    if (url && !url.startsWith("#") && URL.canParse(url, base)) copy.setAttribute(name, new URL(url, base).href);
  }
}

/** Moves an element's attributes and children to one whose name means nothing to a parser. @param {Element} element */
function disguised(element) {
  const renamed = inert.createElement(`holdfast-${element.localName}`);
  for (const attribute of [...element.attributes]) {
    try {
      renamed.setAttributeNode(element.removeAttributeNode(attribute));
    } catch {
      // Trusted Types refuse an event handler, even here.
      renamed.setAttribute(`data-${attribute.name}`, attribute.value);
    }
  }
  while (element.firstChild) renamed.append(element.firstChild);
  return renamed;
}

/**
 * A script can nest elements as no parser would. Those get names that mean nothing to a parser, until it has run.
 * @param {Element} root
 * @param {boolean} isInATable
 */
function disguiseMisfits(root, isInATable) {
  const headings = "h1,h2,h3,h4,h5,h6";
  const blocks = `address,article,aside,blockquote,dd,details,dialog,div,dl,dt,fieldset,figure,footer,form,header,hr,li,main,nav,ol,p,pre,section,table,ul,${headings}`;
  const tableParts = "caption,col,colgroup,tbody,td,tfoot,th,thead,tr";
  const oddTable = `table:has(:is(thead,tbody,tfoot,tr) > :not(td,th,tr,script), > :not(${tableParts},script))`;
  const misfits = [
    `p:has(${blocks})`,
    "a a, button button, form form, li:has(li):not(:has(ul,ol))",
    `:is(${headings}):has(> :is(${headings}))`,
    `${oddTable}, ${oddTable} :is(${tableParts})`,
    ...(isInATable ? [] : [`:is(${tableParts}):not(table *)`]),
  ];
  for (const misfit of root.querySelectorAll(misfits.join())) {
    misfit.replaceWith(disguised(misfit));
  }
}

/** Makes a copy of `original` fit to be parsed again. @param {Element} copy @param {Element} original */
function tidy(copy, original) {
  for (const unshown of copy.querySelectorAll("noscript")) unshown.remove();
  disguiseMisfits(copy, Boolean(original.closest("table")));
}

/**
 * The page's markup, or null if that is longer than `limit`.
 *
 * With `numbers`, each element has its number for `pick`. With `gap`, a comment with that text is put before the first
 * found element.
 * @param {{ url: string, limit: number, numbers?: boolean, gap?: string }} options
 */
function snapshot({ url, limit, numbers, gap }) {
  if (!document.documentElement) return "";
  if (numbers) numbered = [];
  /** @type {Element[]} */
  const first = [];
  const visit = (/** @type {Element} */ original, /** @type {Element} */ copy) => {
    if (numbers) copy.setAttribute(MARK, `${numbered.push(original) - 1}`);
    if (gap && original === found[0]) first.push(copy);
    if (unusable.has(original)) copy.setAttribute("disabled", "");
  };
  const isPlain = !numbers && !gap && !unusable.size && !innerRoots(document).length;
  const root = isPlain ? inert.importNode(document.documentElement, true) : copyOf(document.documentElement, visit);
  if (gap) (first[0] ?? root.querySelector("body")?.lastChild)?.before(inert.createComment(gap));
  tidy(root, document.documentElement);
  if (document.baseURI.split("#")[0] !== url.split("#")[0]) {
    // A script or a step has changed the address, and with it what the links mean.
    root.querySelector("head")?.prepend(Object.assign(inert.createElement("base"), { href: document.baseURI }));
  }
  const html = `<!DOCTYPE html>${root.outerHTML}`;
  return html.length > limit ? null : html.toWellFormed();
}

/** Has snapshots show what the browser knows: whether the found controls can be used. Gives whether any can. */
function noteControls() {
  const works = hasControl();
  unusable = new Set(works ? [] : found.flatMap((it) => [it, ...it.querySelectorAll("a, button")]));
  return works;
}

function readStorage() {
  try {
    return { origin: location.origin, entries: Object.fromEntries(Object.entries(localStorage)) };
  } catch {
    // A sandboxed page has none.
    return null;
  }
}

Object.assign(globalThis, {
  holdfast: { look, find, pick, size, describeItems, scrollDown, locate, hasControl, prepareField, noteControls, snapshot, readStorage },
});
