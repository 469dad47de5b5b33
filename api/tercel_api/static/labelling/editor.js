// One image with the editor for its task's kind of target. The queue and the review both use it.

import { h } from "../common/dom.js";
import { taskOf } from "../tasks.js";
import { boxEditor } from "./boxes.js";
import { keyed, takeKeys } from "./controls.js";
import { maskEditor, objectEditor } from "./masks.js";
import { loadImage } from "./stage.js";
import { classEditor, numberEditor, tagEditor } from "./whole_image.js";

const EDITORS = { tags: classEditor, heat_maps: classEditor, tag_sets: tagEditor, numbers: numberEditor, boxes: boxEditor, masks: maskEditor, instances: objectEditor };
// The class, tool and brush carry over from one image to the next.
const remembered = {};

export const hasEditor = (task) => Object.hasOwn(EDITORS, taskOf(task).target);

/**
 * `start` is a suggestion or the present label. `save` gets a decision, with `isAsStarted` if nothing was changed.
 * `more(keys)` gives further buttons, and `undo` is called once the editor itself has nothing left to undo.
 */
export async function editorFor({ task, classes }, item, start, { save, undo, more, top, build = EDITORS[taskOf(task).target] }) {
  const made = await build({ item, image: await loadImage(item), classes, start, save, remembered });
  const keys = {};
  const saveIt = () => {
    const decision = !made.finishFirst?.() && made.decision();
    if (decision) save(decision);
  };
  const main = made.saveLabel && keyed(keys, made.saveLabel, "Enter", saveIt, { class: "primary" });
  const back = keyed(keys, "Undo", "u", () => made.undo?.() || undo?.(), { class: "quiet" });
  const side = h("div.stack.side", top, made.controls, h("div.row", main, more?.(keys), back));
  const element = h("div.editor", { tabindex: -1, "data-sample": item.sample }, made.picture, side);
  takeKeys(element, () => ({ ...made.keys, ...keys }));
  return element;
}

/** Its picture, which takes the keys that zoom, unless it has a field to type in. */
export function focusEditor(element) {
  const field = element.querySelector("[autofocus]");
  (field ?? element.querySelector(".zoom") ?? element).focus({ preventScroll: true });
  field?.select();
}
