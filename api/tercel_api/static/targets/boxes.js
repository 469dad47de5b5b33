// Tasks that put boxes around objects.

import { h } from "../common/dom.js";
import { count, percent, words } from "../common/format.js";
import { strong, swatch } from "../common/parts.js";
import { cssColour } from "./colours.js";

const accept = (sample, label, box) => ({ sample, action: "accept_box", label, box });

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
      boxOffers: kinds.get("spurious")?.map((error) => [`${error.prediction} ${error.score.toFixed(2)}`, accept(sample, error.prediction, error.predicted_box)]),
    };
  },

  suspect: ({ sample, suggested, score, box }) => ({
    caption: () => ["No box on this ", strong(suggested), ` (${percent(score)})`],
    offers: [["Accept the box", accept(sample, suggested, box)]],
  }),

  answer({ boxes, width, height }, classes) {
    const frame = ({ label, xmin, ymin, xmax, ymax }) =>
      h("rect", { x: xmin, y: ymin, width: xmax - xmin, height: ymax - ymin, style: { stroke: cssColour(classes.indexOf(label)) } });
    const counts = classes.map((name) => boxes.filter((box) => box.label === name).length);
    const legend = classes.map((name, at) => counts[at] > 0 && swatch(cssColour(at), `${count(counts[at])} ${name}`));
    return {
      overlay: h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, boxes.map(frame)),
      details: h("div.row.legend", boxes.length ? legend : "Nothing was found."),
    };
  },
};
