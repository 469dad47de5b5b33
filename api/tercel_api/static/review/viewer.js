// One sample, large, with a key for each decision.

import { fill, h } from "../common/dom.js";
import { count, score } from "../common/format.js";
import { picture, select, toast } from "../common/parts.js";
import { targetOf, taskOf } from "../tasks.js";
import { decisionWords } from "./decisions.js";

const CLASSES_WITH_KEYS = 9;
const LOOK_AHEAD = 3;

export function viewer({ job, items, decisions, loadMore, hasMore, onClose }) {
  const dialog = h("dialog", { "aria-label": "Review a sample", tabindex: -1, onclose: () => onClose(at) });
  const decided = []; // Positions, so that undoing goes back to the sample that was just left.
  let at = 0;
  let keys = {};
  let queue = Promise.resolve();

  // Keys that are pressed faster than the service answers are carried out in their order.
  const enqueue = (work) => (queue = queue.then(work).catch((error) => toast(error.message)));
  const go = async (to) => {
    if (to >= items.length - LOOK_AHEAD) await loadMore();
    at = Math.min(items.length - 1, Math.max(0, to));
    draw();
  };
  const decide = (decision, stays) => async () => {
    await decisions.decide([decision]);
    decided.push(at);
    await go(at + (stays ? 0 : 1));
  };
  const latest = (position) => decisions.about(items[position].sample, items[position].box);
  const undo = async () => {
    const position = latest(at) ? at : decided.findLast(latest);
    if (position === undefined) return;
    await decisions.undo(latest(position));
    await go(position);
  };

  function draw() {
    const item = items[at];
    const { sample } = item;
    keys = {};
    const button = (label, key, work, classes = "", shown = key.toUpperCase()) => {
      if (key) keys[key] = work;
      const attributes = { type: "button", onclick: () => enqueue(work), "aria-keyshortcuts": key || null, "data-key": key || label };
      return h(`button.${classes}`, attributes, label, key && shown && h("kbd", { "aria-hidden": "true" }, shown));
    };
    const relabel = (label) => decide({ sample, action: "relabel", label });
    const classChoices = () => {
      if (job.classes.length <= CLASSES_WITH_KEYS) return job.classes.map((name, index) => button(name, `${index + 1}`, relabel(name)));
      const choice = select(job.classes.map((name) => [name, name]), item.prediction ?? item.suggested, { "aria-label": "Class" });
      return [choice, button("Relabel", "r", () => relabel(choice.value)())];
    };
    const boxes = item.boxOffers.filter(([, offer]) => !decisions.about(sample, offer.box)?.box);
    const hadFocus = document.activeElement;
    fill(
      dialog,
      h(
        "div.stack",
        h(
          "div.row.apart",
          h("span.soft.small", `${count(at + 1)} of ${count(items.length)}${hasMore() ? "+" : ""}`),
          h("div.row", button("Back", "ArrowLeft", () => go(at - 1), "quiet", "←"), button("Next", "ArrowRight", () => go(at + 1), "quiet", "→"), button("Close", "", () => dialog.close())),
        ),
        h("div.stack.tight", { "aria-live": "polite" }, h("div.row", h("p", item.caption()), latest(at) && h("span.badge.good", decisionWords(latest(at)))), h("p.soft.small", sample)),
        pictures(job, item),
        h(
          "div.stack.tight.decide",
          h(
            "div.row",
            item.offers.map(([label, offer]) => button(label, "a", decide(offer), "primary")),
            button(targetOf(job.task).confirmLabel, "c", decide({ sample, action: "confirm" })),
            button("Exclude", "x", decide({ sample, action: "exclude" })),
            (latest(at) || decided.some(latest)) && button("Undo", "u", undo, "quiet"),
          ),
          taskOf(job.task).corrections.includes("relabel") && h("div.row.small", h("span.soft", "Relabel as"), classChoices()),
          boxes.length > 0 && h("div.row.small.single", h("span.soft", "Accept a spurious box"), boxes.map(([label, offer]) => button(label, "", decide(offer, true)))),
        ),
      ),
    );
    if (!hadFocus?.isConnected && !dialog.contains(document.activeElement)) dialog.focus();
    for (const url of [items[at + 1]?.image_url, items[at + 1]?.heat_map_url]) if (url) new Image().src = url;
  }

  dialog.addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isHeld = event.repeat && !key.startsWith("Arrow");
    if (event.ctrlKey || event.metaKey || event.altKey || isHeld || event.target.matches("select")) return;
    enqueue(() => keys[key]?.());
  });
  const open = (position) => {
    at = position;
    draw();
    dialog.showModal();
    dialog.focus();
  };
  return { element: dialog, open };
}

function pictures(job, item) {
  const shown = (url, caption) => h("figure", picture(url, caption ?? item.sample), caption && h("figcaption", caption));
  const neighbour = ({ image_url: url, sample, label, similarity }) =>
    h("figure", { title: sample }, url && h("img", { src: url, alt: sample }), h("figcaption", h("strong", label), `Similarity ${score(similarity)}`));
  const first = item.heat_map_url ? "The image" : item.box && "The suggested box is orange, and the given ones green";
  return [
    h(`div.shown.${targetOf(job.task).name}`, shown(item.image_url, first), item.heat_map_url && shown(item.heat_map_url, "Where the model looked")),
    item.nearest && h("div.stack.tight", h("span.soft.small", "The nearest training images"), h("div.nearest", item.nearest.map(neighbour))),
  ];
}
