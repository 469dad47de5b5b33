// The list of jobs.

import { get, path, poll, withQuery } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { title, when } from "../common/format.js";
import { isSearching, searchForm, searched, tagLinks } from "../common/notes.js";
import { action, card, heading, link, state, table } from "../common/parts.js";
import { trains } from "../tasks.js";
import { SCORE_COLUMN, STATUS_COLUMN, dataName, modelName } from "./job_words.js";

const PAGE = 50;
export const MOST_OVERLAID = 6;

// Kept while other pages are shown, so that an overlay can be changed by going back.
const chosen = new Set();

export async function jobsPage(page) {
  let limit = PAGE;
  const overlay = action("Overlay curves", () => (location.hash = withQuery("#/curves", { jobs: [...chosen].join() })));
  const allow = () => {
    overlay.disabled = chosen.size < 2 || chosen.size > MOST_OVERLAID;
    overlay.title = `Tick 2 to ${MOST_OVERLAID} training jobs`;
  };
  const tick = (job) => {
    const onchange = ({ target }) => allow(target.checked ? chosen.add(job.id) : chosen.delete(job.id));
    const attributes = { type: "checkbox", checked: chosen.has(job.id), onchange, "data-key": job.id };
    return trains(job) && h("input", { ...attributes, "aria-label": `Overlay ${modelName(job)}` });
  };
  const list = slot(({ items, next }) => {
    for (const id of chosen) if (!items.some((job) => job.id === id)) chosen.delete(id);
    allow();
    overlay.hidden = items.filter(trains).length < 2;
    if (!items.length && isSearching(page)) return state("No job matches", "Try fewer words.");
    if (!items.length) {
      const start = h("a.button.primary.for-writers", { href: "#/new" }, "Train a model");
      return state("No jobs yet", "Give Tercel a folder of labelled images. It trains a model, serves it, and shows where it is wrong.", start);
    }
    const older = next && action("Show older jobs", () => refresh((limit += PAGE)));
    return card(null, table([[h("span.unseen", "Overlay"), tick], ...COLUMNS], items), older);
  });
  const refresh = async () => void list.show(await get("/jobs", { limit, ...searched(page) }));
  await refresh();
  poll(page, refresh, 1500);
  return [heading("Jobs", { actions: [searchForm(page, "#/"), overlay] }), list];
}

export const COLUMNS = [
  [
    "Job",
    (job) => [
      link(path`#/jobs/${job.id}`, h("strong", modelName(job))),
      tagLinks("#/", job.tags),
      h("div.soft.small", `${title(job.kind)} on ${dataName(job)}`, job.task && ` · ${job.task}`),
    ],
    "name",
  ],
  STATUS_COLUMN,
  SCORE_COLUMN,
  ["Posted", (job) => h("span.soft.small", when(job.created_at)), "number.wide-only"],
];
