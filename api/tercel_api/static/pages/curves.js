// Several runs' curves over one another, with the settings in which they differ.

import { get, path, poll } from "../common/api.js";
import { curves, history } from "../common/chart.js";
import { h, slot } from "../common/dom.js";
import { UNFINISHED } from "../common/format.js";
import { card, heading, note, state, table } from "../common/parts.js";
import { curveOf } from "../tasks.js";
import { modelName } from "./job_words.js";
import { COLUMNS, MOST_OVERLAID } from "./jobs.js";

// These decide what a run is validated on.
const DATA_SETTING = /^(dataset\.|classes$|samples\.val$)/;

export async function curvesPage(page) {
  const ids = [...new Set((page.query.jobs ?? "").split(",").filter(Boolean))].slice(0, MOST_OVERLAID);
  if (!ids.length) return state("No runs to overlay", "Tick some training jobs in the list.", h("a.button", { href: "#/" }, "See the jobs"));
  const histories = ids.map((id) => history(id));
  const [list, charts, settings] = [slot((jobs) => card(null, table(COLUMNS, jobs))), slot((runs) => curves(runs)), slot(differingSettings)];
  const refresh = async () => {
    const jobs = await Promise.all(ids.map((id) => get(path`/jobs/${id}`)));
    const rows = await Promise.all(jobs.map((job, at) => histories[at](job)));
    list.show(jobs);
    charts.show(jobs.map((job, at) => ({ name: modelName(job), ...curveOf(job), rows: rows[at] })));
    settings.show(jobs.map((job) => ({ name: modelName(job), values: settingsOf(job) })));
    return jobs.some((job) => UNFINISHED.includes(job.status));
  };
  if (await refresh()) poll(page, refresh, 2000);
  return [heading("Runs overlaid"), charts, list, settings];
}

function settingsOf({ spec: { name, ...spec }, splits }) {
  const dotted = (value, key) => (value?.constructor === Object ? Object.entries(value).flatMap(([inner, each]) => dotted(each, key ? `${key}.${inner}` : inner)) : [[key, value]]);
  const shown = (value) => (Array.isArray(value) ? value.join(", ") : `${value}`);
  return Object.fromEntries(dotted({ ...spec, samples: splits ?? {} }).map(([key, value]) => [key, shown(value)]));
}

function differingSettings(runs) {
  const keys = [...new Set(runs.flatMap((run) => Object.keys(run.values)))].sort();
  const differing = keys.filter((key) => runs.some((run) => run.values[key] !== runs[0].values[key]));
  const columns = [["Setting", (key) => key, "name"], ...runs.map((run) => [run.name, (key) => run.values[key] ?? "–", "name"])];
  return card(
    "Settings that differ",
    differing.some((key) => DATA_SETTING.test(key)) && note("warn", "Their data differs, so their scores may not be from the same samples and labels."),
    differing.length ? table(columns, differing) : h("p.soft", "None."),
  );
}
