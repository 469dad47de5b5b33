// The list of jobs, and several runs' curves over one another.

import { get, path, poll, withQuery } from "../common/api.js";
import { curves, history } from "../common/chart.js";
import { h, slot } from "../common/dom.js";
import { UNFINISHED, score, stage, title, when, words } from "../common/format.js";
import { action, badge, bar, card, heading, link, state, table } from "../common/parts.js";
import { reviewedSplit } from "../tasks.js";

const PAGE = 50;
const MOST_OVERLAID = 6;

export async function jobsPage(page) {
  const chosen = new Set();
  let limit = PAGE;
  const overlay = action("Overlay curves", () => (location.hash = withQuery("#/curves", { jobs: [...chosen].join() })));
  const allow = () => {
    overlay.disabled = chosen.size < 2 || chosen.size > MOST_OVERLAID;
    overlay.title = `Tick 2 to ${MOST_OVERLAID} training jobs`;
  };
  const tick = (job) => {
    const onchange = ({ target }) => allow(target.checked ? chosen.add(job.id) : chosen.delete(job.id));
    const attributes = { type: "checkbox", checked: chosen.has(job.id), onchange, "data-key": job.id };
    return job.kind === "train" && h("input", { ...attributes, "aria-label": `Overlay ${runName(job)}` });
  };
  const list = slot(({ items, next }) => {
    overlay.hidden = items.length < 2;
    if (!items.length) {
      const start = h("a.button.primary.for-writers", { href: "#/new" }, "Train a model");
      return state("No jobs yet", "Give Tercel a folder of labelled images. It trains a model, serves it, and shows where it is wrong.", start);
    }
    const older = next && action("Show older jobs", () => refresh((limit += PAGE)));
    return card(null, table([[h("span.unseen", "Overlay"), tick], ...COLUMNS], items), older);
  });
  const refresh = async () => void list.show(await get("/jobs", { limit }));
  allow();
  await refresh();
  poll(page, refresh, 1500);
  return [heading("Jobs", { actions: overlay }), list];
}

export async function curvesPage(page) {
  const ids = (page.query.jobs ?? "").split(",").filter(Boolean).slice(0, MOST_OVERLAID);
  const histories = ids.map(history);
  const [list, charts] = [slot((jobs) => card(null, table(COLUMNS, jobs))), slot((runs) => curves(runs))];
  const refresh = async () => {
    const jobs = await Promise.all(ids.map((id) => get(path`/jobs/${id}`)));
    const rows = await Promise.all(jobs.map((job, at) => histories[at](job)));
    list.show(jobs);
    charts.show(jobs.map((job, at) => ({ name: runName(job), metric: reviewedSplit(job).metrics[0], rows: rows[at] })));
    return jobs.some((job) => UNFINISHED.includes(job.status));
  };
  if (await refresh()) poll(page, refresh, 2000);
  return [heading("Runs overlaid"), charts, list];
}

const runName = (job) => (job.model?.version ? `${job.name}@${job.model.version}` : `${job.name} ${job.id.slice(0, 6)}`);

const COLUMNS = [
  [
    "Job",
    (job) => [
      link(path`#/jobs/${job.id}`, h("strong", job.name), job.model?.version && `@${job.model.version}`),
      h("div.soft.small", [title(job.kind), job.task].filter(Boolean).join(" · ")),
    ],
    "name",
  ],
  [
    "Status",
    (job) => {
      const { text, share } = stage(job.progress);
      return job.status === "running" ? [h("span.small", text), bar(share, text)] : badge(job.status);
    },
  ],
  [
    "Score",
    (job) => {
      const { scores, metrics: [metric] } = reviewedSplit(job);
      return scores ? [h("strong", score(scores[metric])), h("div.soft.small", words(metric))] : "–";
    },
    "number",
  ],
  ["Posted", (job) => h("span.soft.small", when(job.created_at)), "number.wide-only"],
];
