// Drop files, and see what a model makes of them.

import { post, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { dropZone, field, note, select } from "../common/parts.js";
import { layersView } from "../pictures/layers.js";
import { targetOf } from "../tasks.js";

const MOST_SHOWN = 10; // So many answers get a preview.

export function tryIt(model, chosen) {
  const result = h("div.stack.tried", { "aria-live": "polite" }, h("p.soft", "The answer appears here."));
  const options = model.versions.map(({ version }) => [version, `Version ${version}${version === model.champion ? ", the champion" : ""}`]);
  const version = select(options, chosen ?? model.champion, { onchange: () => files.length && predict() });
  let files = [];
  let latest;

  async function predict() {
    const form = (latest = new FormData());
    for (const file of files) form.append("files", file);
    fill(result, h("p.soft", `Predicting ${files.length > 1 ? count(files.length, "file") : files[0].name}…`));
    const address = withQuery("/predict", { model: `${model.name}@${version.value}`, preview: true });
    const content = await Promise.all(files.map(requireReadable))
      .then(() => post(address, form))
      .then((answer) => answers(answer, model))
      .catch((error) => note("bad", error.message));
    if (form === latest) fill(result, content);
  }
  const take = (dropped) => {
    files = dropped;
    predict(); // Not awaited, so that the next drop need not wait for this one.
  };
  const zone = dropZone("Drop an image here, or choose one", targetOf(model.task).fileHint, take, { together: true });
  result.addEventListener("drop", ({ dataTransfer }) => dataTransfer.files.length && take([...dataTransfer.files]));
  return h("div.try", h("div.stack", h("div.row", field("Model", version)), zone), result);
}

/** Sending such a file would fail as if the service were down. */
const requireReadable = (file) =>
  file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. If it is a folder, drop the files in it; if it has changed, drop it again.`);
  });

async function answers({ model: { version, runtime }, predictions }, model) {
  const { task, classes } = model.versions.find((each) => each.version === version);
  const shown = async ({ preview, files, ...prediction }) => {
    if (prediction.error) return note("bad", prediction.error.detail);
    const { overlaysOf, details } = targetOf(task).answer(prediction, classes, preview);
    const toggle = overlaysOf && h("label.small", h("input", { type: "checkbox", checked: true }), " Show the answer");
    const name = `${prediction.filename}${files ? ` and ${count(files.length - 1, "more file")}` : ""}`;
    const view = preview && (await layersView(preview, { overlaysOf, alt: prediction.filename, tools: toggle }));
    return h(`div.stack.${overlaysOf ? "" : "alone"}`, view, details, h("p.soft.small", `${name}, by version ${version} on ${runtime}`));
  };
  const tooMany = predictions.length > MOST_SHOWN && note("warn", `Only the first ${MOST_SHOWN} of ${count(predictions.length, "answer")} are shown.`);
  return [tooMany, await Promise.all(predictions.slice(0, MOST_SHOWN).map(shown))];
}
