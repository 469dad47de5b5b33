// Tasks that give an image any number of tags.

import { h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { bar, pair, strong } from "../common/parts.js";

const MOST_SHOWN = 12;

const change = (sample, isAdded, label) => [`${isAdded ? "Add" : "Remove"} ${label}`, { sample, action: isAdded ? "add_tag" : "remove_tag", label }];

export default {
  name: "tag_sets",
  counted: "Images",
  mistakesTitle: "With a wrong tag",
  metricsShown: 2,
  classColumns: () => ["f1", "ap", "precision", "recall", "threshold", "support"],
  filterLabels: (job) => job.classes,
  errorKinds: () => ["missed", "spurious"],

  badCase({ sample, truth, prediction, errors = [] }) {
    const [worst] = errors ?? [];
    const words = worst && `${worst.truth ? `Missed ${worst.truth}` : `Extra ${worst.prediction}`} (${percent(worst.score)}). Predicted`;
    return {
      caption: () => pair(["Labelled", truth], [words ?? "Predicted", prediction]),
      offers: worst ? [change(sample, !worst.truth, worst.truth ?? worst.prediction)] : [],
    };
  },

  suspect({ sample, kind, given, suggested, score }) {
    const [isMissing, tag] = kind === "missing_tag" ? [true, suggested] : [false, given];
    return {
      caption: () => [isMissing ? "Seems to lack the tag " : "Seems wrongly tagged ", strong(tag), ` (${percent(score)})`],
      offers: [change(sample, isMissing, tag)],
    };
  },

  answer({ labels, scores }) {
    const given = new Set(labels.map(({ label }) => label));
    const ranked = Object.entries(scores).sort(([a, x], [b, y]) => given.has(b) - given.has(a) || y - x);
    const row = ([label, score]) => h("div.stack.tight", h("div.row.apart", given.has(label) ? strong(`✓ ${label}`) : h("span.soft", label), h("span.soft", percent(score))), bar(score, label));
    return { details: [!given.size && h("p", "No tag."), ranked.slice(0, Math.max(MOST_SHOWN, given.size)).map(row)] };
  },
};
