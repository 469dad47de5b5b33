// A sample with its labels drawn on it, as they were read.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { count, number } from "../common/format.js";
import { strong, swatch } from "../common/parts.js";
import { css, rgb } from "../targets/colours.js";
import { IGNORED, outlined, outlinedObjects, readMask } from "../targets/mask_overlays.js";

const GREY = [150, 150, 150];
const LONGEST_TARGET = 200;

const share = (part, whole) => `${(100 * part) / whole}%`;
// A mask's first class is its background, which has no colour.
const colourOf = (name, classes, hasMask) => css(rgb(classes.indexOf(name) - Number(hasMask)));

export const legend = (shown, classes, hasMask) =>
  shown.filter((name) => !hasMask || name !== classes[0]).map((name) => swatch(colourOf(name, classes, hasMask), name));
export const ignoredSwatch = () => swatch(css(GREY), "ignored");

/** The elements that lie on each other: the image, and its boxes or its mask. */
export async function layersOf(sample, classes, { isSmall, slice }) {
  const query = `${isSmall ? "&small=true" : ""}${slice == null ? "" : `&slice=${slice}`}`;
  // One after the other, as a browser keeps only a few requests open, and each may wait for a worker.
  const image = h("img", { src: URL.createObjectURL(await get(sample.image_url + query)), alt: sample.sample });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  if (sample.mask_url) return [image, maskOverlays(await readMask(await get(sample.mask_url + query)))].flat();
  const objects = sample.instances?.length ? [outlinedObjects(sample.instances, classes)] : [];
  return sample.ignored_boxes ? [image, ...objects, boxOverlay(sample, classes, isSmall)] : [image];
}

export function caption(sample, classes) {
  if (sample.split === "unlabelled") return "No label yet";
  if (sample.label != null) return strong(sample.label);
  if (sample.value != null) return strong(number(sample.value));
  if (sample.labels) return sample.labels.length ? strong(sample.labels.join(", ")) : "No tag";
  if (sample.instances) return sample.instances.length ? strong(count(sample.instances.length, "object")) : "No object";
  if (sample.boxes) return sample.boxes.length ? strong(count(sample.boxes.length) + (sample.boxes.length > 1 ? " boxes" : " box")) : "No box";
  if (sample.mask_url) return sample.classes.filter((name) => name !== classes[0]).join(", ") || "Only background";
  return h("code", JSON.stringify(sample.target).slice(0, LONGEST_TARGET));
}

function boxOverlay({ boxes = [], ignored_boxes: ignored, width, height }, classes, isSmall) {
  const frame = (isIgnored) => ({ label, xmin, ymin, xmax, ymax }) => {
    const colour = isIgnored ? css(GREY) : colourOf(label, classes, false);
    const style = { left: share(xmin, width), top: share(ymin, height), width: share(xmax - xmin, width), height: share(ymax - ymin, height), "--colour": colour };
    return h(`div.box.${xmin > 0.75 * width ? "right" : ""}`, { style }, !isSmall && h("span", isIgnored ? `${label}, ignored` : label));
  };
  return h("div.overlay", ignored.map(frame(true)), boxes.map(frame(false)));
}

function maskOverlays(mask) {
  if (!mask.values.includes(IGNORED)) return [outlined(mask)];
  const pixels = new ImageData(mask.width, mask.height);
  mask.values.forEach((value, at) => value === IGNORED && pixels.data.set([...GREY, 190], 4 * at));
  const ignored = h("canvas.overlay", { width: mask.width, height: mask.height });
  ignored.getContext("2d").putImageData(pixels, 0, 0);
  return [ignored, outlined(mask)];
}
