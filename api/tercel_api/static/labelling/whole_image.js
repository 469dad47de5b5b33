// Editors for a label of the whole image: a class, tags, or a number.

import { fill, h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { classButtons } from "./controls.js";
import { History } from "./history.js";
import { stage } from "./stage.js";

/** A model of heat maps only says whether a part is good. */
export const classIn = (start, classes) => (start?.anomalous === false ? classes[0] : classes.includes(start?.label) ? start.label : undefined);

export function classEditor({ item, image, classes, start, save }) {
  const [keys, suggested] = [{}, classIn(start, classes)];
  const relabel = (label) => ({ action: "relabel", label, isAsStarted: label === suggested });
  const likely = start?.top?.map(({ label }) => label);
  const buttons = classButtons(keys, classes, (label) => save(relabel(label)), { isChosen: (name) => name === suggested, likely });
  const words = suggested ? `Accept ${suggested}${start.score && start.label ? `, ${percent(start.score)}` : ""}` : null;
  return { picture: stage(image, item), controls: buttons, keys, saveLabel: words, decision: () => suggested && relabel(suggested) };
}

export function tagEditor({ item, image, classes, start }) {
  const [keys, controls] = [{}, h("div.slot")];
  const given = (start?.labels ?? []).map((tag) => tag.label ?? tag).filter((name) => classes.includes(name));
  const likely = Object.entries(start?.scores ?? {}).toSorted((a, b) => b[1] - a[1]).map(([name]) => name);
  const toggle = (name) => history.set(classes.filter((each) => history.state.includes(each) !== (each === name)));
  const draw = () =>
    fill(controls, classButtons(keys, classes, toggle, { isChosen: (name) => history.state.includes(name), likely }), h("p.soft.small", history.state.join(", ") || "No tag"));
  const history = new History(classes.filter((name) => given.includes(name)), draw);
  draw();
  const decision = () => ({ action: "annotate", annotation: { labels: history.state }, isAsStarted: history.isUntouched });
  return { picture: stage(image, item), controls, keys, saveLabel: "Save", decision, undo: () => history.undo() };
}

export function numberEditor({ item, image, classes, start }) {
  const input = h("input", { type: "number", step: "any", value: start?.value, autofocus: true });
  const decision = () => Number.isFinite(input.valueAsNumber) && { action: "set_value", value: input.valueAsNumber, isAsStarted: input.valueAsNumber === start?.value };
  return { picture: stage(image, item), controls: h("label.field", h("span", classes[0]), input), keys: {}, saveLabel: "Save", decision };
}
