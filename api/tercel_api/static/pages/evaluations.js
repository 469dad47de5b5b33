// The evaluations of a model or on a data set, and the form that starts another.

import { everything, get, path, poll, post } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { when } from "../common/format.js";
import { action, card, field, link, select, table } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeForm } from "../common/writes.js";
import { SCORE_COLUMN, STATUS_COLUMN, dataName, modelName } from "./job_words.js";

const PAGE = 10;
const SPLITS = [["", "Its test folder, or else all"], ["all", "All samples"], ["test", "Test"], ["val", "Validation"], ["train", "Training"]];
// Data that is refused with these cannot be trained on, but may hold one class of a model.
const ONE_CLASS = ["too_few_classes", "no_classes"];
const COLUMNS = [
  ["Evaluation", (job) => link(path`#/jobs/${job.id}`, h("strong", modelName(job)), " on ", dataName(job)), "name"],
  STATUS_COLUMN,
  SCORE_COLUMN,
  ["Posted", (job) => h("span.soft.small", when(job.created_at)), "number.wide-only"],
];

const canScore = (version, set) => (set.status === "failed" ? ONE_CLASS.includes(set.error?.code) : set.task === version.task);

export async function evaluationsOfModel(page, model) {
  const sets = (await everything("/datasets")).filter((set) => model.versions.some((version) => canScore(version, set)));
  const folder = h("input", { required: true, pattern: ".*\\S.*", placeholder: "/data/field-photos", spellcheck: "false" });
  const folderField = field("Path", folder);
  const onchange = () => (folderField.hidden = folder.disabled = data.value !== "");
  const data = select([["", "A folder, by its path"], ...sets.map((set) => [set.id, `${set.name}, added ${when(set.created_at)}`])], "", { onchange });
  const source = () => (data.value ? { id: data.value } : { path: folder.value.trim() });
  const form = startForm(versionsOf(model), `${model.name}@${model.champion}`, source, [field("Data", data), folderField]);
  return evaluations(page, { model: model.name }, form);
}

export async function evaluationsOnDataset(page, set) {
  const options = (await everything("/models")).map((model) => ({ ...model, versions: model.versions.filter((version) => canScore(version, set)) }));
  const likeliest = options.find(({ name }) => name === set.name) ?? options.find(({ versions }) => versions.length);
  const versions = options.flatMap(versionsOf);
  return versions.length > 0 && evaluations(page, { dataset: set.id }, startForm(versions, `${likeliest.name}@${likeliest.champion}`, () => ({ id: set.id })));
}

const versionsOf = ({ name, champion, versions }) =>
  versions.toReversed().map(({ version }) => [`${name}@${version}`, `${name}@${version}${version === champion ? ", the champion" : ""}`]);

function startForm(versions, chosen, source, dataFields = []) {
  const [version, split] = [select(versions, chosen), select(SPLITS)];
  const start = async () => {
    const job = await post("/jobs", { kind: "evaluate", model: version.value, dataset: source(), split: split.value || null });
    location.hash = path`#/jobs/${job.id}`;
  };
  return writeForm([field("Version to score", version), dataFields, field("Split", split)], "Evaluate", start);
}

async function evaluations(page, wanted, form) {
  let limit = PAGE;
  const list = slot(({ items, next }) => {
    if (!items.length) return !canWrite() && h("p.soft", "There are none yet.");
    return [table(COLUMNS, items), next && action("Show older evaluations", () => refresh((limit += PAGE)))];
  });
  const refresh = async () => void list.show(await get("/jobs", { kind: "evaluate", ...wanted, limit }));
  await refresh();
  poll(page, refresh, 3000);
  return card("Evaluations", list, form);
}
