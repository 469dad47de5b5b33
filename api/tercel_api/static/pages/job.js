// One job: its state and controls, above one of its tabs.

import { call, get, path, poll, post } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { UNFINISHED, count, duration, stage, title, when } from "../common/format.js";
import { notesCard } from "../common/notes.js";
import { bar, card, heading, link, note } from "../common/parts.js";
import { writeButton } from "../common/writes.js";
import { correctionsOffer } from "../review/bar.js";
import { mistakesTab, suspectsTab } from "../review/gallery.js";
import { trains } from "../tasks.js";
import { overviewTab } from "./job_overview.js";
import { badges, dataName, modelLink } from "./job_words.js";

const TABS = {
  overview: ["Overview", overviewTab],
  mistakes: ["Mistakes", mistakesTab],
  labels: ["Suspects", suspectsTab],
  log: ["Log", logTab],
};
const WHY_IT_WAITS = ["no_worker", "no_capable_worker"];
const SHOWN_OF_LOG = 200_000;

export async function jobPage(page, id, tab) {
  const address = path`/jobs/${id}`;
  const opened = await get(address);
  tab = Object.hasOwn(TABS, tab) ? tab : "overview";
  const content = await TABS[tab][1](page, opened);
  const top = slot((job) => header(page, job));
  const notes = slot((noted) => tab === "overview" && notesCard(page, address, "#/", noted));
  const [progress, tabs] = [slot(progressOf), slot((kind, review) => tabBar(address, tab, kind, review))];
  const show = async (job) => {
    const { progress: progressed, metrics, best, candidates, bad_cases: cases, ...steady } = job;
    top.show(steady);
    notes.show({ notes: job.notes, tags: job.tags });
    progress.show(job.status, progressed, candidates, job.warnings.find(({ code }) => WHY_IT_WAITS.includes(code)));
    tabs.show(job.kind, job.review);
    await content.update?.(job);
  };
  await show(opened);
  keepShowing(page, opened, () => get(address), show);
  return [top, progress, tabs, content.element, notes];
}

/** A job that has ended may still be resumed or deleted elsewhere, so it is read on, but less often. */
function keepShowing(page, job, read, show) {
  const isUnfinished = UNFINISHED.includes(job.status);
  const refresh = async () => {
    const now = await read();
    if (isUnfinished || JSON.stringify(now) !== JSON.stringify(job)) await show((job = now));
    if (UNFINISHED.includes(job.status) === isUnfinished) return true;
    keepShowing(page, job, read, show);
    return false;
  };
  poll(page, refresh, isUnfinished ? 1000 : 3000);
}

function header(page, job) {
  const address = path`/jobs/${job.id}`;
  const control = (label, verb, classes) => writeButton(label, () => post(`${address}/${verb}`).finally(page.reload), classes);
  const remove = writeButton("Delete", async () => {
    if (!confirm("Delete this job with its log and pictures? A model version that it added stays.")) return;
    await call("DELETE", address);
    location.hash = "#/";
  });
  // A resume would only score the same model again.
  const isFinal = job.ended_early?.code !== "stopped" && job.verification?.checks.some((check) => check.name === "meets_require" && !check.passed);
  const actions = [
    job.status === "running" && trains(job) && !(job.spec.folds && !job.cross_validation) && !job.stop_requested && control("Stop and keep", "stop"),
    ["queued", "running"].includes(job.status) && control("Cancel", "cancel"),
    ["failed", "cancelled"].includes(job.status) && !job.parent_id && control("Resume", "resume", isFinal ? "" : "primary"),
    job.model?.version && h("a.button.for-writers", { href: path`#/models/${job.model.name}?try=${job.model.version}` }, "Try the model"),
    !UNFINISHED.includes(job.status) && !job.parent_id && remove,
  ];
  const report = job.splits ? `#${address}/data` : job.dataset_id && path`#/datasets/${job.dataset_id}`;
  const data = report ? link(report, dataName(job)) : dataName(job);
  const facts = [
    [title(job.kind), job.model && [" of ", modelLink(job)], " on ", data],
    job.parent_id && link(path`#/jobs/${job.parent_id}`, `part of job ${job.parent_id.slice(0, 6)}`),
    job.spec.dataset.path,
    job.task && title(job.task),
    when(job.created_at),
    job.finished_at && job.started_at && job.attempt <= 1 && `took ${duration((new Date(job.finished_at) - new Date(job.started_at)) / 1000)}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
  ];
  const ending = job.ended_early?.detail ?? (job.stop_requested && job.status === "running" && "Training is stopping. The best model so far will be checked and kept.");
  return [heading(job.name, { mark: badges(job), facts, actions }), job.error && note("bad", job.error.detail), ending && note("", ending), correctionsOffer(job)];
}

function progressOf(status, progress, candidates, warning) {
  if (!UNFINISHED.includes(status)) return null;
  const { text, share } = stage(progress, candidates);
  const speed = progress.phase === "training" && progress.images_per_second;
  const line = h("div.row.apart", h("strong", status === "queued" ? "Waiting for a worker" : text), h("span.soft.small", speed ? `${Math.round(speed)} samples a second` : warning?.detail));
  return h("section.card.stack.tight", line, bar(share, text));
}

function tabBar(address, current, kind, review) {
  const counts = { mistakes: review?.mistakes, labels: review?.labels_checked ? review.label_issues : null };
  const names = ["predict", "shard", "trial", "fold"].includes(kind) ? ["overview", "log"] : Object.keys(TABS);
  const tab = (name) =>
    h("a", { href: `#${address}/${name}`, "aria-current": name === current && "page" }, TABS[name][0], counts[name] != null && [" ", h("span.badge", count(counts[name]))]);
  return h("nav.tabs", { "aria-label": "Parts of the job" }, names.map(tab));
}

function logTab(page, job) {
  const address = path`/jobs/${job.id}/logs`;
  const text = h("pre", { tabindex: 0, "aria-label": "Log" });
  const update = async () => {
    const log = (await get(address)).slice(-SHOWN_OF_LOG) || "Nothing is logged until a worker takes the job.";
    if (log === text.textContent) return;
    const follows = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    text.textContent = log;
    if (follows) requestAnimationFrame(() => (text.scrollTop = text.scrollHeight));
  };
  return { element: card(null, text, h("p.small", link(address, "Open the whole log"))), update };
}
