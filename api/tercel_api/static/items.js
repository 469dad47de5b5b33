// Bad cases and suspect labels in one shape, for the gallery and the viewer.

import { h } from "./dom.js";
import { percent, score, words } from "./format.js";

const strong = (text) => h("strong", text);
const entry = (label, value) => h("span", h("span.soft", label), " ", strong(value));
const pair = (...parts) => h("span.pair", entry(...parts.slice(0, 2)), " ", entry(...parts.slice(2)));
const boxOffer = (sample, label, box) => ({ sample, action: "accept_box", label, box });

/** `offers` are the decisions that follow the model, each with its words; the first has a key. */
export function itemOfCase(task, bad) {
  const { sample, truth, prediction } = bad;
  const item = { ...bad, offers: [] };
  if (task === "classification") {
    const isRight = bad.kind === "correct";
    item.words = () => pair("Labelled", truth, `Predicted, ${percent(bad.confidence)}`, prediction);
    if (!isRight) item.offers = [[`Relabel as ${prediction}`, { sample, action: "relabel", label: prediction }]];
  } else if (bad.kind === "correct") {
    item.words = () => "No error";
  } else if (task === "segmentation") {
    item.words = () => [strong(`Dice ${score(bad.dice[bad.failed_class])}`), " for ", strong(bad.failed_class), `: mostly ${truth} taken for ${prediction}`];
  } else {
    const kinds = new Map();
    for (const { kind } of bad.errors) kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
    item.words = () => [...kinds].map(([kind, number], at) => [at > 0 && ", ", strong(`${number}`), ` ${words(kind)}`]);
    item.boxOffers = bad.errors
      .filter((error) => error.kind === "spurious")
      .map((error) => [`${error.prediction} ${error.score.toFixed(2)}`, boxOffer(sample, error.prediction, error.predicted_box)]);
  }
  return item;
}

export function itemOfIssue(issue) {
  const { sample, given, suggested, box } = issue;
  const sure = ` (${percent(issue.score)})`;
  const [text, offer] = {
    wrong_label: [
      () => pair("Labelled", given, `Suggested, ${percent(issue.score)}`, suggested),
      [`Relabel as ${suggested}`, { sample, action: "relabel", label: suggested }],
    ],
    missing_box: [() => ["No box on this ", strong(suggested), sure], ["Accept the box", boxOffer(sample, suggested, box)]],
    disputed_mask: [() => [strong(`${percent(issue.score)} disputed`), `: the model sees ${suggested} where the mask has ${given}`]],
  }[issue.kind];
  return { ...issue, words: text, offers: offer ? [offer] : [] };
}

export function picture(url, alt) {
  return url ? h("img.picture", { src: url, alt, loading: "lazy" }) : h("span.picture", "No picture was kept");
}
