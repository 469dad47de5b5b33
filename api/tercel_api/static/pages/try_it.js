// Drop a file, and see what a model makes of it.

import { formWith, post, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { attempt, dropZone, field, note, select } from "../common/parts.js";
import { targetOf } from "../tasks.js";

export function tryIt(model, chosen) {
  const result = h("div.stack", { "aria-live": "polite" }, h("p.soft", "The answer appears here."));
  const options = model.versions.map(({ version }) => [version, `Version ${version}${version === model.champion ? ", the champion" : ""}`]);
  const version = select(options, chosen ?? model.champion, { onchange: attempt(() => latest && predict(latest)) });
  let latest, shownUrl;
  async function predict(file) {
    latest = file;
    fill(result, h("p.soft", "Predicting…"));
    try {
      const answer = await post(withQuery("/predict", { model: `${model.name}@${version.value}` }), formWith("files", file));
      URL.revokeObjectURL(shownUrl);
      const served = model.versions.find((each) => each.version === answer.model.version);
      const footer = h("p.soft.small", `${file.name}, by version ${answer.model.version} on ${answer.model.runtime}`);
      fill(result, await drawn(answer.predictions[0], served, (shownUrl = URL.createObjectURL(file))), footer);
    } catch (error) {
      fill(result, note("bad", error.message));
    }
  }
  const zone = dropZone("Drop an image here, or choose one", targetOf(model.task).fileHint, predict);
  return h("div.columns", h("div.stack", h("div.row", field("Model", version)), zone), result);
}

async function drawn(prediction, { task, classes }, url) {
  const image = h("img", { src: url, alt: prediction.filename });
  // A browser shows fewer formats than the service reads.
  const canShow = await image.decode().then(() => true, () => false);
  const { overlay, details } = await targetOf(task).answer(prediction, classes);
  return [canShow && h(`div.tried.${overlay ? "" : "alone"}`, image, overlay), details];
}
