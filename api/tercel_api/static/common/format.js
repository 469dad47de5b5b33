// Numbers, times and names in words.

const WORDS = {
  map: "mAP", map50: "mAP50", ap: "AP", ap50: "AP50", dice: "Dice", iou: "IoU", hd95: "HD95", f1: "F1",
  mask_map: "mask mAP", mask_map50: "mask mAP50", mae: "mean error", rmse: "RMSE", spearman: "rank correlation",
  auroc: "AUROC", pixel_auroc: "pixel AUROC", planted_auroc: "AUROC on planted faults",
  macro_f1: "macro F1", top5: "top-5 accuracy", val: "validation", train: "training", lr: "learning rate",
  cross_validating: "cross-validating", evaluate: "evaluation", predict: "prediction", voc: "VOC", coco: "COCO", yolo: "YOLO", cvat: "CVAT", label_studio: "Label Studio",
};
const FITTING = ["caching", "fitting_head", "training", "validating"];
export const UNFINISHED = ["queued", "running", "cancelling"];

export const words = (name) => (Object.hasOwn(WORDS, name) ? WORDS[name] : name.replaceAll("_", " "));
export const title = (name) => words(name).replace(/^(?!mAP)./, (letter) => letter.toUpperCase());
export const score = (value) => (value == null ? "–" : value.toFixed(3));
export const number = (value) => value.toLocaleString([], { maximumSignificantDigits: 4 });
export const change = (value) => (value == null ? "–" : `${value < 0 ? "−" : "+"}${score(Math.abs(value))}`);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const latency = (ms) => (ms == null ? "–" : `${ms < 100 ? ms.toFixed(1) : Math.round(ms)} ms`);
export const count = (number, noun) => `${number.toLocaleString()}${noun ? ` ${noun}${number === 1 ? "" : "s"}` : ""}`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Where several candidates compete, it names the running one, which has no `seconds` yet. */
export function stage({ phase, epoch, epochs, step, fraction, phase_fraction: part, eta_seconds: left }, candidates = []) {
  const running = candidates.length > 1 && FITTING.includes(phase) && !candidates.at(-1).seconds && candidates.at(-1);
  const named = (text) => (running ? `Candidate ${candidates.length}: ${text.toLowerCase()}` : text);
  if (!["training", "validating"].includes(phase) || !epoch || (running && step <= running.first_step)) return { text: named(title(phase)), share: part };
  return { text: named(`Epoch ${epoch} of ${epochs}${left ? `, ${duration(left)} left` : ""}`), share: fraction };
}
