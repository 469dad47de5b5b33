// The data as one job read it, which later checks and corrections do not change.

import { get, path } from "../common/api.js";
import { h } from "../common/dom.js";
import { title, when, words } from "../common/format.js";
import { heading, link, note } from "../common/parts.js";
import { classCounts, figures, findings } from "../data/report.js";

export async function readingPage(page, id) {
  const address = path`/jobs/${id}`;
  const [job, reading] = await Promise.all([get(address), get(`${address}/reading`)]);
  const { revision, path: source } = job.spec.dataset;
  const facts = [link(`#${address}`, "The job"), title(reading.task), reading.format && words(reading.format), source, revision > 0 && `revision ${revision}`, `read ${when(job.started_at)}`];
  const today = job.dataset_id && [" The data set may have changed since: see ", link(path`#/datasets/${job.dataset_id}`, "its latest report"), "."];
  return [
    heading(`The data of ${job.name}`, { facts }),
    note("", "This is what the job read.", today),
    figures(reading),
    h("div.columns", findings(reading.findings, `${address}/findings`), classCounts(reading)),
  ];
}
