// What is run in a tab, in a world of its own that the page's scripts cannot tamper with.

/** @param {string[]} awaited */
function look(awaited) {
  /** @param {string} selector @param {number} index */
  const isFound = (selector, index) => {
    // Only the first has to be one that browsers understand.
    return (index === 0 || CSS.supports(`selector(:is(${selector}))`)) && document.querySelector(selector) !== null;
  };
  const isThere = document.URL !== "about:blank";
  return {
    isParsed: isThere && document.readyState !== "loading",
    isLoaded: isThere && document.readyState === "complete",
    hasAwaited: awaited.length ? awaited.some(isFound) : null,
    elements: document.getElementsByTagName("*").length,
  };
}

/**
 * Gives null if the page is longer than `limit`.
 * @param {string} url
 * @param {number} limit
 */
function snapshot(url, limit) {
  // A copy, in a document that runs no scripts and loads nothing.
  const root = document.implementation.createHTMLDocument().importNode(document.documentElement, true);
  for (const unshown of root.querySelectorAll("noscript")) unshown.remove();
  if (document.baseURI.split("#")[0] !== url && !root.querySelector("base[href]")) {
    // A script has changed the address, and with it what the links mean.
    root.querySelector("head")?.prepend(Object.assign(root.ownerDocument.createElement("base"), { href: document.baseURI }));
  }
  const html = `<!DOCTYPE html>${root.outerHTML}`;
  return html.length > limit ? null : html.toWellFormed();
}

({ look, snapshot });
