// A data set's queue, one image at a time.

import { get, path, post } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { action, heading, link, note, state, toast } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { taskOf } from "../tasks.js";
import { keyed } from "./controls.js";
import { editorFor, focusEditor, hasEditor } from "./editor.js";
import { gridEditor } from "./grid.js";

// So many are held from other labellers. The queue is asked again after every few, as it learns.
const [AHEAD, ASKED_EVERY] = [12, 3];

export async function labellingPage(page, id) {
  const address = path`/datasets/${id}`;
  const set = await get(address);
  const back = h("a.button", { href: `#${address}` }, "Back to the data set");
  if (!canWrite()) return state("Your token only reads", "To label, sign out and give a token that may write.", back);
  if (!set.classes) return state("The data set is not ready", "Its images can be labelled once they have been read.", back);
  if (!hasEditor(set.task)) return state("This task has no editor", "Its labels can be sent as corrections.", back);
  const labeller = (sessionStorage.labeller ??= crypto.getRandomValues(new Uint32Array(2)).join("-"));
  const [place, progress, warnings] = [h("div.slot"), h("span", { role: "status" }), h("div.slot")];
  const [passed, saved] = [new Set(), []];
  const hasGrid = taskOf(set.task).corrections.includes("relabel");
  let [upcoming, skipped, isBusy, isGrid] = [[], 0, false, false];

  async function ask() {
    const queue = await get(`${address}/queue`, { labeller, limit: AHEAD + skipped, similar: hasGrid });
    upcoming = queue.items.map((item) => ({ ...item, revision: queue.revision }));
    fill(warnings, queue.warnings.map(({ detail }) => note("warn", detail)));
    return queue;
  }

  /** Keys that come during a save or a load are dropped, as they were not meant for the next image. */
  const alone = (work) => async (...given) => {
    if (isBusy) return;
    isBusy = place.ariaBusy = true;
    try {
      await work(...given);
    } catch (error) {
      toast(error.message);
    } finally {
      isBusy = place.ariaBusy = false;
    }
  };

  async function next() {
    const first = () => upcoming.find(({ sample }) => !passed.has(sample));
    const queue = !first() && (await ask());
    if (first()) return show(first());
    const twins = queue.near_twins ? ` ${count(queue.near_twins, "near twin")} of other images need none.` : "";
    const again = skipped > 0 && action("Show the skipped again", page.reload);
    fill(place, state("No image is waiting for a label", `Others may be labelling some.${twins} Train on the data set's page.`, h("div.row", saved.length > 0 && action("Undo", undo), again, back)));
  }

  async function show(item) {
    const save = alone(({ isAsStarted, samples = [item.sample], ...decision }) => store(item, samples, { ...decision, origin: isAsStarted && item.suggested ? "accepted" : "drawn" }));
    const skip = alone(() => (passed.add(item.sample), skipped++, next()));
    const toggleGrid = alone(() => ((isGrid = !isGrid), show(item)));
    const similar = item.similar.filter(({ sample }) => !passed.has(sample));
    const more = (keys) => [
      keyed(keys, "Skip", "s", skip),
      keyed(keys, "Exclude", "x", alone(() => store(item, [item.sample], { action: "exclude" }))),
      similar.length > 0 && keyed(keys, "Similar images", "g", toggleGrid, { "aria-pressed": `${isGrid}` }),
    ];
    const top = h("div.stack.tight", h("p", item.reason), h("p.soft.small.name", item.sample));
    const options = { save, undo, more, top, ...(isGrid && similar.length > 0 && { build: gridEditor }) };
    const element = await editorFor(set, { ...item, similar }, item.suggested, options).catch((error) => state("This image cannot be shown", error.message, action("Skip it", skip)));
    if (page.signal.aborted) return;
    fill(place, element);
    progress.textContent = `${count(saved.reduce((sum, { samples }) => sum + samples.length, 0))} labelled here`;
    requestAnimationFrame(() => focusEditor(element));
    if (element.isConnected) focusEditor(element);
    const following = upcoming.find(({ sample }) => sample !== item.sample && !passed.has(sample));
    if (following) get(following.image_url).catch(() => {});
  }

  async function store(item, samples, decision) {
    try {
      const corrections = samples.map((sample) => ({ sample, ...decision }));
      const { revision } = await post(`${address}/corrections`, { corrections, expected_revision: item.revision });
      saved.push({ item, samples, revision });
    } catch (error) {
      if (error.code !== "decisions_changed") throw error;
      toast(`Someone else has just labelled ${samples.length > 1 ? "one of these" : "this image"}, so yours was not stored.`);
      upcoming = [];
      return next();
    }
    for (const sample of samples) passed.add(sample);
    if (saved.length % ASKED_EVERY === 0) ask().catch(() => {});
    await next();
  }

  const undo = alone(async () => {
    if (!saved.length) return toast("None of your labels is left to undo.");
    const { item, samples, revision: made } = saved.at(-1);
    const { revision } = await post(`${address}/undo`, { revision: made, expected_revision: made });
    saved.pop();
    for (const sample of samples) passed.delete(sample);
    upcoming = [];
    await show({ ...item, revision });
  });

  await next();
  return [heading(`Label ${set.name}`, { facts: [progress], actions: link(`#${address}`, "Back to the data set") }), warnings, place];
}
