// Curves over training steps, for one run or several.

import { get, path } from "./api.js";
import { byCandidate, candidateAt, candidateAxis, niceTicks, stepAxis } from "./axes.js";
import { fill, h } from "./dom.js";
import { score, title, words } from "./format.js";
import { card, swatch } from "./parts.js";

const HEIGHT = 210;
const [TOP, RIGHT, BOTTOM, LEFT] = [10, 14, 24, 46];
const MOST_POINTS = 400;
const MOST_DOTS = 40;

/** Gives a function that returns a job's metric rows. It fetches only new rows, unless a new attempt may have dropped some. */
export function history(id, address = path`/jobs/${id}`) {
  let cached, cursor, attempt;
  return async (job) => {
    if (job.attempt !== attempt) [cached, cursor, attempt] = [[], undefined, job.attempt];
    for (;;) {
      const page = await get(`${address}/metrics`, { limit: 500, cursor });
      const rows = page.items.map(({ split, step, values }) => ({ split, step, values: numbersOf(values) }));
      if (!page.next) return [...cached, ...rows];
      cached.push(...rows);
      cursor = page.next;
    }
  };
}

const numbersOf = (values) => Object.fromEntries(Object.entries(values).filter(([, v]) => typeof v === "number"));

/** Each run is {name, metric, best, starts, rows}. */
export function curves(runs) {
  const series = (split, metric, named = (run) => run.name) =>
    runs.map((run) => ({
      name: named(run),
      starts: run.starts,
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
  return h("div.columns", charts.map(([name, lines]) => card(name, lineChart(name, lines, alone && runs[0]))));
}

/** `run` is given if it is the only one. */
function lineChart(name, every, run) {
  const lines = every
    .map((line, at) => ({ ...line, parts: byCandidate(line.points, line.starts).map(thinned), colour: `var(--series-${at % 6})` }))
    .filter((line) => line.points.length);
  if (!lines.length) return h("p.soft", "The curve appears once there are values.");
  const values = lines.flatMap((line) => [...line.parts.flat(), line.best || line.points[0]].map((point) => point[1]));
  const ticks = niceTicks(Math.min(...values), Math.max(...values));
  const latest = Math.max(...lines.map((line) => line.points.at(-1)[0]));
  const axis = (run && candidateAxis(run)) || stepAxis(latest);
  const y = (value) => TOP + ((ticks.at(-1) - value) / (ticks.at(-1) - ticks[0])) * (HEIGHT - TOP - BOTTOM);
  const legend = h("div.row.legend");
  const svg = h("svg", { role: "img", "aria-label": `${name} by ${axis.unit}` });

  const list = (pointOf, where) => {
    const shown = (value) => (Math.abs(value) < 0.001 && value ? value.toPrecision(2) : score(value));
    fill(legend, lines.map((line) => swatch(line.colour, line.name, " ", h("strong", shown(pointOf(line)?.[1])))), h("span.soft", where));
  };
  const read = (step) => {
    const nearest = (points) => points.reduce((a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a));
    const own = ({ points, starts }) => points.filter(([at]) => candidateAt(at, starts) === candidateAt(step, starts));
    list((line) => (step <= line.points.at(-1)[0] && own(line).length ? nearest(own(line)) : null), axis.describe(step));
  };
  const sumUp = () => (lines.some((line) => line.best) ? list((line) => line.best, "at the best checkpoint, which is ringed") : list((line) => line.points.at(-1), "at the last step"));
  const draw = (width) => {
    const across = (share) => LEFT + share * (width - LEFT - RIGHT);
    const x = (step) => across(axis.shareOf(step));
    fill(
      svg,
      ticks.map((tick) => [
        h("line", { x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
        h("text", { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, `${tick}`),
      ]),
      axis.borders.map((share) => h("line.border", { x1: across(share), x2: across(share), y1: TOP, y2: HEIGHT - 4 })),
      axis.labels.map(([share, text]) => h("text", { x: across(share), y: HEIGHT - 6, "text-anchor": "middle" }, text)),
      lines.map(({ parts, best, colour }) => [
        parts.map((points) => h("polyline", { points: points.map(([step, value]) => `${x(step)},${y(value)}`).join(" "), style: { stroke: colour } })),
        best && h("circle.best", { cx: x(best[0]), cy: y(best[1]), r: 7, fill: "none", "stroke-width": 2, style: { stroke: colour } }),
        parts.filter((points) => points.length <= MOST_DOTS).flat().map(([step, value]) => h("circle", { cx: x(step), cy: y(value), r: 3, style: { fill: colour } })),
      ]),
    );
    svg.onpointermove = ({ offsetX }) => read(axis.stepAt(Math.min(1, Math.max(0, (offsetX - LEFT) / (width - LEFT - RIGHT)))));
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
