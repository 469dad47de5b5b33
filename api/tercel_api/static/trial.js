// Drop a file, and see what a model makes of it.

import { formWith, post, withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { count, percent } from "./format.js";
import { attempt, bar, dropZone, field, note, select, swatch } from "./parts.js";

const COLOURS = [
  [240, 228, 66], [0, 200, 150], [230, 70, 70], [150, 120, 255], [160, 220, 60], [255, 170, 200], [0, 220, 230], [180, 130, 70],
];
const LARGEST_OVERLAY = 1024;
const MASK_OPACITY = 130;

const colourOf = (index) => COLOURS[index % COLOURS.length];
const css = (index) => `rgb(${colourOf(index).join()})`;

export function trial(model, chosen) {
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
      const { classes } = model.versions.find((each) => each.version === answer.model.version);
      const footer = h("p.soft.small", `${file.name}, by version ${answer.model.version} on ${answer.model.runtime}`);
      fill(result, await drawn(answer.predictions[0], classes, (shownUrl = URL.createObjectURL(file))), footer);
    } catch (error) {
      fill(result, note("bad", error.message));
    }
  }
  const zone = dropZone("Drop an image here, or choose one", model.task === "segmentation" ? "Or a NIfTI volume" : "It is not stored", predict);
  return h("div.columns", h("div.stack", h("div.row", field("Model", version)), zone), result);
}

async function drawn(prediction, classes, url) {
  if (prediction.mask_nifti) {
    const href = URL.createObjectURL(blobOf(prediction.mask_nifti));
    const download = h("a.button.primary", { href, download: `${prediction.filename.replace(/\.nii.*/, "")}_predicted.nii.gz` }, "Download the mask");
    return [note("good", "The volume is segmented. Open the mask over it in a NIfTI viewer."), h("div.row", download)];
  }
  const image = h("img", { src: url, alt: prediction.filename });
  // A browser shows fewer formats than the service reads.
  const canShow = await image.decode().then(() => true, () => false);
  const [overlay, words] = prediction.boxes ? boxes(prediction, classes) : prediction.mask_png ? await mask(prediction) : [null, labels(prediction)];
  return [canShow && h(`div.tried.${overlay ? "" : "alone"}`, image, overlay), words];
}

function labels({ top, abstain, unfamiliar }) {
  return [
    unfamiliar && note("warn", "This image is unlike the training data, so the answer may mean nothing."),
    abstain && note("warn", "The model is too unsure to answer within its tolerated error rate."),
    top.map(({ label, score }, at) => h("div.stack.tight", h("div.row.apart", h(at ? "span" : "strong", label), h("span.soft", percent(score))), bar(score, label))),
  ];
}

function boxes({ boxes: found, width, height }, classes) {
  const frame = ({ label, xmin, ymin, xmax, ymax }) =>
    h("rect", { x: xmin, y: ymin, width: xmax - xmin, height: ymax - ymin, style: { stroke: css(classes.indexOf(label)) } });
  const counts = classes.map((name) => found.filter((box) => box.label === name).length);
  const legend = classes.map((name, at) => counts[at] > 0 && swatch(css(at), `${count(counts[at])} ${name}`));
  const svg = h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, found.map(frame));
  return [svg, h("div.row.legend", found.length ? legend : "Nothing was found.")];
}

async function mask({ mask_png: png, classes, width, height }) {
  const scale = Math.min(1, LARGEST_OVERLAY / Math.max(width, height));
  const canvas = h("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = false; // A mean of two classes' numbers would be a third's.
  context.drawImage(await createImageBitmap(blobOf(png), { colorSpaceConversion: "none" }), 0, 0, canvas.width, canvas.height);
  const pixels = context.getImageData(0, 0, canvas.width, canvas.height);
  const areas = classes.map(() => 0);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const index = pixels.data[at];
    areas[index] += 4 / pixels.data.length;
    pixels.data.set(index ? [...colourOf(index - 1), MASK_OPACITY] : [0, 0, 0, 0], at);
  }
  context.putImageData(pixels, 0, 0);
  const legend = classes.map((name, at) => at > 0 && areas[at] > 0 && swatch(css(at - 1), `${name} ${percent(areas[at])}`));
  return [canvas, h("div.row.legend", legend.some(Boolean) ? legend : "Nothing was found.")];
}

const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
