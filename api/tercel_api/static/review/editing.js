// A reviewed sample in the labelling editor.

import { get, path } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { attempt } from "../common/parts.js";
import { keyed } from "../labelling/controls.js";
import { editorFor, focusEditor } from "../labelling/editor.js";

const POLL_MILLISECONDS = 400;

/** A data set that was only just made for the job has yet to read its files. */
async function ready(address) {
  for (;;) {
    const set = await get(address);
    if (set.classes) return set;
    if (set.status === "failed") throw new Error(set.error?.detail ?? "The data set's check was cancelled.");
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

/** Settles once it is open. What is saved replaces the whole label, unless somebody has changed that meanwhile. */
export async function edit(decisions, name) {
  const address = path`/datasets/${await decisions.linkedDataset()}`;
  const set = await ready(address);
  const [sample] = (await get(`${address}/samples`, { sample: name, revision: set.revision })).items;
  if (!sample || set.task !== decisions.job.task) throw new Error("The data set does not list this sample. If it is excluded, undo that first.");
  if (sample.slices) throw new Error("A volume's mask cannot be redrawn here. Correct its file, or exclude it.");
  const dialog = h("dialog", { "aria-label": "Edit the label", onclose: () => dialog.remove() });
  const save = attempt(async ({ isAsStarted, ...decision }) => {
    if (!isAsStarted) await decisions.decide({ sample: name, ...decision }, set.revision);
    dialog.close();
  });
  const more = (keys) => keyed(keys, "Cancel", "", () => dialog.close());
  const element = await editorFor(set, sample, sample, { save, more, top: h("p.soft.small.name", name) });
  fill(document.body.appendChild(dialog), element);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  dialog.showModal();
  focusEditor(element);
}
