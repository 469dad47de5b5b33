// An image that zooms, under a surface that takes the pointer in the image's own pixels.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { zoomable } from "../pictures/zoom.js";

/** It settles once the image can be seen. A check that ends meanwhile is no reason to fail. */
export async function loadImage({ image_url: address, sample }, query = "") {
  const load = () => get(address + query);
  const blob = await load().catch((error) => (error.code === "dataset_changed" ? load() : Promise.reject(error)));
  const image = h("img", { src: URL.createObjectURL(blob), alt: sample, draggable: "false" });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/**
 * `press(point, event)` may return {move, end}, for a drag. `hover` gets the pointer otherwise.
 * With Shift, or where `press` returns false, a drag pans the image instead.
 */
export function stage(image, { width, height }, layers = [], { press, hover, finish } = {}) {
  let drag;
  const pointOf = ({ clientX, clientY }) => {
    const { left, top, width: across, height: down } = surface.getBoundingClientRect();
    return { x: ((clientX - left) / across) * width, y: ((clientY - top) / down) * height, pixel: width / across };
  };
  const handlers = {
    onpointerdown(event) {
      if (event.button || event.shiftKey || !event.isPrimary) return;
      if ((drag = press(pointOf(event), event)) === false) return;
      event.stopPropagation();
      surface.setPointerCapture(event.pointerId);
    },
    onpointermove: (event) => (drag ? drag.move : hover)?.(pointOf(event)),
    onlostpointercapture() {
      const ended = drag;
      drag = undefined;
      ended?.end?.();
    },
    ondblclick: (event) => (event.stopPropagation(), finish?.()),
  };
  const surface = h("div.overlay.surface", press ? handlers : {}, layers);
  surface.classList.toggle("takes-pointer", Boolean(press));
  return zoomable([{ content: [image, surface] }], { aspect: width / height, tools: press && h("span.soft.small.wide-only", "The wheel zooms. Drag with Shift to pan.") });
}

export const within = (value, most) => Math.min(most, Math.max(0, value));
