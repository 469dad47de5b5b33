// Tasks that say whether an image differs from good ones, and where.

import { number, percent, title } from "../common/format.js";
import { note, strong } from "../common/parts.js";
import { painted, readMask } from "./mask_overlays.js";

// A heat map has this grey at the threshold. The overlay rises from clear to red between the others.
const [CLEAR, THRESHOLD, RED] = [96, 128, 160];

export default {
  name: "heat_maps",
  counted: "Images",
  mistakesTitle: "Misses and false alarms",
  confirmLabel: "The label is right",
  metricsShown: 2,
  classColumns: () => ["auroc", "flagged", "support"],
  filterLabels: (job) => [...job.classes, "anomalous"],
  errorKinds: () => ["missed", "false_alarm"],

  badCase: ({ kind, truth, error }, job) => ({
    caption: () => [strong(title(kind)), `: ${truth}, at ${percent(truth === job.classes[0] ? error : 1 / error)} of the threshold`],
  }),

  suspect: ({ sample }) => ({
    caption: () => [strong("Unlike the other good images"), ". A fault here would hide all like it."],
    offers: [["Leave it out", { sample, action: "exclude" }]],
  }),

  answer({ anomalous, score, threshold, heat_png: png }) {
    const overlaysOf = async () => {
      const heat = await readMask(png);
      const colourAt = (at) => {
        const grey = Math.min(heat.values[at], RED);
        return grey > CLEAR && [255, Math.min(220, (220 * (RED - grey)) / (RED - THRESHOLD)), 0, (170 * (grey - CLEAR)) / (RED - CLEAR)];
      };
      return [painted(heat, colourAt)];
    };
    const words = `Its score is ${number(score)}, and the threshold ${number(threshold)}.`;
    return { overlaysOf, details: note(anomalous ? "bad" : "good", strong(anomalous ? "Anomalous. " : "Like the good ones. "), words) };
  },
};
