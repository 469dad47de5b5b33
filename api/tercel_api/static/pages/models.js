// Models: their versions, comparison, promotion and rollback.

import { call, everything, get, path, post } from "../common/api.js";
import { h } from "../common/dom.js";
import { followed } from "../common/follow.js";
import { count, latency, score, title, when, words } from "../common/format.js";
import { isSearching, searchForm, searched, tagLinks } from "../common/notes.js";
import { card, heading, link, note, state, table, toast } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeButton } from "../common/writes.js";
import { metricsOf } from "../tasks.js";
import { comparison } from "./comparison.js";
import { evaluationsOfModel } from "./evaluations.js";
import { monitoring } from "./monitoring.js";
import { tryIt } from "./try_it.js";

const HOW = { automatic: "Automatically", promotion: "Promoted by hand", rollback: "Rolled back" };

const mainMetric = (version) => metricsOf(version.task, version.metrics.val)[0];
const mainScore = (version, split) => score(version.metrics[split]?.[mainMetric(version)]);
const championOf = (model) => model.versions.find((version) => version.version === model.champion);

export async function modelsPage(page) {
  const models = await followed(page, () => everything("/models", searched(page)));
  const columns = [
    ["Model", (model) => [link(path`#/models/${model.name}`, h("strong", model.name)), h("div.soft.small", title(model.task))], "name"],
    ["Champion", (model) => `Version ${model.champion} of ${model.versions.at(-1).version}`],
    ["Validation", (model) => [h("strong", mainScore(championOf(model), "val")), h("div.soft.small", words(mainMetric(championOf(model))))], "number"],
    ["Latency", (model) => latency(championOf(model).latency_ms), "number.wide-only"],
    ["Updated", (model) => h("span.soft.small", when(model.versions.at(-1).created_at)), "number.wide-only"],
  ];
  const start = h("a.button.primary.for-writers", { href: "#/new" }, "Train a model");
  const none = isSearching(page) ? state("No model matches", "Try fewer words.") : state("No models yet", "Each training job that succeeds adds a version here.", start);
  return [heading("Models", { actions: [searchForm(page, "#/models"), h("a.button", { href: "#/disk" }, "Disk")] }), models.length ? card(null, table(columns, models)) : none];
}

export async function modelPage(page, name) {
  const address = path`/models/${name}`;
  const [model, { items: changes }] = await Promise.all([followed(page, () => get(address)), get(`${address}/history`, { limit: 20 })]);
  const changeChampion = (verb, version) => async () => {
    const changed = await post(`${address}/${verb}`, { version, expected_champion: model.champion }).finally(page.reload);
    toast(`Version ${changed.champion} is the champion.`);
  };
  const rollback = model.rollback_to && writeButton("Roll back", changeChampion("rollback", model.rollback_to), "", { title: `To version ${model.rollback_to}` });
  const remove = writeButton("Delete", async () => {
    if (!confirm(`Delete ${model.name} with its ${count(model.versions.length, "version")}? It stops answering at once. Its jobs stay.`)) return;
    await call("DELETE", `${address}?expected_champion=${model.champion}`);
    location.hash = "#/models";
  });
  const rename = writeButton("Rename", async () => {
    const wanted = prompt(`A new name for ${model.name}. Programs that ask for the old one will get an error.`, model.name)?.trim();
    if (wanted) location.hash = path`#/models/${(await call("PATCH", address, { name: wanted })).name}`;
  });
  const removeVersion = (version) => async () => {
    if (!confirm(`Delete version ${version} of ${model.name}? Its job stays.`)) return;
    await call("DELETE", `${address}/versions/${version}`).finally(page.reload);
    toast(`Version ${version} is deleted.`);
  };
  const facts = [title(model.task), `version ${model.champion} answers for this name`];
  const history = [
    ["Champion", (row) => `Version ${row.version}`],
    ["How", (row) => [HOW[row.how], row.how === "automatic" && h("div.soft.small", row.detail)]],
    ["When", (row) => h("span.soft.small", when(row.time)), "number.wide-only"],
  ];
  const parts = [
    card("Versions", versions(model, address, (version) => changeChampion("promote", version), removeVersion), model.warnings.map((warning) => note("", warning.detail))),
    ...(await Promise.all([model.versions.length > 1 && comparison(page, model, changes), evaluationsOfModel(page, model), monitoring(page, model)])),
    canWrite() && card("Try it", tryIt(model, page.query.try)),
  ];
  return [heading(model.name, { facts, actions: [rollback, rename, remove] }), page.query.try ? [parts.pop(), parts] : parts, card("History", table(history, changes))];
}

function licences({ licences: held }) {
  if (!held) return ["The licence of its weights is not recorded"];
  return held.length ? held.map(({ weights, licence }) => `${weights}: ${licence ? `licence ${licence}` : "licence unknown"}`) : ["No pretrained weights"];
}

function versions(model, address, promote, remove) {
  const metric = words(mainMetric(championOf(model)));
  const exports = ({ version, runtimes }) => {
    const as = (format, label) => link(`${address}/versions/${version}/export?format=${format}`, label);
    return [runtimes.some((check) => check.passed && check.name.startsWith("onnxruntime")) && [as("onnx", "ONNX"), " · "], as("bundle", "Bundle")];
  };
  const origin = (row) => (row.is_imported ? "Imported" : link(path`#/jobs/${row.job_id}`, "Its job"));
  const scored = (split) => (row) => {
    const samples = row.metrics[split]?.samples;
    const what = [row.task !== model.task && `${words(mainMetric(row))} `, samples && `on ${count(samples, "sample")}`];
    return [mainScore(row, split), h("div.soft.small", what)];
  };
  const role = (row) => {
    if (row.version === model.champion) return h("span.badge.good", "Champion");
    const canServe = [model.task, model.versions[0].task].includes(row.task);
    return [canServe ? writeButton("Promote", promote(row.version)) : h("span.badge", title(row.task)), " ", writeButton("Delete", remove(row.version))];
  };
  const columns = [
    ["Version", (row) => [h("strong", `${row.version}`), tagLinks("#/models", row.tags), h("div.small", origin(row), " · ", link(path`#/models/${model.name}/${row.version}`, "Report and notes"), " · ", exports(row)), licences(row).map((line) => h("div.soft.small", line))], "name"],
    [`Validation ${metric}`, scored("val"), "number.wide-only"],
    [`Test ${metric}`, scored("test"), "number"],
    ["Latency", (row) => latency(row.latency_ms), "number"],
    ["Corrections", (row) => (row.spec.dataset.revision ? `Revision ${row.spec.dataset.revision}` : "None"), "number.wide-only"],
    ["Added", (row) => h("span.soft.small", when(row.created_at)), "number.wide-only"],
    ["", role, "number"],
  ];
  return table(columns, model.versions.toReversed());
}
