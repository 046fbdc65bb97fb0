// Reads one page from each line of stdin, and answers with one line on stdout.

import { createInterface } from "node:readline";

/**
 * @param {string} body
 * @returns {object}
 */
function parse(body) {
  if (!body.includes("</footer>")) {
    return { failure: "the page has no footer" };
  }
  const offers = [...body.matchAll(/<h2>(.*?)<\/h2><a href="(.*?)"/g)];
  return {
    records: offers.map(([, title, url]) => ({ title, url })),
    next: body.match(/rel="next" href="(.*?)"/)?.[1],
    empty: body.includes("no-results"),
  };
}

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{ url: string, body: string }} */
  const page = JSON.parse(line);
  console.log(JSON.stringify({ url: page.url, ...parse(page.body) }));
}
