// A job's scores, curves, confusions, weak slices and warnings.

import { everything, path, withQuery } from "../common/api.js";
import { curves, history } from "../common/chart.js";
import { h, slot } from "../common/dom.js";
import { UNFINISHED, count, percent, score, title, words } from "../common/format.js";
import { card, figure, link, note, table } from "../common/parts.js";
import { curveOf, metricsOf, reviewedSplit, targetOf, taskOf, trains } from "../tasks.js";
import { candidatesCard } from "./candidates.js";
import { classValues } from "./class_values.js";
import { confusion } from "./confusion.js";
import { foldsCard } from "./folds.js";
import { trialsCard } from "./trials.js";

const MOST_CLASSES = 200;
const COUNTS = ["support", "cases", "misses"];

export function overviewTab(page, opened, address) {
  const rowsOf = history(opened.id, address);
  const mistakes = (query) => withQuery(path`#/jobs/${opened.id}/mistakes`, query);
  const parts = {
    promotion: slot(promotion),
    figures: slot(figures),
    slices: slot((slices) => weakSlices(slices, mistakes)),
    trials: slot(trialsCard),
    folds: slot(foldsCard),
    candidates: slot(candidatesCard),
    curves: slot((run) => run && curves([run])),
    classes: slot((task, scores) => scores && h("div.columns", errorsOf(scores, mistakes), byClass(task, scores, mistakes))),
    values: slot(classValues),
    output: slot(output),
    notes: slot(notes),
    spec: slot((spec) => h("details.card", h("summary", "Spec"), h("pre", JSON.stringify(spec, null, 2)))),
  };
  const update = async (job) => {
    const { id, task, kind, spec, review, best, metrics, candidates } = job;
    const rows = trains(job) ? await rowsOf(job) : [];
    const reviewed = reviewedSplit(job);
    parts.promotion.show(job.model);
    parts.figures.show({ id, task, kind, spec, review, best, chosen: candidates.length > 1 && candidates.findIndex((each) => each.chosen) + 1, metrics: trains(job) ? { val: metrics.val, test: metrics.test } : metrics });
    parts.slices.show(review?.weak_slices ?? []);
    parts.trials.show(job.sweep, job.sweep && (await everything(path`/jobs/${id}/trials`)), job.status);
    parts.folds.show(task, job.cross_validation, spec.folds && (job.is_deleted ? [] : await everything("/jobs", { parent: id })).reverse().map(({ id, status }) => ({ id, status })));
    parts.candidates.show(candidates, reviewed.metrics[0], spec.max_latency_ms, job.status);
    parts.curves.show(trains(job) && (rows.length > 0 || (UNFINISHED.includes(job.status) && !job.sweep)) && { ...curveOf(job), rows });
    parts.classes.show(task, reviewed.scores);
    parts.values.show(job.class_values);
    parts.output.show(job.output);
    parts.notes.show(job.warnings, job.verification);
    parts.spec.show(spec);
  };
  return { element: Object.values(parts), update };
}

function promotion(model) {
  if (!model?.promotion) return null;
  const { promoted, detail } = model.promotion;
  const outcome = h("strong", `Version ${model.version} ${promoted ? "became the champion" : "was not promoted"}. `);
  const compare = model.version > 1 && link(path`#/models/${model.name}?b=${model.version}`, "Compare the versions");
  return note(promoted ? "good" : "warn", outcome, detail, " ", compare);
}

function figures(job) {
  const { split, scores, metrics } = reviewedSplit(job);
  if (!scores) return null;
  const target = targetOf(job.task);
  const [metric, ...others] = metrics.slice(0, target.metricsShown).filter((name, at) => !at || scores[name] != null);
  const test = trains(job) && job.metrics.test;
  const [tested] = metricsOf(job.task, test);
  const epoch = job.chosen ? `; by candidate ${job.chosen}` : job.best && (job.best.epoch ? `; best at epoch ${job.best.epoch}` : "; best before fine-tuning");
  const tab = (name) => path`#/jobs/${job.id}/${name}`;
  return h(
    "div.figures",
    figure(split === "all" ? title(metric) : `${title(split)} ${words(metric)}`, score(scores[metric]), [`On ${count(scores.samples, "sample")}`, epoch, interval(scores, metric)]),
    scores.seen_samples > 0 && figure(`${title(metric)} on unseen samples`, score(scores.unseen?.[metric]), `Without the ${count(scores.seen_samples)} that it was trained on`),
    test && figure(`Test ${words(tested)}`, score(test[tested]), [`On ${count(test.samples, "sample")}`, interval(test, tested)]),
    test?.recall != null && figure("Faults found in test", percent(test.recall), test.false_alarm_rate != null && `With ${percent(test.false_alarm_rate)} false alarms`),
    others.map((name) => figure(title(name), score(scores[name]), split === "all" ? "" : `On the ${words(split)} split`)),
    job.review && figure(target.mistakesTitle, count(job.review.mistakes), `Of ${count(job.review.samples, "sample")}`, tab("mistakes")),
    job.review?.labels_checked > 0 && figure("Suspect labels", count(job.review.label_issues), `In ${count(job.review.labels_checked, "sample")}`, tab("labels")),
  );
}

function interval({ intervals, groups, samples }, metric) {
  const [low, high] = intervals?.[metric] ?? [];
  return low != null && `${groups < samples ? ` in ${count(groups, "group")}` : ""}; 95% interval ${score(low)} to ${score(high)}`;
}

function weakSlices(slices, mistakes) {
  const line = (slice) => note("warn", slice.detail, " ", link(mistakes({ slice: slice.name }), "See their mistakes"));
  return slices.length > 0 && card("Where it is weak", slices.map(line));
}

function errorsOf(scores, mistakes) {
  if (scores.confusion) return confusion(scores.confusion, mistakes);
  const columns = [
    ["Kind", ([kind, number]) => (number ? link(mistakes({ kind }), title(kind)) : title(kind))],
    ["Count", ([, number]) => count(number), "number"],
  ];
  return scores.errors && card("Errors", table(columns, Object.entries(scores.errors)));
}

function byClass(task, scores, mistakes) {
  const rows = Object.entries(scores.per_class ?? {});
  if (!rows.length) return null;
  const metrics = targetOf(task).classColumns(rows[0][1]);
  const sign = taskOf(task).lower_is_better.includes(metrics[0]) ? -1 : 1;
  const quality = ([, row]) => sign * (row[metrics[0]] ?? 0);
  const shown = rows.length > MOST_CLASSES ? rows.sort((a, b) => quality(a) - quality(b)).slice(0, MOST_CLASSES) : rows;
  const columns = metrics.map((name, at) => [
    title(name),
    ([, row]) => (COUNTS.includes(name) ? count(row[name]) : score(row[name])),
    at > 1 && !COUNTS.includes(name) ? "number.wide-only" : "number",
  ]);
  const names = ["Class", ([name]) => link(mistakes({ class: name }), name), "name"];
  return card(shown === rows ? "By class" : "The weakest classes", table([names, ...columns], shown));
}

function output(batch) {
  const file = (url) => h("a.button", { href: url, download: true }, `Download ${decodeURIComponent(url.split("/").at(-1))}`);
  return batch && card("Predictions", h("div.row", batch.files.map(file)));
}

function notes(warnings, verification) {
  const check = ({ passed, detail }) => h("p.small", h(`strong.${passed ? "good" : "bad"}`, passed ? "Passed " : "Failed "), detail);
  return [
    warnings.length > 0 && card("Warnings", warnings.map((warning) => note(warning.severity === "info" ? "" : "warn", warning.detail))),
    verification && h("details.card", { open: !verification.passed }, h("summary", `Closing checks ${verification.passed ? "passed" : "failed"}`), verification.checks.map(check)),
  ];
}
