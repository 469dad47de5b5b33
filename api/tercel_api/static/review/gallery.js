// The mistakes and the suspect labels of a job, as pictures to review.

import { everything, get, path, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { UNFINISHED, count, title } from "../common/format.js";
import { action, field, note, picture, select, state, toast } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeButton } from "../common/writes.js";
import { targetOf, taskOf } from "../tasks.js";
import { reviewBar } from "./bar.js";
import { Decisions } from "./decisions.js";
import { marks, viewer } from "./viewer.js";

const PAGE = 48;
const CONFIDENCES = [[0.9, "90% or more"], [0.7, "70% or more"], [0.5, "50% or more"]];

export async function mistakesTab(page, job) {
  const address = path`/jobs/${job.id}/bad-cases`;
  const isRunning = UNFINISHED.includes(job.status);
  const none = Object.keys(page.query).length
    ? state("Nothing matches", "No result passes these filters.", h("a.button", { href: path`#/jobs/${job.id}/mistakes` }, "Clear the filters"))
    : job.review || job.best
      ? state("No mistakes", "The model got every one of these samples right.")
      : state("No results yet", isRunning ? "Mistakes appear after the first validation." : "The job ended before anything was scored.");
  const { element } = await gallery(page, job, address, page.query, itemMaker(job, "badCase"), none);
  const early = !job.review && job.best && note("", "These are the worst of the best checkpoint so far. Every result is kept once training ends.");
  return { element: [job.classes && filters(page, job, address), early, element], update: reloadOnChange(page, job) };
}

export async function suspectsTab(page, job) {
  const address = path`/jobs/${job.id}/label-issues`;
  const checked = job.review?.labels_checked;
  const none = checked
    ? state("No suspect labels", `The labels of ${count(checked, "sample")} were checked, and none is probably wrong.`)
    : state("Labels are not checked", UNFINISHED.includes(job.status) ? "They are checked when training ends." : "A training job checks its labels as it ends.");
  const itemOfIssue = itemMaker(job, "suspect");
  const { element, decisions } = await gallery(page, job, address, {}, itemOfIssue, none);
  const acceptAll = async () => {
    const isOpen = (issue) => !decisions.stateOf(issue.sample).status && !decisions.partsOf(issue).length;
    const open = (await everything(address)).filter(isOpen).length;
    if (!open) return toast("Every suggestion is decided already.");
    if (!confirm(`Accept ${count(open, "suggestion")} unseen? One undo takes them back.`)) return;
    toast(`Accepted ${count((await decisions.acceptAll()).corrections.length, "suggestion")}.`);
  };
  const tools = h(
    "div.row.apart",
    h("p.soft", "The most suspect first.", canWrite() && " Open one, then decide with the keyboard."),
    h("div.row", taskOf(job.task).corrections.some((name) => name !== "annotate") && writeButton("Accept all", acceptAll), csv(address, {})),
  );
  return { element: [job.review?.label_issues > 0 && tools, element], update: reloadOnChange(page, job) };
}

/** Gives a function that adds to a row its caption, and those of its offers that the task takes. */
const itemMaker = (job, describe) => (row) => {
  const { caption, offers = [], boxOffers = [] } = targetOf(job.task)[describe](row, job);
  const isTaken = ([, decision]) => ["exclude", ...taskOf(job.task).corrections].includes(decision.action);
  return { ...row, caption, offers: offers.filter(isTaken), boxOffers: boxOffers.filter(isTaken) };
};

async function gallery(page, job, address, query, itemOf, none) {
  const [items, tiles] = [[], []];
  const decisions = await Decisions.of(page, job);
  const grid = h(`div.gallery.${targetOf(job.task).name}`);
  let cursor, loading;
  const loadPage = async () => {
    const found = await get(address, { ...query, limit: PAGE, cursor });
    for (const item of found.items.map(itemOf)) {
      const at = items.push(item) - 1;
      tiles.push(grid.appendChild(tile(item, decisions, () => view.open(at))));
    }
    more.hidden = !(cursor = found.next);
  };
  const loadMore = () => (loading ??= cursor === null ? Promise.resolve() : loadPage().finally(() => (loading = undefined)));
  const more = action("Show more", loadMore);
  const view = viewer({ job, items, decisions, loadMore, hasMore: () => !more.hidden, onClose: (at) => tiles[at].focus() });
  await loadMore();
  return { decisions, element: [items.length ? [grid, more, view.element] : none, reviewBar(page, decisions)] };
}

function tile(item, decisions, onclick) {
  const mark = h("span.slot");
  const words = h("span.words", h("span", item.caption()), h("span.soft.path", { title: item.sample }, item.sample.split("/").at(-1)), mark);
  const element = h("button.tile", { type: "button", onclick }, picture(item.image_url, ""), words);
  const update = () => {
    fill(mark, marks(decisions, item));
    element.classList.toggle("decided", mark.hasChildNodes());
  };
  decisions.addEventListener("change", update);
  update();
  return element;
}

function filters(page, job, address) {
  const filter = (label, name, options, any = "Any") => {
    const onchange = (event) => (location.hash = withQuery(path`#/jobs/${job.id}/mistakes`, { ...page.query, sample: null, [name]: event.target.value }));
    return options.length > 0 && field(label, select([["", any], ...options], page.query[name], { onchange, "data-key": name }));
  };
  const target = targetOf(job.task);
  const classes = target.filterLabels(job).map((name) => [name, name]);
  const slices = job.review?.weak_slices.map(({ name }) => [name, name]) ?? [];
  return h(
    "form.row",
    page.query.class && filter("Involving", "class", classes),
    filter("Truth", "truth", classes),
    filter("Prediction", "prediction", classes),
    filter("Error", "kind", target.errorKinds(job).map((kind) => [kind, title(kind)])),
    target.hasConfidence && filter("Confidence", "min_confidence", CONFIDENCES),
    filter("Weak slice", "slice", slices),
    job.review && filter("Show", "include", [["all", "All results"]], "Mistakes"),
    csv(address, page.query),
  );
}

const csv = (address, query) => h("a.button", { href: withQuery(address, { ...query, format: "csv" }) }, "Export CSV");

/** Reloads when the job has new results. It waits for the viewer to close, so that the open sample does not change. */
function reloadOnChange(page, opened) {
  const stateOf = (job) => `${job.best?.step} ${Boolean(job.review)} ${UNFINISHED.includes(job.status)}`;
  return (job) => {
    if (stateOf(job) === stateOf(opened) || page.signal.aborted) return;
    const dialog = document.querySelector("dialog[open]");
    if (dialog) dialog.onclose = page.reload;
    else page.reload();
  };
}
