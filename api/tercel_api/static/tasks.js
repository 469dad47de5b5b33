// What `GET /tasks` says of each task, and the module that shows its kind of target.

import { everything } from "./common/api.js";
import boxes from "./targets/boxes.js";
import generic from "./targets/generic.js";
import heatMaps from "./targets/heat_maps.js";
import instances from "./targets/instances.js";
import masks from "./targets/masks.js";
import numbers from "./targets/numbers.js";
import tagSets from "./targets/tag_sets.js";
import tags from "./targets/tags.js";

const TARGETS = [tags, tagSets, numbers, boxes, instances, masks, heatMaps];
// A job has no task until its data is read, and a task's package may have been removed since.
const UNLISTED = { corrections: [], lower_is_better: [] };

export let tasks;
export const loadTasks = async () => (tasks ??= await everything("/tasks"));
export const taskOf = (name) => tasks.find((task) => task.name === name) ?? UNLISTED;
export const targetOf = (name) => ({ ...generic, ...TARGETS.find((target) => target.name === taskOf(name).target) });

/** A task's metrics, the main one first, unless these scores lack it. Those of an unlisted task are read from its scores. */
export function metricsOf(name, scores) {
  const found = Object.keys(scores ?? {}).filter((key) => typeof scores[key] === "number" && !["loss", "samples"].includes(key));
  const listed = taskOf(name).metrics ?? [...found, "loss"];
  return listed.toSorted((a, b) => found.includes(b) - found.includes(a));
}

export const trains = ({ kind }) => ["train", "sweep", "trial", "fold"].includes(kind);
export const publishes = ({ kind }) => ["train", "sweep"].includes(kind);

/** The split that a job's mistakes are from, with its scores and the names of its metrics. */
export function reviewedSplit(job) {
  const split = trains(job) ? "val" : (job.spec.split ?? "all");
  return { split, scores: job.metrics[split], metrics: metricsOf(job.task, job.metrics[split]) };
}

/** The metric that a training job's curve shows, the [step, value] of its best checkpoint, and each candidate's first step. */
export function curveOf(job) {
  const { scores, metrics: [metric] } = reviewedSplit(job);
  return { metric, best: job.best && scores?.[metric] != null ? [job.best.step, scores[metric]] : null, starts: job.candidates.map((each) => each.first_step) };
}
