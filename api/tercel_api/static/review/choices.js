// The decisions that can be made about one item.

import { h } from "../common/dom.js";
import { select } from "../common/parts.js";
import { targetOf, taskOf } from "../tasks.js";

const CLASSES_WITH_KEYS = 9;

/** `button(label, key, decision, options)` draws one; `decision` is a function, as a class may yet be chosen. */
export function choices(item, decisions, button, undo, edit) {
  const { job } = decisions;
  const { sample } = item;
  const whole = (action, label) => () => ({ sample, action, label });
  const accepted = (offer) => ({ ...offer, origin: "accepted" });
  const rejection = ({ rle, ...offer }) => ({ ...offer, action: "reject_box" });
  const suggestedBox = item.box && item.offers[0]?.[1];
  const main = [
    item.offers.map(([label, offer]) => button(label, "a", () => accepted(offer), { classes: "primary" })),
    suggestedBox ? button(`Reject the ${item.rle ? "object" : "box"}`, "c", () => rejection(suggestedBox)) : button(targetOf(job.task).confirmLabel, "c", whole("confirm")),
    button(suggestedBox ? "Exclude the image" : "Exclude", "x", whole("exclude")),
    suggestedBox && decisions.stateOf(sample).status === "excluded" && button("Keep the image", "", whole("confirm"), { stays: true }),
    taskOf(job.task).corrections.includes("annotate") && item.slice == null && edit(),
    undo,
  ];
  const classes = () => {
    if (job.classes.length <= CLASSES_WITH_KEYS) return job.classes.map((name, at) => button(name, `${at + 1}`, whole("relabel", name)));
    const choice = classChoice(job.classes, decisions.stateOf(sample).label ?? item.prediction ?? item.suggested);
    return [choice, button("Relabel", "r", () => whole("relabel", choice.value)())];
  };
  // An accepted box keeps its place, so that no other one moves under the pointer.
  const box = ([label, offer], at) => {
    const isAccepted = decisions.boxOf(offer)?.status === "accepted";
    const attributes = { "aria-pressed": `${isAccepted}`, "data-key": `box ${at}`, title: isAccepted ? "Reject it again" : null };
    return button(label, "", () => (isAccepted ? rejection(offer) : accepted(offer)), { stays: true, classes: isAccepted ? "primary" : "", attributes });
  };
  const tags = (verb, action) => {
    const choice = classChoice(job.classes, item.offers[0]?.[1].label);
    const some = job.classes.length <= CLASSES_WITH_KEYS;
    const each = (name, at) => button(name, action === "add_tag" ? `${at + 1}` : "", whole(action, name), { stays: true, attributes: { "data-key": `${action} ${name}` } });
    return h("div.row.small", h("span.soft", `${verb} a tag`), some ? job.classes.map(each) : [choice, button(verb, "", () => whole(action, choice.value)(), { stays: true })]);
  };
  const value = () => {
    const input = h("input", { type: "number", step: "any", "aria-label": "Value", value: decisions.stateOf(sample).value ?? item.truth ?? item.given ?? item.suggested });
    const set = button("Set", "", () => ({ sample, action: "set_value", value: input.valueAsNumber }));
    input.addEventListener("keydown", ({ key }) => key === "Enter" && set.click());
    return h("div.row.small", h("span.soft", "Another value"), input, set);
  };
  const takes = (action) => taskOf(job.task).corrections.includes(action);
  return h(
    "div.stack.tight.decide",
    h("div.row", main),
    takes("relabel") && h("div.row.small", h("span.soft", "Relabel as"), classes()),
    takes("add_tag") && [tags("Add", "add_tag"), tags("Remove", "remove_tag")],
    takes("set_value") && value(),
    item.boxOffers.length > 0 && h("div.row.small.single", h("span.soft", `Accept a spurious ${item.boxOffers[0][1].rle ? "object" : "box"}`), item.boxOffers.map(box)),
  );
}

/** After a choice with the pointer it gives up the focus, or R would choose a class that starts with R. */
function classChoice(classes, chosen) {
  let isPointed = false;
  const onchange = ({ target }) => isPointed && target.closest("dialog").focus();
  const attributes = { "aria-label": "Class", onchange, onpointerdown: () => (isPointed = true), onblur: () => (isPointed = false) };
  return select(classes.map((name) => [name, name]), chosen, attributes);
}
