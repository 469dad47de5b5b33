// How any task is shown. The module of a known kind of target overrides some of these fields.

import { h } from "../common/dom.js";
import { percent, score, title } from "../common/format.js";
import { pair, strong, table } from "../common/parts.js";

const LONGEST_VALUE = 400;

export default {
  name: "generic", // The CSS class that sizes its pictures.
  counted: "Labels",
  mistakesTitle: "Mistakes",
  confirmLabel: "The labels are right",
  fileHint: "It is not stored",
  hasConfidence: true,
  metricsShown: Infinity,
  classColumns: (row) => Object.keys(row).filter((name) => typeof row[name] !== "object"),

  // The choices in the gallery's filters.
  filterLabels: () => [],
  errorKinds: (job) => [...new Set(job.bad_cases.map((bad) => bad.kind))],

  /** A bad case's `caption`, and as `offers` the [button text, decision] that would accept the prediction. */
  badCase: (bad) => ({
    caption: () => pair(["Truth", bad.truth], ["Predicted", bad.prediction], [title(bad.kind), `error ${score(bad.error)}`]),
  }),

  /** The same for a suspect label. */
  suspect: ({ sample, given, suggested, score: share }) => ({
    caption: () => pair(["Labelled", given], [`Suggested, ${percent(share)}`, suggested]),
    offers: [[`Relabel as ${suggested}`, { sample, action: "relabel", label: suggested }]],
  }),

  /** Puts a sample's layers into the element that has shown its picture so far. By default they are that picture, larger. */
  showLayers(element, { slices }) {
    element.querySelector("img")?.setAttribute("src", `data:image/jpeg;base64,${slices[0].image_jpeg}`);
  },

  /** A prediction as its `details`, and as `overlaysOf`, which gives what is drawn on a slice of its preview. */
  answer: ({ filename, width, height, ...fields }) => ({
    details: table([["Field", ([name]) => strong(name)], ["Value", ([, value]) => h("code", shortened(value)), "name"]], Object.entries(fields)),
  }),
};

function shortened(value) {
  const text = JSON.stringify(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}
