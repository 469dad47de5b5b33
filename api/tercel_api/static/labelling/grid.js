// An image among those that look like it, to give them all one class at once.

import { fill, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { classButtons } from "./controls.js";
import { loadImage } from "./stage.js";
import { classIn } from "./whole_image.js";

/** It shows only once every picture has loaded, so that none is labelled unseen. */
export async function gridEditor({ item, classes, start }) {
  const [keys, controls, suggested] = [{}, h("div.slot"), classIn(start, classes)];
  const tile = async (each) => {
    const image = await loadImage(each, "&small=true").catch(() => null);
    const box = h("input", { type: "checkbox", checked: true, onchange: () => draw() });
    return image && { sample: each.sample, box, element: h("label.choice", image, box) };
  };
  const tiles = (await Promise.all([item, ...item.similar].map(tile))).filter(Boolean);
  const ticked = () => tiles.filter(({ box }) => box.checked).map(({ sample }) => sample);
  let label = suggested;
  const draw = () => {
    const choose = (name) => ((label = name), draw());
    const said = label ? `${count(ticked().length, "image")} will be ${label}. Untick those that are not.` : "Choose their class.";
    fill(controls, classButtons(keys, classes, choose, { isChosen: (name) => name === label, likely: start?.top?.map((each) => each.label) }), h("p", said));
  };
  draw();
  const decision = () => label && ticked().length > 0 && { action: "relabel", label, samples: ticked(), isAsStarted: label === suggested };
  return { picture: h("div.choices", tiles.map(({ element }) => element)), controls, keys, saveLabel: "Label the ticked", decision };
}
