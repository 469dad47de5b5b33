// Curves over training steps, for one run or several.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { count, score, title, words } from "./format.js";
import { card, swatch } from "./parts.js";

const HEIGHT = 210;
const [TOP, RIGHT, BOTTOM, LEFT] = [10, 14, 24, 46];
const MOST_POINTS = 400;
const MOST_DOTS = 40;

/** Gives a function that returns a job's metric rows. It fetches only new rows, unless a new attempt may have dropped some. */
export function history(id) {
  let cached, cursor, attempt;
  return async (job) => {
    if (job.attempt !== attempt) [cached, cursor, attempt] = [[], undefined, job.attempt];
    for (;;) {
      const page = await get(path`/jobs/${id}/metrics`, { limit: 500, cursor });
      const rows = page.items.map(({ split, step, values }) => ({ split, step, values: numbersOf(values) }));
      if (!page.next) return [...cached, ...rows];
      cached.push(...rows);
      cursor = page.next;
    }
  };
}

const numbersOf = (values) => Object.fromEntries(Object.entries(values).filter(([, v]) => typeof v === "number"));

/** Each run is {name, metric, best, rows}. */
export function curves(runs) {
  const series = (split, metric, named = (run) => run.name) =>
    runs.map((run) => ({
      name: named(run),
      best: split === "val" && metric === run.metric && run.best,
      points: run.rows.filter((row) => row.split === split && metric in row.values).map((row) => [row.step, row.values[metric]]),
    }));
  const metrics = new Set(runs.map((run) => run.metric));
  const alone = runs.length === 1;
  const charts = [...metrics].map((metric) => [
    `Validation ${words(metric)}`,
    series("val", metric, alone ? () => title(metric) : undefined),
  ]);
  const losses = ["train", "val"].flatMap((split) => series(split, "loss", () => title(split)));
  charts.push(alone ? ["Loss", losses] : ["Training loss", series("train", "loss")]);
  return h("div.columns", charts.map(([name, lines]) => card(name, lineChart(name, lines))));
}

function lineChart(name, every) {
  const lines = every
    .map((line, at) => ({ ...line, points: thinned(line.points), colour: `var(--series-${at % 6})` }))
    .filter((line) => line.points.length);
  if (!lines.length) return h("p.soft", "The curve appears once there are values.");
  const values = lines.flatMap((line) => [...line.points, line.best || line.points[0]].map((point) => point[1]));
  const ticks = niceTicks(Math.min(...values), Math.max(...values));
  const latest = Math.max(...lines.map((line) => line.points.at(-1)[0]));
  const last = Math.max(1, latest);
  const y = (value) => TOP + ((ticks.at(-1) - value) / (ticks.at(-1) - ticks[0])) * (HEIGHT - TOP - BOTTOM);
  const legend = h("div.row.legend");
  const svg = h("svg", { role: "img", "aria-label": `${name} by step` });

  const list = (pointOf, where) => {
    const shown = (value) => (Math.abs(value) < 0.001 && value ? value.toPrecision(2) : score(value));
    fill(legend, lines.map((line) => swatch(line.colour, line.name, " ", h("strong", shown(pointOf(line)?.[1])))), h("span.soft", where));
  };
  const read = (step) => {
    const nearest = (points) => points.reduce((a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a));
    list(({ points }) => (Math.round(step) <= points.at(-1)[0] ? nearest(points) : null), `at step ${count(Math.round(step))}`);
  };
  const sumUp = () => (lines.some((line) => line.best) ? list((line) => line.best, "at the best checkpoint, which is ringed") : list((line) => line.points.at(-1), "at the last step"));
  const draw = (width) => {
    const x = (step) => LEFT + (step / last) * (width - LEFT - RIGHT);
    const steps = niceTicks(0, last).filter((step) => step <= last && Number.isInteger(step));
    fill(
      svg,
      ticks.map((tick) => [
        h("line", { x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
        h("text", { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, `${tick}`),
      ]),
      steps.map((step) => h("text", { x: x(step), y: HEIGHT - 6, "text-anchor": "middle" }, count(step))),
      lines.map(({ points, best, colour }) => [
        h("polyline", { points: points.map(([step, value]) => `${x(step)},${y(value)}`).join(" "), style: { stroke: colour } }),
        best && h("circle.best", { cx: x(best[0]), cy: y(best[1]), r: 7, fill: "none", "stroke-width": 2, style: { stroke: colour } }),
        points.length <= MOST_DOTS && points.map(([step, value]) => h("circle", { cx: x(step), cy: y(value), r: 3, style: { fill: colour } })),
      ]),
    );
    svg.onpointermove = ({ offsetX }) => read(Math.min(1, Math.max(0, (offsetX - LEFT) / (width - LEFT - RIGHT))) * latest);
  };
  svg.onpointerleave = sumUp;
  sumUp();
  const chart = h("div.chart.stack.tight", svg, legend);
  new ResizeObserver(([{ contentRect }]) => contentRect.width && draw(contentRect.width)).observe(chart);
  return chart;
}

function thinned(points) {
  const stride = Math.ceil(points.length / MOST_POINTS);
  return points.filter((_, at) => at % stride === 0 || at === points.length - 1);
}

function niceTicks(low, high) {
  if (high - low < 1e-6 * Math.max(1, Math.abs(high))) [low, high] = high > 0 ? [high * 0.9, high] : [high, high + 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 5);
  const first = Math.floor(low / step + 1e-9);
  const length = Math.ceil(high / step - 1e-9) - first + 1;
  return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(8)));
}
