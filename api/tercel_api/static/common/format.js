// Numbers, times and names in words.

const WORDS = {
  map: "mAP", map50: "mAP50", ap: "AP", ap50: "AP50", dice: "Dice", iou: "IoU", hd95: "HD95", f1: "F1",
  macro_f1: "macro F1", top5: "top-5 accuracy", val: "validation", train: "training", lr: "learning rate",
  evaluate: "evaluation", predict: "prediction", voc: "VOC", coco: "COCO", yolo: "YOLO",
};
export const UNFINISHED = ["queued", "running", "cancelling"];

export const words = (name) => (Object.hasOwn(WORDS, name) ? WORDS[name] : name.replaceAll("_", " "));
export const title = (name) => words(name).replace(/^(?!mAP)./, (letter) => letter.toUpperCase());
export const score = (value) => (value == null ? "–" : value.toFixed(3));
export const change = (value) => (value == null ? "–" : `${value < 0 ? "−" : "+"}${score(Math.abs(value))}`);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number, noun) => `${number.toLocaleString()}${noun ? ` ${noun}${number === 1 ? "" : "s"}` : ""}`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function stage({ phase, epoch, epochs, fraction, phase_fraction: part, eta_seconds: left }) {
  if (!["training", "validating"].includes(phase) || !epoch) return { text: title(phase), share: part };
  return { text: `Epoch ${epoch} of ${epochs}${left ? `, ${duration(left)} left` : ""}`, share: fraction };
}
