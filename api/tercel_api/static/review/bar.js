// What a job's pages say of its data set's corrections as a whole.

import { get, path, post } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { count } from "../common/format.js";
import { link, toast } from "../common/parts.js";
import { writeButton } from "../common/writes.js";
import { publishes } from "../tasks.js";

const start = async (address, body) => (location.hash = path`#/jobs/${(await post(address, body)).id}`);

/** Counts the corrections, and offers to undo and to retrain. */
export function reviewBar(page, decisions) {
  const { job } = decisions;
  const own = job.spec.dataset.revision ?? 0;
  const undo = async () => toast((await decisions.undo()).words);
  const bar = slot((datasetId, revision, number, lastAction) => {
    if (!number && !(own && datasetId)) return null;
    const use = revision === own ? " This job used them." : own ? " They have changed since this job." : " This job did not use them.";
    const words = h("span", link(path`#/datasets/${datasetId}`, count(number, "correction")), h("span.soft.wide-only", ".", use, " Your files are unchanged."));
    const actions = [
      lastAction && writeButton("Undo last action", undo, "quiet", { "aria-keyshortcuts": "u" }),
      h("a.button.wide-only", { href: path`/datasets/${datasetId}/decisions?format=csv` }, "Export corrections"),
      publishes(job) && revision !== own && writeButton("Retrain and compare", () => start(path`/jobs/${job.id}/retrain`, { revision }), "primary"),
    ];
    return h("div.card.row.apart.review-bar", words, h("div.row", actions));
  });
  const onkeydown = (event) => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.closest("dialog, input, select"));
    if (isPlain && event.key.toLowerCase() === "u") bar.querySelector("[aria-keyshortcuts=u]")?.click();
  };
  addEventListener("keydown", onkeydown, { signal: page.signal });
  const show = () => bar.show(decisions.datasetId, decisions.revision, decisions.count, decisions.lastAction);
  decisions.addEventListener("change", show);
  return show();
}

/** For a job that read the files alone although they have corrections: the same job on those. */
export function correctionsOffer(job) {
  if (!job.warnings.some(({ code }) => code === "corrections_ignored")) return null;
  const offer = h("div.slot");
  const draw = ({ dataset_id: own, corrected_elsewhere: other, items }) => {
    const id = other ?? (!job.spec.dataset.id && items.length > 0 && own);
    if (!id) return;
    const { path: folder, hub, clearml, revision, ...options } = job.request.dataset;
    const run = () => start("/jobs", { ...job.request, name: job.name, dataset: { ...options, id } });
    const words = h("span", "This job reads the files without ", link(path`#/datasets/${id}`, "the corrections that were made to them"), ".");
    offer.append(h("div.note.warn.row.apart", words, writeButton("Run it with the corrections", run)));
  };
  get(path`/jobs/${job.id}/decisions`, { limit: 1 }).then(draw, (error) => toast(error.message));
  return offer;
}
