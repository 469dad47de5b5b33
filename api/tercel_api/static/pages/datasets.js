// Data sets: their list, and each one's report, corrections and the form that starts a job.

import { call, everything, get, path, poll, post } from "../common/api.js";
import { h } from "../common/dom.js";
import { followed } from "../common/follow.js";
import { count, stage, title, when, words } from "../common/format.js";
import { badge, bar, card, field, figure, heading, link, note, select, state, table } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeButton, writeForm } from "../common/writes.js";
import { decisionWords } from "../review/decisions.js";
import { targetOf, tasks } from "../tasks.js";
import { evaluationsOnDataset } from "./evaluations.js";

const MOST_ROWS = 200;

export async function datasetsPage(page) {
  const items = await followed(page, () => everything("/datasets"), (sets) => sets.map(steady));
  const columns = [
    ["Data set", (set) => [link(path`#/datasets/${set.id}`, h("strong", set.name)), h("div.soft.small", set.task ? title(set.task) : "")], "name"],
    ["Status", (set) => badge(set.status)],
    ["Samples", (set) => (set.splits ? count(total(set.splits)) : "–"), "number"],
    ["Findings", (set) => count(set.findings.length), "number.wide-only"],
    ["Added", (set) => h("span.soft.small", when(set.created_at)), "number.wide-only"],
  ];
  const add = h("a.button.primary.for-writers", { href: "#/new" }, "Add a data set");
  const none = state("No data sets yet", "Uploads and checked folders appear here, with their corrections.", add);
  return [heading("Data sets"), items.length ? card(null, table(columns, items)) : none];
}

export async function datasetPage(page, id) {
  const address = path`/datasets/${id}`;
  const set = await followed(page, () => get(address), steady);
  const remove = writeButton("Delete", async () => {
    if (!confirm("Delete this data set's upload and corrections? Models and your own folders stay.")) return;
    await call("DELETE", address);
    location.hash = "#/datasets";
  });
  const source = set.source.path ?? set.source.hub?.name ?? (set.source.clearml ? "ClearML" : "Uploaded");
  const facts = [set.task && title(set.task), set.format && words(set.format), source];
  const top = heading(set.name, { mark: badge(set.status), facts, actions: remove });
  if (set.status === "checking") return [top, checking(page, address, set)];
  if (set.status === "failed") return [top, note("bad", set.error?.detail ?? "The check was cancelled."), readAgain(set), await evaluationsOnDataset(page, set)];
  const [corrections, evaluations] = await Promise.all([everything(`${address}/corrections`), evaluationsOnDataset(page, set)]);
  return [top, report(set), canWrite() && startForm(set), evaluations, corrections.length > 0 && correctionList(page, set, corrections)];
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

function readAgain(set) {
  const task = select(tasks.map(({ name }) => [name, title(name)]));
  const check = async () => {
    location.hash = path`#/datasets/${(await post("/datasets", { id: set.id, task: task.value })).id}`;
  };
  const other = h("p", link("#/new", "Give other data"));
  return canWrite() && card("Read it another way", writeForm(field("Task", task), "Check again", check, "primary"), other);
}

function report(set) {
  const splits = Object.keys(set.splits).filter((split) => set.splits[split]);
  const inClass = (name) => splits.reduce((sum, split) => sum + set.class_counts[split][name], 0);
  const most = set.classes.reduce((largest, name) => Math.max(largest, inClass(name)), 1);
  const columns = [
    ["Class", (name) => name, "name"],
    ["", (name) => h("div.share", { style: { width: `${(5 * inClass(name)) / most}rem` } }), "wide-only"],
    ...splits.map((split) => [title(split), (name) => count(set.class_counts[split][name]), "number"]),
  ];
  const { smallest, median, largest, distinct } = set.sizes;
  const notices = [...set.findings, ...set.warnings];
  return [
    h(
      "div.figures",
      figure("Samples", count(total(set.splits)), splits.map((split) => `${count(set.splits[split])} ${words(split)}`).join(", ")),
      set.classes.length > 0 && figure("Classes", count(set.classes.length)),
      figure("Usual size", median.join("×"), distinct > 1 ? `From ${smallest.join("×")} to ${largest.join("×")}` : "All alike"),
    ),
    h(
      "div.columns",
      card(
        "Findings",
        notices.map((finding) => note(finding.severity === "info" ? "" : "warn", finding.detail)),
        !notices.length && note("good", "Every file was read, and nothing is wrong with the layout."),
      ),
      set.classes.length > 0 && card(`${targetOf(set.task).counted} by class`, table(columns, set.classes.slice(0, MOST_ROWS)), rest(set.classes)),
    ),
  ];
}

function startForm(set) {
  const name = h("input", { value: set.name, required: true });
  const minutes = h("input", { type: "number", min: 0.05, step: "any", placeholder: "As needed" });
  const more = h("input", { placeholder: '{"train": {"epochs": 10}}', spellcheck: "false" });
  const start = async (spec) => {
    location.hash = path`#/jobs/${(await post("/jobs", { ...spec, dataset: { ...spec.dataset, id: set.id } })).id}`;
  };
  const train = () => {
    const extra = parsed(more.value || "{}");
    return start({ name: name.value.trim(), ...extra, train: { max_minutes: minutes.valueAsNumber || null, ...extra.train } });
  };
  const fields = [field("Model name", name), field("Minutes", minutes), field("More of the spec, as JSON", more)];
  return card("Start a job", writeForm(fields, "Start training", train, "primary"));
}

function correctionList(page, set, corrections) {
  const address = path`/datasets/${set.id}/corrections`;
  const undo = (correction) => writeButton("Undo", () => call("DELETE", `${address}/${correction.id}?expected_revision=${set.revision}`).finally(page.reload));
  return card(
    null,
    h("div.row.apart", h("h2", `${count(corrections.length, "correction")} in revision ${set.revision}`), h("a.button", { href: `${address}?format=csv` }, "Export CSV")),
    table([["Sample", (c) => c.sample, "name"], ["Decision", decisionWords, "name"], ["", undo, "number"]], corrections.slice(-MOST_ROWS).reverse()),
    rest(corrections),
  );
}

function parsed(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch (error) {
    throw new Error(`The spec is not JSON: ${error.message}`);
  }
}

const steady = ({ progress, ...set }) => set;
const total = (splits) => Object.values(splits).reduce((a, b) => a + b);
const rest = (rows) => rows.length > MOST_ROWS && h("p.soft.small", `And ${count(rows.length - MOST_ROWS)} more.`);
