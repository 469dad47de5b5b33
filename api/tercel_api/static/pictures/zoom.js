// Frames that zoom and pan together, by keyboard, wheel, pointer and touch.

import { h } from "../common/dom.js";

const LARGEST = 32;
const STEP = 1.5;
const PAN_STEP = 0.2; // Of a frame's side.
const WHEEL_PIXELS_TO_DOUBLE = 250;
const keysOf = new WeakMap();

/**
 * Each pane is {content, caption, marks}: `content` fills the picture and zooms, and `marks` stay on the frame.
 * `tools` go beside the zoom's buttons, `keys` are further shortcuts, and `onWheel` takes the wheel unless Ctrl is held.
 */
export function zoomable(panes, { aspect = 1, tools, keys, onWheel } = {}) {
  // The picture's top left corner, in sides of a frame.
  let [scale, x, y] = [1, 0, 0];
  const pointers = new Map();

  function move(factor, [fromX, fromY] = [0.5, 0.5], [toX, toY] = [fromX, fromY]) {
    const next = Math.min(LARGEST, Math.max(1, scale * factor));
    const within = (corner, from, to) => Math.min(0, Math.max(1 - next, to - ((from - corner) * next) / scale));
    [scale, x, y] = [next, within(x, fromX, toX), within(y, fromY, toY)];
    for (const entry of Object.entries({ "--scale": scale, "--x": x, "--y": y })) element.style.setProperty(...entry);
    element.classList.toggle("enlarged", scale > 1);
    fit.textContent = `${Number(scale.toFixed(1))}×`;
  }
  const pan = (across, down) => () => move(1, [0, 0], [across * PAN_STEP, down * PAN_STEP]);
  const [zoomIn, zoomOut, reset] = [STEP, 1 / STEP, 0].map((factor) => () => move(factor));

  const handlers = {
    onwheel(event) {
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      const isZoom = event.ctrlKey || event.metaKey; // A pinch on a touchpad comes as Ctrl and the wheel.
      if (!isZoom && !onWheel && scale === 1 && pixels >= 0) return; // The page scrolls on.
      event.preventDefault();
      if (onWheel && !isZoom) onWheel(pixels);
      else move(2 ** (-pixels / WHEEL_PIXELS_TO_DOUBLE), pointOf(event));
    },
    ondblclick: (event) => move(scale > 1 ? 0 : STEP ** 3, pointOf(event)),
    ondragstart: (event) => event.preventDefault(),
    onpointerdown(event) {
      if (event.button) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
    },
    onpointermove(event) {
      if (!pointers.has(event.pointerId)) return;
      const before = gripOf(pointers, event.currentTarget);
      const after = gripOf(pointers.set(event.pointerId, [event.clientX, event.clientY]), event.currentTarget);
      move(after.spread / before.spread, before.middle, after.middle);
    },
    onlostpointercapture: (event) => pointers.delete(event.pointerId),
  };

  const figure = ({ content, caption, marks }) => h("figure", h("div.frame", handlers, h("div.zoomed", content), marks), caption && h("figcaption", caption));
  const button = (text, label, onclick) => h("button.quiet", { type: "button", onclick, "aria-label": label, title: label }, text);
  const fit = button("1×", "Show the whole picture", reset);
  const bar = h("div.row.tools", h("span.steps", button("−", "Zoom out", zoomOut), fit, button("+", "Zoom in", zoomIn)), tools);
  const attributes = { role: "group", "aria-label": "Picture", tabindex: 0, style: { "--aspect": aspect, "--panes": panes.length } };
  const element = h("div.zoom", attributes, h("div.panes", panes.map(figure)), bar);
  const pans = { ShiftArrowLeft: pan(1, 0), ShiftArrowRight: pan(-1, 0), ShiftArrowUp: pan(0, 1), ShiftArrowDown: pan(0, -1) };
  keysOf.set(element, { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: reset, ...pans, ...keys });
  return element;
}

/** Pictures at these [address, caption], in the shape of the first. */
export function zoomableImages(images, alt) {
  const panes = images.map(([src, caption]) => ({ content: h("img", { src, alt: caption || alt }), caption }));
  const element = zoomable(panes);
  const first = panes[0].content;
  const fitFrames = () => first.naturalHeight && element.style.setProperty("--aspect", first.naturalWidth / first.naturalHeight);
  first.addEventListener("load", fitFrames);
  fitFrames();
  return element;
}

function inFrame(frame, x, y) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return [(x - left) / width, (y - top) / height];
}

const pointOf = (event) => inFrame(event.currentTarget, event.clientX, event.clientY);

/** One pointer has no spread that could change, so it only pans. */
function gripOf(pointers, frame) {
  const [[x1, y1], [x2, y2] = [x1, y1]] = pointers.values();
  return { middle: inFrame(frame, (x1 + x2) / 2, (y1 + y2) / 2), spread: Math.max(1, Math.hypot(x2 - x1, y2 - y1)) };
}

// Keys go to the picture that has the focus, or else to the one in the open dialog, before the dialog's own.
addEventListener(
  "keydown",
  (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("select")) return;
    const name = event.shiftKey && key.startsWith("Arrow") ? `Shift${key}` : key;
    const work = keysOf.get(target.closest(".zoom") ?? target.closest("dialog")?.querySelector(".zoom"))?.[name];
    if (!work) return;
    event.preventDefault();
    event.stopPropagation();
    work();
  },
  { capture: true },
);
