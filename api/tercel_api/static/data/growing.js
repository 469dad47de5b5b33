// What a data set's page offers for labelling it, and for adding images and classes to it.

import { call, everything, path, post, upload, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { count, percent, when, words } from "../common/format.js";
import { bar, card, dropZone, field, note, select, table, toast } from "../common/parts.js";
import { writeButton, writeForm } from "../common/writes.js";
import { taskOf } from "../tasks.js";

const sending = (place) => (share) => fill(place, h("div.stack.tight", h("span.small", `Uploading: ${percent(share)}`), bar(share, "Upload")));

export function labelling(page, set) {
  const [address, outcome] = [path`/datasets/${set.id}`, h("div.slot")];
  if (!set.splits.unlabelled) return null;
  const start = h("a.button.primary.for-writers", { href: `#${address}/label` }, "Label them");
  const download = (format) => h("a.button", { href: withQuery(`${address}/queue/export`, { format }), target: "_blank" }, `The next 100 for ${words(format)}`);
  const isReviewed = h("input", { type: "checkbox" });
  const take = async (file) => {
    const { corrections, warnings } = await upload(withQuery(`${address}/queue/import`, { reviewed: isReviewed.checked }), [file], sending(outcome), page.signal).finally(() => fill(outcome));
    toast(`Imported ${count(corrections.length, "label")}.`);
    if (warnings.length) fill(outcome, warnings.map(({ detail }) => note("warn", detail)));
    else page.reload();
  };
  const elsewhere = h(
    "details.for-writers",
    h("summary", "Label in another tool"),
    h(
      "div.stack.tight",
      h("div.row", ["cvat", "label_studio"].map(download)),
      h("label.small", isReviewed, " In CVAT I looked at every image, also those that I left as they were"),
      dropZone("Drop the tool's export here, or choose it", "CVAT for images, or Label Studio's JSON", take),
      outcome,
    ),
  );
  const waiting = h("p", `${count(set.splits.unlabelled, "image")} ${set.splits.unlabelled > 1 ? "wait" : "waits"} for a label. The queue brings those first that teach a model most.`);
  return card(null, h("div.row.apart", waiting, start), taskOf(set.task).target !== "numbers" && elsewhere);
}

export async function additions(page, set) {
  const [address, progress] = [path`/datasets/${set.id}`, h("div.slot")];
  const named = taskOf(set.task).corrections.includes("relabel") ? set.classes.map((name) => [`=${name}`, `All are ${name}`]) : [];
  const labels = select([["", "As the files say"], ["none", "None: they are to be labelled"], ...named], "");
  const chosen = () => (labels.value === "none" ? { labelled: false } : labels.value ? { label: labels.value.slice(1) } : {});
  const send = (files) => upload(`${address}/samples`, files, sending(progress), page.signal, chosen()).then(page.reload, (error) => fill(progress, note("bad", error.message)));
  const name = h("input", { required: true, spellcheck: "false" });
  const addClass = () => post(`${address}/classes`, { classes: [name.value.trim()] }).then(page.reload);
  const takeBack = (row) => async () => {
    if (confirm(`Take all that revision ${row.revision} added out of the data set? An upload is deleted.`)) await call("DELETE", `${address}/additions/${row.revision}`).finally(page.reload);
  };
  const what = ({ source, is_upload: isUpload, classes }) =>
    [source && (isUpload ? "An upload" : (source.path ?? source.hub?.name ?? "Another data set")), classes.length > 0 && `Classes: ${classes.join(", ")}`].filter(Boolean).join(". ");
  const columns = [
    ["Revision", (row) => `${row.revision}`],
    ["Added", what, "name"],
    ["When", (row) => h("span.soft.small", when(row.time)), "number.wide-only"],
    ["", (row) => writeButton("Take back", takeBack(row)), "number"],
  ];
  const added = await everything(`${address}/additions`);
  const forms = h(
    "div.stack.for-writers",
    h("div.row", field("Labels of the new images", labels)),
    dropZone("Drop images or a zip here, or choose them", "Copies of images that it has are left out, and no sample changes its split", send, { together: true }),
    progress,
    taskOf(set.task).target !== "numbers" && writeForm(field("A new class", name), "Add the class", addClass),
  );
  return h(`section.card.stack.${added.length ? "" : "for-writers"}`, h("h2", "Add to it"), forms, added.length > 0 && table(columns, added));
}
