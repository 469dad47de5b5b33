// A value for each pixel, painted by brush or polygon and shown on a canvas. A pixel counts if its centre is inside.

import { h } from "../common/dom.js";
import { runsOf } from "../targets/run_lengths.js";
import { within } from "./stage.js";

export const packedColour = ([red, green, blue], opacity) => new Uint32Array(Uint8Array.of(red, green, blue, opacity).buffer)[0];

export class Painting {
  /** `values` and `under` run down the columns, as run lengths do. `under` has the colours that show where a value is 0. */
  constructor({ width, height }) {
    Object.assign(this, { width, height, values: new Uint8Array(width * height), under: null, colours: [] });
    this.canvas = h("canvas.overlay", { width, height });
    this.pixels = new ImageData(width, height);
  }

  static fill(array, counts, value) {
    for (const [start, end] of runsOf(counts)) array.fill(value, start, end);
  }

  /** Every pixel within `radius` of the line, so that a quick stroke has no gaps. */
  stroke(from, to, radius, value) {
    const [across, down] = [to.x - from.x, to.y - from.y];
    const isInside = (x, y) => {
      const along = within(((x - from.x) * across + (y - from.y) * down) / (across ** 2 + down ** 2 || 1), 1);
      return Math.hypot(x - from.x - along * across, y - from.y - along * down) <= radius;
    };
    const bounds = this.#bounds([from, to], radius);
    const [left, top, right, bottom] = bounds;
    for (let x = left; x < right; x++) for (let y = top; y < bottom; y++) if (isInside(x + 0.5, y + 0.5)) this.values[x * this.height + y] = value;
    this.show(bounds);
  }

  polygon(points, value) {
    const [left, , right] = this.#bounds(points, 0);
    for (let column = left; column < right; column++) {
      const x = column + 0.5;
      const crossings = points.flatMap((a, at) => {
        const b = points.at(at - 1);
        return a.x > x === b.x > x ? [] : [a.y + ((x - a.x) * (b.y - a.y)) / (b.x - a.x)];
      });
      const rows = crossings.toSorted((a, b) => a - b).map((y) => column * this.height + within(Math.ceil(y - 0.5), this.height));
      for (let at = 0; at < rows.length; at += 2) this.values.fill(value, rows[at], rows[at + 1]);
    }
  }

  show([left, top, right, bottom] = [0, 0, this.width, this.height]) {
    const { values, under, colours, width, height } = this;
    const shown = new Uint32Array(this.pixels.data.buffer);
    for (let x = left; x < right; x++) for (let y = top, at = x * height + top; y < bottom; y++, at++) shown[y * width + x] = colours[values[at]] || under?.[at];
    this.canvas.getContext("2d").putImageData(this.pixels, 0, 0, left, top, right - left, bottom - top);
  }

  #bounds(points, margin) {
    const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
    const lows = [xs, ys].map((values) => Math.floor(Math.min(...values) - margin));
    const highs = [xs, ys].map((values) => Math.ceil(Math.max(...values) + margin));
    return [...lows, ...highs].map((value, at) => within(value, at % 2 ? this.height : this.width));
  }
}
