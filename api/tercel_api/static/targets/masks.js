// Tasks that give each pixel or voxel a class.

import { fill, h } from "../common/dom.js";
import { number, percent, score } from "../common/format.js";
import { strong, swatch } from "../common/parts.js";
import { layersView } from "../pictures/layers.js";
import { css, rgb } from "./colours.js";
import { ERRORS, difference, outlined, readMask } from "./mask_overlays.js";

export default {
  name: "masks",
  counted: "Masks",
  mistakesTitle: "With any error",
  fileHint: "Or a volume, or all the files of one scan",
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

  async showLayers(element, layers, { dice }) {
    const overlaysOf = async (slice) => {
      const [truth, prediction] = await Promise.all([slice.truth_png, slice.prediction_png].map(readMask));
      return [null, outlined(truth), outlined(prediction), difference(truth, prediction)];
    };
    const classes = legend(layers, (name) => dice && Object.hasOwn(dice, name) && ` (Dice ${score(dice[name])})`);
    const errors = Object.entries(ERRORS).map(([kind, colour]) => swatch(css(colour), kind));
    const view = await layersView(layers, { captions: ["Image", "Truth", "Prediction", "Difference"], overlaysOf });
    fill(element, view, h("div.row.legend", classes, errors, dice && layers.depth > 1 && h("span.soft", "Dice is of the whole volume")));
  },

  answer({ mask_png: png, mask_nifti: nifti, filename, sizes, size_unit: unit }, _, preview) {
    const measured = (name) => (sizes ? `, ${number(sizes[name])} ${unit === "mm3" ? "mm³" : "mm²"}` : "");
    const found = legend(preview, (name) => `: ${area(preview.areas[name])} of the ${nifti ? "volume" : "image"}${measured(name)}`);
    const download = `${filename.replace(/\.\w+(\.gz)?$/, "")}_predicted.${nifti ? "nii.gz" : "png"}`;
    const file = h("a.button", { href: `data:application/octet-stream;base64,${nifti ?? png}`, download }, "Download the mask");
    return {
      overlaysOf: async (slice) => [outlined(await readMask(slice.prediction_png))],
      details: h("div.row.apart", h("div.row.legend", found.length ? found : "Nothing was found."), file),
    };
  },
};

const legend = ({ classes, areas }, detailOf) => Object.keys(areas).map((name) => swatch(css(rgb(classes.indexOf(name) - 1)), name, detailOf(name)));

/** A small structure must not read as 0%. */
const area = (share) => `${Number((100 * share).toPrecision(2))}%`;
