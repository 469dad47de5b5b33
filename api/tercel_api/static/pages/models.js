// Models: their versions, comparison, promotion and rollback.

import { everything, get, path, post, withQuery } from "../common/api.js";
import { h } from "../common/dom.js";
import { followed } from "../common/follow.js";
import { change, count, score, title, when, words } from "../common/format.js";
import { card, field, figure, heading, link, note, select, state, table, toast } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeButton } from "../common/writes.js";
import { metricsOf, taskOf } from "../tasks.js";
import { tryIt } from "./try_it.js";

const MOST_CLASSES = 50;
const HOW = { automatic: "Automatically", promotion: "Promoted by hand", rollback: "Rolled back" };

const mainMetric = (version) => metricsOf(version.task, version.metrics.val)[0];
const mainScore = (version, split) => score(version.metrics[split]?.[mainMetric(version)]);
const championOf = (model) => model.versions.find((version) => version.version === model.champion);

export async function modelsPage(page) {
  const models = await followed(page, () => everything("/models"));
  const columns = [
    ["Model", (model) => [link(path`#/models/${model.name}`, h("strong", model.name)), h("div.soft.small", title(model.task))], "name"],
    ["Champion", (model) => `Version ${model.champion} of ${model.versions.length}`],
    ["Validation", (model) => [h("strong", mainScore(championOf(model), "val")), h("div.soft.small", words(mainMetric(championOf(model))))], "number"],
    ["Updated", (model) => h("span.soft.small", when(model.versions.at(-1).created_at)), "number.wide-only"],
  ];
  const start = h("a.button.primary.for-writers", { href: "#/new" }, "Train a model");
  return [heading("Models"), models.length ? card(null, table(columns, models)) : state("No models yet", "Each training job that succeeds adds a version here.", start)];
}

export async function modelPage(page, name) {
  const address = path`/models/${name}`;
  const [model, { items: changes }] = await Promise.all([followed(page, () => get(address)), get(`${address}/history`, { limit: 20 })]);
  const changeChampion = (verb, version) => async () => {
    const changed = await post(`${address}/${verb}`, { version, expected_champion: model.champion }).finally(page.reload);
    toast(`Version ${changed.champion} is the champion.`);
  };
  const rollback = model.rollback_to && writeButton("Roll back", changeChampion("rollback", model.rollback_to), "", { title: `To version ${model.rollback_to}` });
  const facts = [title(model.task), `version ${model.champion} answers for this name`];
  const history = [
    ["Champion", (row) => `Version ${row.version}`],
    ["How", (row) => [HOW[row.how], row.how === "automatic" && h("div.soft.small", row.detail)]],
    ["When", (row) => h("span.soft.small", when(row.time)), "number.wide-only"],
  ];
  const parts = [
    card("Versions", versions(model, address, (version) => changeChampion("promote", version))),
    model.versions.length > 1 && (await comparison(page, model, address, changes)),
    canWrite() && card("Try it", tryIt(model, page.query.try)),
  ];
  return [heading(model.name, { facts, actions: rollback }), page.query.try ? [parts.pop(), parts] : parts, card("History", table(history, changes))];
}

function versions(model, address, promote) {
  const metric = words(mainMetric(championOf(model)));
  const exports = ({ version, runtimes }) => {
    const as = (format, label) => link(`${address}/versions/${version}/export?format=${format}`, label);
    return [runtimes.some((check) => check.passed && check.name.startsWith("onnxruntime")) && [as("onnx", "ONNX"), " · "], as("bundle", "Bundle")];
  };
  const origin = (row) => (row.is_imported ? "Imported" : link(path`#/jobs/${row.job_id}`, "Its job"));
  const columns = [
    ["Version", (row) => [h("strong", `${row.version}`), h("div.small", origin(row), " · ", exports(row))]],
    [`Validation ${metric}`, (row) => mainScore(row, "val"), "number.wide-only"],
    [`Test ${metric}`, (row) => mainScore(row, "test"), "number"],
    ["Corrections", (row) => (row.spec.dataset.revision ? `Revision ${row.spec.dataset.revision}` : "None"), "number.wide-only"],
    ["Added", (row) => h("span.soft.small", when(row.created_at)), "number.wide-only"],
    ["", (row) => (row.version === model.champion ? h("span.badge.good", "Champion") : writeButton("Promote", promote(row.version))), "number"],
  ];
  return table(columns, model.versions.toReversed());
}

async function comparison(page, model, address, changes) {
  const b = Number(page.query.b ?? model.versions.at(-1).version);
  // By default, the champion is compared with the version that it replaced, and any other with the champion.
  const replaced = changes.find((row) => row.version === b && row.previous)?.previous ?? (b > 1 ? b - 1 : 2);
  const a = Number(page.query.a ?? (b === model.champion ? replaced : model.champion));
  const choice = (label, name, chosen) => {
    const onchange = ({ target }) => (location.hash = withQuery(`#${address}`, { a, b, [name]: target.value }));
    return field(label, select(model.versions.map(({ version }) => [version, `Version ${version}`]), chosen, { onchange, "data-key": name }));
  };
  const picturesOf = (number) => {
    const { job_id: id, is_imported: isImported } = model.versions.find(({ version }) => version === number);
    return (sample) => (isImported ? sample : link(withQuery(path`#/jobs/${id}/mistakes`, { sample, include: "all" }), sample));
  };
  const result = await get(`${address}/compare`, { a, b }).then((found) => differences(found, taskOf(model.task), picturesOf(b)), (error) => note("warn", error.message));
  return card("Compare", h("form.row", choice("Before", "a", a), choice("After", "b", b)), result);
}

function differences(found, task, shown) {
  const [a, b] = found.versions.map((number) => `Version ${number}`);
  const [low, high] = found.interval ?? [0, 0];
  const sign = task.lower_is_better.includes(found.metric) ? -1 : 1;
  const gains = [sign * low, sign * high];
  const [tone, verdict] = Math.min(...gains) > 0 ? ["good", "is better"] : Math.max(...gains) < 0 ? ["bad", "is worse"] : ["", "differs by no more than chance"];
  const toned = (value) => h(`span.${sign * value > 0 ? "good" : sign * value < 0 ? "bad" : "soft"}`, change(value));
  const columns = [
    ["Class", ([name]) => name, "name"],
    [a, ([, row]) => score(row.a), "number"],
    [b, ([, row]) => score(row.b), "number"],
    ["Change", ([, row]) => toned(row.difference), "number"],
  ];
  const classes = Object.entries(found.per_class).sort(([, x], [, y]) => Math.abs(y.difference) - Math.abs(x.difference));
  const samples = (label, number, rows) =>
    h("div.stack.tight", h("strong", `${label}: ${count(number, "sample")}`), h("ul.changed", rows.map((row) => h("li", shown(row.sample)))));
  return [
    note(tone, h("strong", `${b} ${verdict}. `), `Both were scored on the same ${count(found.samples, "sample")} and labels.`),
    h(
      "div.figures",
      figure(a, score(found.a), title(found.metric)),
      figure(b, score(found.b), title(found.metric)),
      figure("Change", toned(found.difference), found.interval && `95%: ${change(low)} to ${change(high)}`),
    ),
    classes.length > 0 && table(columns, classes.slice(0, MOST_CLASSES)),
    h("div.columns", samples("Fixed", found.fixed_count, found.fixed), samples("Broken", found.broken_count, found.broken)),
  ];
}
