// Data sets: their list, and each one's report, samples, corrections and the form that starts a job.

import { call, everything, get, path, poll, post, withQuery } from "../common/api.js";
import { h } from "../common/dom.js";
import { followed } from "../common/follow.js";
import { count, stage, title, when, words } from "../common/format.js";
import { isSearching, notesCard, searchForm, searched, tagLinks } from "../common/notes.js";
import { badge, bar, card, field, heading, link, note, state, table } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeButton, writeForm } from "../common/writes.js";
import { browser, fewSamples } from "../data/browser.js";
import { additions, labelling } from "../data/growing.js";
import { classCounts, figures, findings, total } from "../data/report.js";
import { settings } from "../data/settings.js";
import { correctedElsewhere, correctionLog } from "../review/log.js";
import { taskOf } from "../tasks.js";
import { evaluationsOnDataset } from "./evaluations.js";

const MOST_NAMED = 10;

export async function datasetsPage(page) {
  const items = await followed(page, () => everything("/datasets", searched(page)), (sets) => sets.map(steady));
  const columns = [
    ["Data set", (set) => [link(path`#/datasets/${set.id}`, h("strong", set.name)), tagLinks("#/datasets", set.tags), h("div.soft.small", set.task ? title(set.task) : "")], "name"],
    ["Status", (set) => badge(set.status)],
    ["Samples", (set) => (set.splits ? count(total(set.splits)) : "–"), "number"],
    ["Findings", (set) => count(set.findings.length), "number.wide-only"],
    ["Added", (set) => h("span.soft.small", when(set.created_at)), "number.wide-only"],
  ];
  const add = h("a.button.primary.for-writers", { href: "#/new" }, "Add a data set");
  const none = isSearching(page) ? state("No data set matches", "Try fewer words.") : state("No data sets yet", "Uploads and checked folders appear here, with their corrections.", add);
  return [heading("Data sets", { actions: searchForm(page, "#/datasets") }), items.length ? card(null, table(columns, items)) : none];
}

export async function datasetPage(page, id, tab) {
  const address = path`/datasets/${id}`;
  const set = await followed(page, () => get(address), steady);
  const source = set.source.path ?? set.source.hub?.name ?? (set.source.clearml ? "ClearML" : set.format !== "captured" && "Uploaded");
  const facts = [set.task && title(set.task), set.format && words(set.format), source, set.checked_at && `checked ${when(set.checked_at)}`];
  const again = set.status !== "checking" && writeButton("Check again", () => post(`${address}/check`).then(page.reload));
  const top = heading(set.name, { mark: badge(set.status), facts, actions: [again, writeButton("Delete", () => remove(set))] });
  if (set.status === "checking") return [top, checking(page, address, set)];
  const tabs = h("nav.tabs", [["Report", ""], ["Samples", "/samples"]].map(([name, end]) => h("a", { href: `#${address}${end}`, "aria-current": !tab === !end && "page" }, name)));
  if (tab && set.status === "ready") return [top, tabs, await browser(page, set)];

  const { element: howItIsRead, worded = (detail) => detail } = canWrite() ? await settings(page, set, set.status === "failed") : {};
  const evaluations = await evaluationsOnDataset(page, set);
  if (set.status === "failed") return [top, note("bad", worded(set.error?.detail ?? "The check was cancelled.")), howItIsRead, h("p.for-writers", link("#/new", "Give other data")), evaluations];
  const [corrections, elsewhere, added] = await Promise.all([correctionLog(page, set), correctedElsewhere(set), additions(page, set)]);
  const samples = (query) => withQuery(`#${address}/samples`, query);
  const samplesOf = async (finding) => (await get(`${address}/samples`, { finding, limit: 1 })).items.length > 0 && samples({ finding });
  return [
    top,
    tabs,
    elsewhere,
    figures(set),
    labelling(page, set),
    fewSamples(page, set),
    h(
      "div.columns",
      findings([...set.findings, ...set.warnings], `${address}/findings`, { worded, samplesOf }),
      classCounts(set, (label) => samples({ label })),
    ),
    howItIsRead,
    canWrite() && startForm(set),
    added,
    evaluations,
    corrections,
    exports(set),
    notesCard(page, address, "#/datasets", set),
  ];
}

async function remove(set) {
  const stranded = (await everything("/jobs", { dataset: set.id })).filter((job) => job.spec.dataset.id === set.id);
  const named = stranded.slice(0, MOST_NAMED).map((job) => `${job.name} (${words(job.kind)}, ${when(job.created_at)})`);
  const others = stranded.length > MOST_NAMED ? [`and ${count(stranded.length - MOST_NAMED)} more`] : [];
  const jobs = stranded.length ? ["", "These jobs could then not be resumed, corrected or retrained:", ...named, ...others] : [];
  if (!confirm(["Delete this data set's upload and corrections? Models and your own folders stay.", ...jobs].join("\n"))) return;
  await call("DELETE", path`/datasets/${set.id}`);
  location.hash = "#/datasets";
}

function exports(set) {
  const formats = taskOf(set.task).exports ?? [];
  const download = (format) => h("a.button", { href: withQuery(path`/datasets/${set.id}/export`, { format, revision: set.revision }), target: "_blank" }, `As ${words(format)}`);
  const what = `A zip of the samples with their splits${set.revision ? ` and the corrections of revision ${set.revision}` : ""}. The download starts once it is written.`;
  return formats.length > 0 && card("Export", h("p.soft", what), h("div.row", formats.map(download)));
}

function checking(page, address, set) {
  const [text, progress] = [h("p.soft"), bar(0, "Check")];
  const show = (progressed) => {
    text.textContent = progressed.phase === "queued" ? "Waiting for a worker" : stage(progressed).text;
    progress.value = stage(progressed).share ?? 0;
  };
  show(set.progress);
  poll(page, async () => {
    const now = await get(address);
    show(now.progress);
    if (now.status !== "checking" && !page.signal.aborted) page.reload();
  }, 400);
  return card("Reading every file", text, progress);
}

function startForm(set, models) {
  const name = h("input", { value: set.name, required: true });
  const minutes = h("input", { type: "number", min: 0.05, step: "any", placeholder: "As needed" });
  const limit = h("input", { type: "number", min: 0.01, step: "any", placeholder: "None", title: "The served model's longest time for one image" });
  const more = h("input", { placeholder: '{"train": {"epochs": 10}}', spellcheck: "false" });
  const start = async (spec) => {
    location.hash = path`#/jobs/${(await post("/jobs", { ...spec, dataset: { ...spec.dataset, id: set.id } })).id}`;
  };
  const train = () => {
    const extra = parsed(more.value || "{}");
    return start({ name: name.value.trim(), max_latency_ms: limit.valueAsNumber || undefined, ...extra, train: { max_minutes: minutes.valueAsNumber || null, ...extra.train } });
  };
  const fields = [field("Model name", name), field("Minutes", minutes), field("Latency limit, in ms", limit), field("More of the spec, as JSON", more)];
  return card("Start a job", writeForm(fields, "Start training", train, "primary"));
}

function parsed(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch (error) {
    throw new Error(`The spec is not JSON: ${error.message}`);
  }
}

const steady = ({ progress, ...set }) => set;
