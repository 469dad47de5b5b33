// Masks, and the difference of two, as canvases to lay over their image.

import { h } from "../common/dom.js";
import { rgb } from "./colours.js";
import { runLengths } from "./run_lengths.js";

// Blue against orange can be told apart with every common kind of colour blindness.
export const ERRORS = { missed: [60, 140, 255], extra: [255, 140, 0], "wrong class": [255, 60, 220] };
export const IGNORED = 255;
const FILL = 64;
const CASING = [0, 0, 0, 170];
// A small mask is enlarged to about this side, so that its outline is thinner than its pixels.
const DRAWN_SIDE = 400;

/** The values of a PNG, as a blob or in base64, with its size. It is enlarged until a side has `side` pixels. */
export async function readMask(png, { side = DRAWN_SIDE } = {}) {
  const blob = png instanceof Blob ? png : new Blob([Uint8Array.from(atob(png), (letter) => letter.charCodeAt(0))]);
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: "none" });
  const times = Math.ceil(side / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width * times, bitmap.height * times];
  const context = h("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = false; // Pixels are class indices, which must not be interpolated.
  context.drawImage(bitmap, 0, 0, width, height);
  const { data } = context.getImageData(0, 0, width, height);
  return { width, height, values: new Uint8Array(width * height).map((_, at) => data[4 * at]) };
}

/** A firm outline and a faint fill, so that what lies under a mask stays readable. A dark casing shows it on its own colour. */
export function outlined(mask, classOf = (value) => value) {
  const { width, values } = mask;
  const reach = Math.ceil(Math.max(width, mask.height) / DRAWN_SIDE);
  const colours = Array.from({ length: IGNORED }, (_, index) => index > 0 && [FILL, 255].map((opacity) => [...rgb(index - 1), opacity]));
  return painted(mask, (at) => {
    const value = values[at];
    const column = at % width;
    const differs = (step) => (values[at + step] ?? value) !== value;
    const isEdge = (column >= reach && differs(-reach)) || (column < width - reach && differs(reach)) || differs(-reach * width) || differs(reach * width);
    const colour = colours[classOf(value)];
    return colour ? colour[Number(isEdge)] : isEdge && CASING;
  });
}

/** Each object has its own outline, so that those that touch are told apart. */
export function outlinedObjects(instances, classes) {
  const [rows, columns] = instances[0].rle.size;
  const scale = Math.min(Math.ceil(DRAWN_SIDE / Math.max(rows, columns)), (3 * DRAWN_SIDE) / Math.max(rows, columns));
  const [width, height] = [columns, rows].map((side) => Math.ceil(side * scale));
  const values = new Uint16Array(width * height);
  const ordered = instances.toSorted((a, b) => b.area - a.area);
  const fill = (number, column, top, bottom) => {
    for (let x = Math.ceil(column * scale); x < (column + 1) * scale; x++) for (let y = Math.ceil(top * scale); y < bottom * scale; y++) values[y * width + x] = number;
  };
  ordered.forEach(({ rle }, index) => {
    let end = 0;
    runLengths(rle.counts).forEach((length, turn) => {
      let at = end;
      end += length;
      for (; turn % 2 && at < end; at += rows - (at % rows)) fill(index + 1, Math.floor(at / rows), at % rows, Math.min(rows, (at % rows) + end - at));
    });
  });
  const numbers = [0, ...ordered.map(({ label }) => 1 + (classes.indexOf(label) % (IGNORED - 1)))];
  return outlined({ width, height, values }, (value) => numbers[value]);
}

export function difference(truth, prediction) {
  const [missed, extra, wrong] = Object.values(ERRORS).map((colour) => [...colour, 255]);
  const canvas = painted(truth, (at) => {
    const was = truth.values[at];
    const became = prediction.values[at];
    return was !== became && was !== IGNORED && (became ? (was ? wrong : extra) : missed);
  });
  canvas.classList.add("difference");
  return canvas;
}

export function painted({ width, height }, colourAt) {
  const pixels = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) {
    const colour = colourAt(at);
    if (colour) pixels.data.set(colour, 4 * at);
  }
  const canvas = h("canvas.overlay", { width, height });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}
