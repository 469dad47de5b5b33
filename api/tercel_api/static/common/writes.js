// Controls that change something in the service. Each acts once, and a reader is shown none.
// A link to a page for writers has the class `for-writers`, which hides it from readers too.

import { h } from "./dom.js";
import { attempt } from "./parts.js";
import { canWrite } from "./session.js";

let holds = 0;

export const isWriting = () => holds > 0;

/** Disables every control that writes until `work` has ended, also those that are drawn meanwhile. */
export async function holdingWrites(work) {
  const hold = (change) => {
    holds += change;
    for (const button of document.querySelectorAll(".writes")) button.ariaDisabled = isWriting();
  };
  hold(1);
  try {
    return await work();
  } finally {
    hold(-1);
  }
}

/** The second click of a double click may land on a button that has taken the place of the first. */
export const isRepeatedClick = (event) => event.detail > 1;

/** `work` should return once the page shows its result, as `post(…).then(page.reload)` does. */
export function writeButton(label, work, classes = "", attributes = {}) {
  const onclick = attempt((event) => isRepeatedClick(event) || isWriting() || holdingWrites(work));
  return canWrite() && button(label, classes, { type: "button", onclick, ...attributes });
}

/** A row of `fields`, and a button that does `work` with them. */
export function writeForm(fields, label, work, classes = "") {
  const onsubmit = attempt(() => isWriting() || holdingWrites(work));
  const onclick = (event) => isRepeatedClick(event) && event.preventDefault();
  return canWrite() && h("form.row", { onsubmit }, fields, button(label, classes, { onclick }));
}

function button(label, classes, attributes) {
  const onkeydown = (event) => event.repeat && event.key === "Enter" && event.preventDefault(); // A held key would click on.
  return h(`button.writes.${classes}`, { "aria-disabled": `${isWriting()}`, onkeydown, ...attributes }, label);
}
