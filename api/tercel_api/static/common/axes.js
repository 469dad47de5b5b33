// Where a chart puts a step, as a share of its width.

import { count } from "./format.js";

// Of the width, the part that candidates share equally. The rest goes by their steps.
const EQUAL_SHARE = 0.5;
const LEAST_FOR_WORDS = 0.28;

/** The number of the candidate that a step belongs to. One that never trained starts where the next does. */
export const candidateAt = (step, starts) => starts.findLastIndex((start) => start <= step) + 1;

/** Points of [step, …], as a list for each candidate. */
export const byCandidate = (points, starts) => [...new Set(points.map(([step]) => candidateAt(step, starts)))].map((number) => points.filter(([step]) => candidateAt(step, starts) === number));

export function stepAxis(latest) {
  const last = Math.max(1, latest);
  const labels = niceTicks(0, last).filter((step) => step <= last && Number.isInteger(step)).map((step) => [step / last, count(step)]);
  return { unit: "step", labels, borders: [], shareOf: (step) => step / last, stepAt: (share) => Math.round(share * latest), describe: (step) => `at step ${count(step)}` };
}

/** A band for each candidate, so that one of a single step is seen beside one of a thousand. Null for a single network. */
export function candidateAxis({ rows, starts }) {
  if (starts.length < 2) return null;
  const spans = byCandidate(rows.map(({ step }) => [step]), starts).map((steps) => [steps[0][0], steps.at(-1)[0]]);
  const total = spans.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  let edge = 0;
  const bands = spans.map(([first, last]) => {
    const width = EQUAL_SHARE / spans.length + ((1 - EQUAL_SHARE) * (last - first + 1)) / total;
    const margin = Math.min(width / 2, 0.025);
    edge += width;
    return { first, last, width, left: edge - width, from: edge - width + margin, length: width - 2 * margin, number: candidateAt(first, starts) };
  });
  const shareOf = (step) => {
    const band = bands.findLast(({ first }) => first <= step) ?? bands[0];
    return band.from + band.length * (band.last > band.first ? (step - band.first) / (band.last - band.first) : 0.5);
  };
  const stepAt = (share) => {
    const { first, last, from, length } = bands.findLast(({ left }) => left <= share) ?? bands[0];
    return Math.round(first + (last - first) * (length && Math.min(1, Math.max(0, (share - from) / length))));
  };
  return {
    unit: "candidate and step",
    labels: bands.map(({ left, width, number }) => [left + width / 2, width < LEAST_FOR_WORDS ? `${number}` : `Candidate ${number}`]),
    borders: bands.slice(1).map(({ left }) => left),
    shareOf,
    stepAt,
    describe: (step) => `at step ${count(step)}, in candidate ${candidateAt(step, starts)}`,
  };
}

export function niceTicks(low, high) {
  if (high - low < 1e-6 * Math.max(1, Math.abs(high))) [low, high] = high > 0 ? [high * 0.9, high] : [high, high + 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 5);
  const first = Math.floor(low / step + 1e-9);
  const length = Math.ceil(high / step - 1e-9) - first + 1;
  return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(8)));
}
