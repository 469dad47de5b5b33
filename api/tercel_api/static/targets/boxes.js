// Tasks that put boxes around objects.

import { h } from "../common/dom.js";
import { count, percent, words } from "../common/format.js";
import { strong, swatch } from "../common/parts.js";
import { css, rgb } from "./colours.js";

const share = (part, whole) => `${(100 * part) / whole}%`;
const accept = (sample, label, box, rle) => ({ sample, action: "accept_box", label, box, ...(rle && { rle }) });

export default {
  name: "boxes",
  counted: "Boxes",
  mistakesTitle: "With any error",
  metricsShown: 2,
  classColumns: () => ["ap", "ap50", "precision", "recall", "support"],
  filterLabels: (job) => [...job.classes, "background"],
  errorKinds: () => ["missed", "spurious", "wrong_class", "poorly_placed", "duplicate"],

  badCase({ sample, errors }) {
    const kinds = Map.groupBy(errors ?? [], (error) => error.kind);
    return {
      caption: () => (kinds.size ? [...kinds].map(([kind, { length }], at) => [at > 0 && ", ", strong(`${length}`), ` ${words(kind)}`]) : "No error"),
      boxOffers: kinds.get("spurious")?.map((error) => [`${error.prediction} ${error.score.toFixed(2)}`, accept(sample, error.prediction, error.predicted_box, error.rle)]),
    };
  },

  suspect: ({ sample, suggested, score, box, rle }) => ({
    caption: () => [rle ? "No mask on this " : "No box on this ", strong(suggested), ` (${percent(score)})`],
    offers: [[rle ? "Accept the object" : "Accept the box", accept(sample, suggested, box, rle)]],
  }),

  answer({ boxes, width, height }, classes) {
    const colourOf = (label) => css(rgb(classes.indexOf(label)));
    const frame = ({ label, score, xmin, ymin, xmax, ymax }) => {
      const style = { left: share(xmin, width), top: share(ymin, height), width: share(xmax - xmin, width), height: share(ymax - ymin, height), "--colour": colourOf(label) };
      // Near the right edge, a label that began at the left corner would be cut off.
      return h(`div.box.${xmin > 0.75 * width ? "right" : ""}`, { style }, h("span", `${label} ${percent(score)}`));
    };
    const entry = ([label, found]) => {
      const [best, worst] = [found[0], found.at(-1)].map(({ score }) => percent(score));
      return swatch(colourOf(label), `${count(found.length)} ${label} (${best === worst ? best : `${worst} to ${best}`})`);
    };
    const ranked = boxes.toSorted((a, b) => b.score - a.score);
    return {
      overlaysOf: () => [h("div.overlay", ranked.toReversed().map(frame))],
      details: h("div.row.legend", boxes.length ? [...Map.groupBy(ranked, (box) => box.label)].map(entry) : "Nothing was found."),
    };
  },
};
