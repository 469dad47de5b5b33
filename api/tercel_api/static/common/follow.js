// Keeps an open page in step with changes that are made elsewhere.

import { poll } from "./api.js";
import { h } from "./dom.js";
import { action } from "./parts.js";
import { isWriting } from "./writes.js";

const MILLISECONDS = 3000;

/**
 * Gives what `read` gives, and draws the page again once that changes: `await followed(page, () => get(address))`.
 * `essence` picks the part that counts. A page that holds the user's input offers a reload instead.
 */
export async function followed(page, read, essence = (value) => value) {
  const first = await read();
  const hasChanged = async () => JSON.stringify(essence(await read())) !== JSON.stringify(essence(first));
  let hasInput = false;
  for (const name of ["input", "drop"]) addEventListener(name, () => (hasInput = true), { signal: page.signal });
  const check = async () => {
    if (!(await hasChanged()) || page.signal.aborted || isWriting() || document.querySelector("dialog[open]")) return true;
    if (hasInput) offerReload(page);
    else page.reload();
    return false;
  };
  poll(page, check, MILLISECONDS);
  return first;
}

function offerReload(page) {
  document.querySelector(".outdated")?.remove();
  const offer = h("p.note.warn.row.apart.outdated", { role: "status" }, "This page is out of date.", action("Show the changes", page.reload));
  document.querySelector("main > .stack")?.prepend(offer);
}
