// The networks that a job has tried, with how accurate and how quick each is.

import { h } from "../common/dom.js";
import { UNFINISHED, duration, latency, score, title, words } from "../common/format.js";
import { card, table } from "../common/parts.js";

export function candidatesCard(candidates, metric, limit, status) {
  if (!candidates.length) return null;
  const network = (each) => [each.backbones.join(" + "), h("div.soft.small", title(each.architecture), each.image_size && `, ${each.image_size} pixels`)];
  const outcome = (each) => {
    if (each.chosen) return h("span.badge.good", UNFINISHED.includes(status) ? "Leading" : "Chosen");
    return each.is_too_slow && h("span.badge.warn", "Too slow");
  };
  const name = (each) => [
    h("strong", `${candidates.indexOf(each) + 1}. ${title(each.name)}`),
    " ",
    outcome(each),
    h("div.soft.small.narrow-only", each.backbones.join(" + ")),
  ];
  const columns = [
    ["Candidate", name, "name"],
    ["Network", network, "name.wide-only"],
    [[h("span.wide-only", `Validation ${words(metric)}`), h("span.narrow-only", title(metric))], (each) => score(each.val?.[metric]), "number"],
    ["Latency", (each) => latency(each.latency_ms), "number"],
    ["Took", (each) => (each.seconds ? duration(each.seconds) : "–"), "number.wide-only"],
  ];
  const about = ["Latency is for one image, on the worker's CPU.", limit && ` The limit is ${limit} ms.`];
  return card(candidates.length > 1 ? "Candidates" : "Network", table(columns, candidates), h("p.soft.small", about));
}
