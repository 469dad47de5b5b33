// What a job is about, how it stands and what it scored, in the same words on every page.

import { path } from "../common/api.js";
import { h } from "../common/dom.js";
import { count, score, stage, words } from "../common/format.js";
import { badge, bar, link } from "../common/parts.js";
import { reviewedSplit, trains } from "../tasks.js";

/** The version that the job added or ran. A name's champion is not known until the job starts. */
export function modelName({ id, kind, name, model }) {
  if (model?.version) return `${model.name}@${model.version}`;
  if (trains({ kind })) return `${name} ${id.slice(0, 6)}`;
  return model?.job_id ? `${model.name} ${model.job_id.slice(0, 6)}` : (model?.name ?? name);
}

export function modelLink(job) {
  const { name, version, job_id: source } = job.model ?? {};
  if (!name) return null;
  return link(source && !version ? path`#/jobs/${source}` : path`#/models/${name}`, modelName(job));
}

export function dataName({ dataset_name: name, spec: { dataset, split = "all" } }) {
  return `${split === "all" ? "" : `the ${words(split)} split of `}${name}${dataset.revision ? `, revision ${dataset.revision}` : ""}`;
}

export const badges = (job) => [badge(job.status), job.ended_early && [" ", h("span.badge.warn", { title: job.ended_early.detail }, "Ended early")]];

export const STATUS_COLUMN = [
  "Status",
  (job) => {
    const { text, share } = stage(job.progress, job.candidates);
    return job.status === "running" ? [h("span.small", text), bar(share, text)] : badges(job);
  },
];

export const SCORE_COLUMN = [
  "Score",
  (job) => {
    const { split, scores, metrics: [metric] } = reviewedSplit(job);
    if (!scores) return "–";
    const samples = scores.samples && h("span.wide-only", ` on ${count(scores.samples, trains(job) ? `${words(split)} sample` : "sample")}`);
    const unseen = scores.unseen ? `${score(scores.unseen[metric])} on the ${count(scores.unseen.samples)} unseen` : "All were trained on";
    return [h("strong", score(scores[metric])), h("div.soft.small", words(metric), samples), scores.seen_samples > 0 && h("div.small.bad", unseen)];
  },
  "number",
];
