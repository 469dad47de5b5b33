// What a model's page says of its requests: whether they drift, and which are captured.

import { call, get, path, poll } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { count, number, percent } from "../common/format.js";
import { card, field, link, note } from "../common/parts.js";
import { writeButton, writeForm } from "../common/writes.js";

const MILLISECONDS = 5000;

export async function monitoring(page, model) {
  const address = path`/models/${model.name}`;
  const read = () => Promise.all(["drift", "capture"].map((name) => get(`${address}/${name}`)));
  const [drift, capture] = await read();
  const [driftWords, captureWords] = [slot(driftOf).show(drift), slot(captureOf).show(capture)];
  poll(page, async () => {
    const [latestDrift, latestCapture] = await read().catch((error) => (error.status === 404 ? [drift, capture] : Promise.reject(error)));
    driftWords.show(latestDrift);
    captureWords.show(latestCapture);
  }, MILLISECONDS);
  return h("div.columns", card("Drift", driftWords), card("Capture", captureWords, captureForm(page, `${address}/capture`, capture)));
}

function driftOf({ drifted, detail, score }) {
  const verdict = score > 0 && h("p", h(`span.badge.${drifted ? "bad" : "good"}`, drifted ? "Drifted" : "Steady"), h("span.soft.small", ` The largest change is ${score.toFixed(1)} times its limit.`));
  return [verdict, h(`p.${score > 0 ? "" : "soft"}`, detail)];
}

function captureOf({ enabled, share, doubtful, images, bytes, dataset, paused }) {
  const kept = `${percent(share)} of the served images are kept${doubtful ? ", and the doubtful and unfamiliar ones" : ""}.`;
  const held = dataset && [" ", link(path`#/datasets/${dataset}`, `Its data set has ${count(images, "image")}`), ` (${number(bytes / 2 ** 20)} MB).`];
  return [h(`p.${enabled ? "" : "soft"}`, enabled ? kept : "Off: no served image is kept.", held), paused && note("warn", paused)];
}

function captureForm(page, address, capture) {
  const input = (value, attributes) => h("input", { type: "number", step: "any", required: true, value, ...attributes });
  const [share, size, days] = [input(capture.enabled ? Number((100 * capture.share).toPrecision(6)) : 10, { min: 0, max: 100 }), input(capture.max_gb, { min: 0 }), input(capture.keep_days, { min: 0 })];
  const settings = () => ({ share: share.valueAsNumber / 100, doubtful: !capture.enabled || capture.doubtful, max_gb: size.valueAsNumber, keep_days: days.valueAsNumber });
  const fields = [field("Share, in %", share), field("At most, in GB", size), field("Kept for, in days", days)];
  const end = capture.enabled && writeButton("Switch off", () => call("DELETE", address).then(page.reload));
  return [writeForm(fields, capture.enabled ? "Change" : "Switch on", () => call("PUT", address, settings()).then(page.reload)), end && h("div.row", end)];
}
