// Tasks that give each pixel or voxel a class.

import { h } from "../common/dom.js";
import { percent, score } from "../common/format.js";
import { note, strong, swatch } from "../common/parts.js";
import { cssColour, rgb } from "./colours.js";

const LARGEST_OVERLAY = 1024;
const OPACITY = 130;

export default {
  name: "masks",
  counted: "Masks",
  mistakesTitle: "With any error",
  fileHint: "Or a NIfTI volume",
  metricsShown: 2,
  classColumns: () => ["dice", "iou", "hd95", "cases"],
  filterLabels: (job) => job.classes,
  errorKinds: () => ["missed", "spurious", "wrong_class"],

  badCase: ({ kind, dice, failed_class: worst, truth, prediction }) => ({
    caption: () => (kind === "correct" ? "No error" : [strong(`Dice ${score(dice[worst])}`), " for ", strong(worst), `: mostly ${truth} taken for ${prediction}`]),
  }),

  suspect: (issue) => ({
    caption: () => [strong(`${percent(issue.score)} disputed`), `: the model sees ${issue.suggested} where the mask has ${issue.given}`],
  }),

  answer: (prediction) => (prediction.mask_nifti ? volumeAnswer(prediction) : imageAnswer(prediction)),
};

function volumeAnswer({ mask_nifti: mask, filename }) {
  const attributes = { href: URL.createObjectURL(blobOf(mask)), download: `${filename.replace(/\.nii.*/, "")}_predicted.nii.gz` };
  const download = h("a.button.primary", attributes, "Download the mask");
  return { details: [note("good", "The volume is segmented. Open the mask over it in a NIfTI viewer."), h("div.row", download)] };
}

async function imageAnswer({ mask_png: png, classes, width, height }) {
  const scale = Math.min(1, LARGEST_OVERLAY / Math.max(width, height));
  const canvas = h("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = false; // Pixels are class indices, which must not be interpolated.
  context.drawImage(await createImageBitmap(blobOf(png), { colorSpaceConversion: "none" }), 0, 0, canvas.width, canvas.height);
  const pixels = context.getImageData(0, 0, canvas.width, canvas.height);
  const areas = classes.map(() => 0);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const index = pixels.data[at];
    areas[index] += 4 / pixels.data.length;
    pixels.data.set(index ? [...rgb(index - 1), OPACITY] : [0, 0, 0, 0], at);
  }
  context.putImageData(pixels, 0, 0);
  const legend = classes.map((name, at) => at > 0 && areas[at] > 0 && swatch(cssColour(at - 1), `${name} ${percent(areas[at])}`));
  return { overlay: canvas, details: h("div.row.legend", legend.some(Boolean) ? legend : "Nothing was found.") };
}

const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
