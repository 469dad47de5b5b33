// One version of a model: its notes, and its job's report, which outlives that job.

import { get, path, post } from "../common/api.js";
import { title, when } from "../common/format.js";
import { notesCard } from "../common/notes.js";
import { heading, link, note, state } from "../common/parts.js";
import { writeButton } from "../common/writes.js";
import { overviewTab } from "./job_overview.js";

export async function versionPage(page, name, number) {
  const address = path`/models/${name}/versions/${number}`;
  const version = (await get(path`/models/${name}`)).versions.find((each) => `${each.version}` === number);
  if (!version) return state("No such version", `${name} has no version ${number}.`, link(path`#/models/${name}`, "See its versions"));
  let lack;
  const job = await get(`${address}/job`).catch((problem) => {
    if (problem.code !== "job_not_found") throw problem;
    lack = note("", problem.message);
  });
  const overview = job && overviewTab(page, job, address);
  await overview?.update(job);
  const retrain = job && writeButton("Retrain", async () => (location.hash = path`#/jobs/${(await post(`${address}/retrain`, {})).id}`));
  const itsJob = job && (job.is_deleted ? "its job is deleted, with the pictures of its mistakes" : link(path`#/jobs/${job.id}`, "its job"));
  const facts = [link(path`#/models/${name}`, "All versions"), title(version.task), when(version.created_at), itsJob];
  return [heading(`${name}@${number}`, { facts, actions: retrain }), lack, notesCard(page, address, "#/models", version), overview?.element];
}
