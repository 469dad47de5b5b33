// Tasks that give a whole image a class.

import { h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { bar, note, pair } from "../common/parts.js";

export default {
  name: "tags",
  counted: "Images",
  confirmLabel: "The label is right",
  metricsShown: 2,
  classColumns: () => ["precision", "recall", "f1", "support"],
  filterLabels: (job) => job.classes,
  errorKinds: () => [],

  badCase: ({ sample, kind, truth, prediction, confidence }) => ({
    caption: () => pair(["Labelled", truth], [`Predicted, ${percent(confidence)}`, prediction]),
    offers: kind === "correct" ? [] : [[`Relabel as ${prediction}`, { sample, action: "relabel", label: prediction }]],
  }),

  answer: ({ top, abstain, unfamiliar }) => ({
    details: [
      unfamiliar && note("warn", "This image is unlike the training data, so the answer may mean nothing."),
      abstain && note("warn", "The model is too unsure to answer within its tolerated error rate."),
      top.map(({ label, score }, at) => h("div.stack.tight", h("div.row.apart", h(at ? "span" : "strong", label), h("span.soft", percent(score))), bar(score, label))),
    ],
  }),
};
