// The buttons of an editor, each with its key.

import { h } from "../common/dom.js";
import { select } from "../common/parts.js";

const WITH_KEYS = 9;
const SHOWN_KEYS = { Delete: "Del", " ": "Space" };

/** After a click it gives the focus back, or Enter would press it again. */
export function keyed(keys, label, key, work, attributes = {}) {
  if (key) keys[key] = work;
  const hint = key && h("kbd", { "aria-hidden": "true" }, SHOWN_KEYS[key] ?? (key.length > 1 ? key : key.toUpperCase()));
  const onclick = (event) => {
    if (event.detail) event.currentTarget.closest(".editor")?.focus({ preventScroll: true });
    work();
  };
  return h("button", { type: "button", onclick, "aria-keyshortcuts": key || null, ...attributes }, label, hint);
}

/** Up to nine classes keep their keys. Of more, the `likely` ones get them, and a list has all. */
export function classButtons(keys, classes, choose, { isChosen, likely = [], colourOf } = {}) {
  const hasList = classes.length > WITH_KEYS;
  const shown = hasList ? [...new Set([...likely.filter((name) => classes.includes(name)), ...classes])].slice(0, WITH_KEYS) : classes;
  const mark = (name) => colourOf && h("i.colour", { style: { background: colourOf(name) } });
  const buttons = shown.map((name, at) => keyed(keys, [mark(name), name], `${at + 1}`, () => choose(name), { "aria-pressed": `${isChosen(name)}`, "data-key": `class ${name}` }));
  if (!hasList) return h("div.row.classes", buttons);
  const take = () => {
    const name = list.value;
    list.closest(".editor").focus({ preventScroll: true });
    if (name) choose(name);
  };
  // Typing moves through the list, so only Enter or the pointer chooses.
  let isPointed = false;
  const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), event.stopPropagation(), take());
  const attributes = { "aria-label": "Another class", "aria-keyshortcuts": "/", onkeydown, onpointerdown: () => (isPointed = true), onchange: () => isPointed && take() };
  const list = select([["", "Another class… ( / )"], ...classes.map((name) => [name, name])], "", attributes);
  keys["/"] = () => list.focus();
  return h("div.row.classes", buttons, list);
}

/** Lets `element` take the keys that `keysOf` gives. A held key acts once, so that nothing is accepted unseen. */
export function takeKeys(element, keysOf) {
  element.addEventListener("keydown", (event) => {
    const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
    const key = isUndo ? "u" : event.key === "Backspace" ? "Delete" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isTyping = event.target.matches("select, input:not([type=range], [type=checkbox])") && key !== "Enter";
    const isOwn = key === "Enter" && event.target.matches("button, a");
    const work = keysOf()[key];
    if (!work || isTyping || isOwn || (!isUndo && (event.ctrlKey || event.metaKey))) return;
    if ((event.repeat && !key.startsWith("Arrow")) || work(event) !== false) event.preventDefault();
  });
}
