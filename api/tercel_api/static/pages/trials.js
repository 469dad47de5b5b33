// A sweep's trials, and which settings mattered.

import { path } from "../common/api.js";
import { h } from "../common/dom.js";
import { UNFINISHED, duration, percent, score, title } from "../common/format.js";
import { badge, bar, card, link, table } from "../common/parts.js";

export function trialsCard(sweep, trials, status) {
  if (!sweep) return null;
  const leading = h("span.badge.good", UNFINISHED.includes(status) ? "Leading" : "Winner");
  const name = (trial) => [link(path`#/jobs/${trial.job_id}`, h("strong", `Trial ${trial.number}`)), " ", trial.number === sweep.leader ? leading : trial.status !== "succeeded" && badge(trial.status)];
  const setting = ([field, value]) => h("div.small", h("span.soft", field), " ", JSON.stringify(value));
  const settings = (trial) => [trial.number ? Object.entries(trial.params).map(setting) : h("span.small", "The defaults"), trial.error && h("div.small.bad", trial.error.detail)];
  const columns = [
    ["Trial", name],
    ["Settings", settings, "name"],
    [title(sweep.metric ?? "score"), (trial) => score(trial.value), "number"],
    ["Took", (trial) => (trial.seconds ? duration(trial.seconds) : "–"), "number.wide-only"],
  ];
  const about = "Trials are ranked on validation, so the winner's score there is flattered. Only the winner is tested.";
  return h("div.stack", card("Trials", table(columns, trials), h("p.soft.small", about)), importanceCard(sweep.importance));
}

function importanceCard(importance) {
  const rows = Object.entries(importance);
  const columns = [
    ["Setting", ([field]) => field, "name"],
    [h("span.unseen", "Bar"), ([field, share]) => bar(share, field)],
    ["Share", ([, share]) => percent(share), "number"],
  ];
  return rows.length > 0 && card("What mattered", table(columns, rows), h("p.soft.small", "How far each setting sets the best trials apart. With few trials, it is only a hint."));
}
