// What the mask editor paints on: one mask of classes, or one object among several.
// Both keep their state as a list of {label, counts}, which is small enough for each step of an undo.

import { get } from "../common/api.js";
import { rgb } from "../targets/colours.js";
import { IGNORED, readMask } from "../targets/mask_overlays.js";
import { countsByValue, runsOf } from "../targets/run_lengths.js";
import { Painting, packedColour } from "./painting.js";

const [FAINT, FIRM] = [120, 160];
const GREY = [150, 150, 150];

export class ClassMask {
  constructor(painting, classes) {
    Object.assign(this, { painting, all: classes, classes: classes.slice(1) });
    painting.colours = classes.map((_, index) => index && packedColour(rgb(index - 1), FAINT));
    painting.colours[IGNORED] = packedColour(GREY, FIRM);
  }

  /** From a prediction or a sample. A model's classes may be fewer, or in another order. */
  async first(start) {
    const png = start?.mask_png ?? (start?.mask_url && (await get(start.mask_url)));
    if (!png) return [];
    const [{ values, width, height }, names] = [await readMask(png, { side: 1 }), start.mask_png ? start.classes : this.all];
    const ours = Object.assign(names.map((name) => Math.max(0, this.all.indexOf(name))), { [IGNORED]: IGNORED });
    for (let x = 0; x < width; x++) for (let y = 0; y < height; y++) this.painting.values[x * height + y] = ours[values[y * width + x]];
    return this.painted();
  }

  load(regions) {
    this.painting.values.fill(0);
    for (const { label, counts } of regions) Painting.fill(this.painting.values, counts, label === null ? IGNORED : this.all.indexOf(label));
  }

  valueOf(label) {
    return this.all.indexOf(label);
  }

  painted() {
    return [...countsByValue(this.painting.values)].toSorted((a, b) => a[0] - b[0]).map(([value, counts]) => ({ label: value === IGNORED ? null : this.all[value], counts }));
  }
}

/** Objects may overlap, so only the chosen one is in the painting's values. */
export class Objects {
  chosen = -1;

  constructor(painting, classes) {
    Object.assign(this, { painting, classes });
    painting.under = new Uint32Array(painting.values.length);
  }

  first(start) {
    return (start?.instances ?? []).filter(({ label }) => this.classes.includes(label)).map(({ label, rle }) => ({ label, counts: rle.counts }));
  }

  load(regions) {
    const { values, under } = this.painting;
    this.regions = regions;
    if (!regions[this.chosen]) this.chosen = -1;
    values.fill(0);
    under.fill(0);
    regions.forEach(({ label, counts }, at) => {
      // Shades differ, so that objects of one class that touch are told apart.
      const shade = rgb(this.classes.indexOf(label)).map((part) => part * (1 - ((at * 0.618) % 1) * 0.6));
      Painting.fill(at === this.chosen ? values : under, counts, at === this.chosen ? 1 : packedColour(shade, FAINT));
    });
    this.painting.colours = [0, packedColour([255, 255, 255], FIRM)];
  }

  valueOf() {
    return 1;
  }

  painted(label) {
    const counts = countsByValue(this.painting.values).get(1);
    const others = this.regions.filter((_, at) => at !== this.chosen);
    const own = counts ? [{ label: this.regions[this.chosen]?.label ?? label, counts }] : [];
    const place = this.chosen < 0 ? others.length : this.chosen;
    this.chosen = counts ? place : -1;
    return others.toSpliced(place, 0, ...own);
  }

  at({ x, y }) {
    const pixel = Math.floor(x) * this.painting.height + Math.floor(y);
    return this.regions.findLastIndex(({ counts }) => [...runsOf(counts)].some(([start, end]) => start <= pixel && pixel < end));
  }
}
