// A cross-validation's folds, and its scores once all have ended.

import { path } from "../common/api.js";
import { h } from "../common/dom.js";
import { score, title } from "../common/format.js";
import { badge, card, link, table } from "../common/parts.js";
import { metricsOf } from "../tasks.js";

export function foldsCard(task, scores, folds) {
  if (!folds) return null;
  const fold = ({ id, status }, number) => h("span", link(path`#/jobs/${id}`, `Fold ${number}`), " ", status !== "succeeded" && badge(status));
  const columns = [
    ["Metric", title, "name"],
    ["Mean", (name) => h("strong", score(scores[name].mean)), "number"],
    ["Standard deviation", (name) => score(scores[name].std), "number"],
    ["Folds", (name) => scores[name].folds.map(score).join(", "), "number.wide-only"],
  ];
  const metrics = scores && metricsOf(task, {}).filter((name) => name in scores);
  return card("Cross-validation", scores && table(columns, metrics), h("div.row.small", folds.map(fold)));
}
