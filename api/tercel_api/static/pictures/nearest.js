// The training images that are nearest to a mistake. Each opens as an item of its own.

import { h } from "../common/dom.js";
import { score } from "../common/format.js";
import { pair, picture } from "../common/parts.js";
import { trains } from "../tasks.js";

const HEADING = "The nearest training images";

/** For a mistake, or for one of its neighbours, whose button then leads back. `marksOf` gives what was decided about one. */
export function nearestImages(job, item, show, marksOf) {
  const mistake = item.mistake ?? item;
  // An evaluation's corrections go to the data that it scored, where the same name may be another image.
  const isReadOnly = !trains(job);
  const button = ({ sample, label, similarity, image_url: url }) => {
    const advice = isReadOnly && h("span.soft", "It is in the training data, so correct it from the training job.");
    const caption = () => [pair(["Training image, labelled", label], [`Similarity to ${mistake.sample}`, score(similarity)]), advice];
    const opened = { sample, image_url: url, suggested: label, caption, offers: [], boxOffers: [], mistake, isReadOnly };
    const isOpen = item !== mistake && item.sample === sample;
    const attributes = { type: "button", title: sample, "data-key": sample, "aria-pressed": `${isOpen}`, onclick: ({ detail }) => detail > 1 || show(isOpen ? mistake : opened) };
    return h("button", attributes, picture(url, sample), h("span", h("strong", label), h("span.soft", `Similarity ${score(similarity)}`), marksOf(opened)));
  };
  return mistake.nearest && h("div.nearest", { role: "group", "aria-label": HEADING }, h("span.soft", HEADING), mistake.nearest.map(button));
}
