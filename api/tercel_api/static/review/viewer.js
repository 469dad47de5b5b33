// One sample, large, with a key for each decision.

import { fill, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { toast } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { holdingWrites, writeButton } from "../common/writes.js";
import { nearestImages } from "../pictures/nearest.js";
import { samplePictures } from "../pictures/sample.js";
import { targetOf } from "../tasks.js";
import { choices } from "./choices.js";
import { decisionWords } from "./decisions.js";
import { edit } from "./editing.js";

const LOOK_AHEAD = 3;
const KEYS_FOR_ANY_ITEM = ["ArrowLeft", "ArrowRight", "u"];

export const marks = (decisions, item) => !item.isReadOnly && decisions.marks(item).map((words) => h("span.badge.good", words));

export function viewer({ job, items, decisions, loadMore, hasMore, onClose }) {
  const dialog = h("dialog", { "aria-label": "Review a sample", tabindex: -1, onclose: () => onClose(at) });
  let at = 0;
  let item; // The one in sight: `items[at]`, or one that was opened from it.
  let keys = {};
  let queue = Promise.resolve();
  let failures = 0;

  /** Input during a save waits for it. It is dropped if the save fails, or if it was meant for an item that is no longer in sight. */
  const enqueue = (work, isForAnyItem) => {
    const [seen, failuresSeen] = [item, failures];
    const run = () => {
      if (failures !== failuresSeen) return;
      return item === seen || isForAnyItem ? work() : toast("A key that was pressed during the save was ignored.");
    };
    const fail = (error) => {
      failures += 1;
      toast(error.message);
    };
    return (queue = queue.then(run).catch(fail));
  };
  const show = (shown) => {
    item = shown;
    draw();
  };
  const go = async (to) => {
    if (to >= items.length) await loadMore();
    else if (to >= items.length - LOOK_AHEAD) loadMore().catch((error) => toast(error.message));
    show(items[(at = Math.min(items.length - 1, Math.max(0, to)))]);
  };
  const back = () => go(item === items[at] ? at - 1 : at);
  const decide = async (decision, stays) => {
    const { corrections, unchanged } = await decisions.decide(decision);
    if (unchanged) toast(`Nothing changed: “${decisionWords(corrections[0])}” was decided before.`);
    else if (decision.box && decisions.stateOf(decision.sample).status === "excluded") toast("The image stays excluded.");
    if (stays || item !== items[at]) return;
    await loaded(items[at + 1]?.image_url); // No key can then decide about a picture that is still blank.
    await go(at + 1);
  };
  const undo = async () => {
    const { corrections, words } = await decisions.undo();
    toast(words);
    const isAbout = ({ sample, box }) => corrections.some((each) => each.sample === sample && (!box || !each.box || `${box}` === `${each.box}`));
    if (!isAbout(item) && items.some(isAbout)) await go(items.findIndex(isAbout));
  };

  function draw() {
    keys = { ArrowLeft: back, ArrowRight: () => go(at + 1) };
    const hint = (key) => key && h("kbd", { "aria-hidden": "true" }, key);
    const move = (label, key, arrow) =>
      h("button.quiet", { type: "button", onclick: () => enqueue(keys[key], true), "aria-keyshortcuts": key }, label, hint(arrow));
    const write = (label, key, work, classes, attributes) => {
      if (key) keys[key] = () => holdingWrites(work);
      const named = { "aria-keyshortcuts": key || null, "data-key": key || label, ...attributes };
      return writeButton([label, hint(key.toUpperCase())], () => enqueue(work), classes, named);
    };
    const choice = (label, key, decision, { stays, classes, attributes } = {}) => write(label, key, () => decide(decision(), stays), classes, attributes);
    const hadFocus = document.activeElement;
    fill(
      dialog,
      h(
        "div.stack",
        h(
          "div.row.apart",
          h("span.soft.small", `${count(at + 1)} of ${count(items.length)}${hasMore() ? "+" : ""}`),
          h("div.row", move("Back", "ArrowLeft", "←"), move("Next", "ArrowRight", "→"), h("button", { type: "button", onclick: () => dialog.close() }, "Close")),
        ),
        h("div.stack.tight", { "aria-live": "polite" }, h("div.row", h("p", item.caption()), marks(decisions, item)), h("p.soft.small", item.sample)),
        h("div.judged", samplePictures(targetOf(job.task), item), nearestImages(job, item, (other) => enqueue(() => show(other)), (other) => marks(decisions, other))),
        canWrite() && !item.isReadOnly && choices(item, decisions, choice, write("Undo", "u", undo, "quiet", { hidden: !decisions.lastAction }), () => write("Edit", "e", () => edit(decisions, item.sample))),
      ),
    );
    if (!hadFocus?.isConnected && !dialog.contains(document.activeElement)) dialog.focus();
    for (const url of [items[at + 1]?.image_url, items[at + 1]?.heat_map_url]) loaded(url);
  }

  dialog.addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isHeld = event.repeat && !key.startsWith("Arrow");
    if (event.ctrlKey || event.metaKey || event.altKey || isHeld || event.target.matches("select, [type=number]")) return;
    if (key === "Escape" && item !== items[at]) {
      event.preventDefault();
      enqueue(back);
    }
    if (Object.hasOwn(keys, key)) enqueue(() => keys[key]?.(), KEYS_FOR_ANY_ITEM.includes(key));
  });
  decisions.addEventListener("change", () => dialog.open && draw());
  const open = (position) => {
    show(items[(at = position)]);
    dialog.showModal();
    dialog.focus();
  };
  return { element: dialog, open };
}

const loaded = (url) => url && Object.assign(new Image(), { src: url }).decode().catch(() => {});
