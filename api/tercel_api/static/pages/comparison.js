// Two versions of a model on the same samples, with what that leaves out.

import { get, path, withQuery } from "../common/api.js";
import { h } from "../common/dom.js";
import { change, count, score, title, when } from "../common/format.js";
import { card, field, figure, link, note, select, table } from "../common/parts.js";
import { taskOf } from "../tasks.js";
import { dataName, modelName } from "./job_words.js";

const MOST_CLASSES = 50;

export async function comparison(page, model, changes) {
  const address = path`/models/${model.name}`;
  const numbered = (number) => model.versions.find(({ version }) => version === Number(number));
  const b = (numbered(page.query.b) ?? model.versions.findLast(({ task }) => task === model.task)).version;
  // By default, the champion is compared with the version that it replaced, and any other with the champion.
  const neighbour = model.versions.findLast(({ version }) => version < b) ?? model.versions[1];
  const replaced = changes.find((row) => row.version === b && numbered(row.previous))?.previous ?? neighbour.version;
  const a = numbered(page.query.a)?.version ?? (b === model.champion ? replaced : model.champion);
  const { items } = await get("/jobs", { kind: "evaluate", model: model.name });
  const evaluations = items.filter((job) => [a, b].includes(job.model.version) && job.metrics[job.spec.split]);
  const on = evaluations.find((job) => job.id === page.query.on)?.id;

  const choice = (label, name, options, chosen) => {
    const onchange = ({ target }) => (location.hash = withQuery(`#${address}`, { a, b, on, [name]: target.value }));
    return field(label, select(options, chosen, { onchange, "data-key": name }));
  };
  const versions = model.versions.map(({ version }) => [version, `Version ${version}`]);
  const sources = [["", "Validation, or else an evaluation"], ...evaluations.map((job) => [job.id, `${dataName(job)} (${modelName(job)}, ${when(job.created_at)})`])];
  const choices = h("form.row", choice("Before", "a", versions, a), choice("After", "b", versions, b), evaluations.length > 0 && choice("On", "on", sources, on));
  if (a === b) return card("Compare", choices, h("p.soft", "Choose two different versions."));

  const show = (found) => {
    const after = numbered(b);
    const job = found.evaluations?.[1] ?? (after.is_imported ? null : after.job_id);
    return differences(found, taskOf(after.task), (sample) => (job ? link(withQuery(path`#/jobs/${job}/mistakes`, { sample, include: "all" }), sample) : sample));
  };
  return card("Compare", choices, await get(`${address}/compare`, { a, b, on }).then(show, (error) => note("warn", error.message)));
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
    note(tone, h("strong", `${b} ${verdict}. `), `Both were scored on the same ${count(found.samples, "sample")} and labels, from ${found.scored_on}.`),
    h(
      "div.figures",
      figure(a, score(found.a), title(found.metric)),
      figure(b, score(found.b), title(found.metric)),
      figure("Change", toned(found.difference), found.interval && `95%: ${change(low)} to ${change(high)}`),
    ),
    found.warnings.map((warning) => note("warn", warning.detail)),
    classes.length > 0 && table(columns, classes.slice(0, MOST_CLASSES)),
    h("div.columns", samples("Fixed", found.fixed_count, found.fixed), samples("Broken", found.broken_count, found.broken)),
  ];
}
