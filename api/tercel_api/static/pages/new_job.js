// The first step of a job: its data, which is checked before anything is trained.

import { path, post, upload } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { bar, card, dropZone, field, heading, link, note, select, state } from "../common/parts.js";
import { canWrite } from "../common/session.js";
import { writeForm } from "../common/writes.js";
import { hasEditor } from "../labelling/editor.js";
import { taskOf, tasks } from "../tasks.js";

export function newJobPage(page) {
  if (!canWrite()) return state("Your token only reads", "To start a job, sign out and give a token that may write.");
  const [sending, refusal] = [h("div.slot"), h("div.slot")];
  const withoutLabels = unlabelledChoice();
  const check = async (place, request) => {
    fill(place);
    try {
      const { id } = await request();
      if (!page.signal.aborted) location.hash = path`#/datasets/${id}`;
    } catch (error) {
      fill(place, note("bad", error.message));
    }
  };
  // Files that are dropped during an upload join it, so it starts again with them all.
  let [chosen, upcoming] = [new Map(), new AbortController()];
  const send = (files) => {
    upcoming.abort();
    upcoming = new AbortController();
    for (const file of files) chosen.set(`${file.name} ${file.size} ${file.lastModified}`, file);
    const names = [...chosen.values()].map((file) => file.name).join(", ");
    const show = (share) => fill(sending, h("div.stack.tight", h("span.small", `Uploading ${names}: ${percent(share)}`), bar(share, "Upload")));
    check(sending, () => upload("/datasets", [...chosen.values()], show, upcoming.signal, withoutLabels.read())).then(() => chosen.clear());
  };
  const folder = h("input", { required: true, placeholder: "/data/leaves", spellcheck: "false" });
  const checkFolder = () => check(refusal, () => post("/datasets", { path: folder.value.trim(), ...withoutLabels.read() }));
  return h(
    "div.stack.narrow-page",
    heading("New job", { facts: ["You get a report on the data before anything is trained."] }),
    withoutLabels.element,
    card(
      "Upload your images",
      dropZone("Drop a zip here, or choose one", "Also tar and parquet. Several, such as train.zip and val.zip, are one data set", send, { together: true }),
      sending,
      h("p.soft.small", "A folder for each class; or a table of tags or numbers; or images with masks, outlines or boxes; or only good parts. The report lets you choose the task."),
    ),
    card(
      "Or name a folder that the service can read",
      writeForm(field("Path", folder), "Check the data", checkFolder),
      refusal,
    ),
    h("p.soft", "Or train on ", link("#/datasets", "a data set that is already here"), "."),
  );
}

const FIRST_CLASS = { masks: "background", heat_maps: "good" };

/** `read` gives the fields for a data set whose images are yet to be labelled, if that is chosen. */
function unlabelledChoice() {
  const isChosen = h("input", { type: "checkbox", onchange: () => (fields.hidden = !isChosen.checked) });
  const task = select(tasks.filter(({ name }) => hasEditor(name)).map(({ name, description }) => [name, description]), tasks.find(({ target }) => target === "tags").name);
  const names = h("input", { placeholder: "rust, miner, healthy", spellcheck: "false" });
  const fields = h("div.row", { hidden: true }, field("What to label", task), field("Classes, or the number's name", names));
  const read = () => {
    if (!isChosen.checked) return undefined;
    const given = names.value.split(",").map((name) => name.trim()).filter(Boolean);
    if (!given.length) throw new Error("Name the classes first, with commas between them. More can be added later.");
    const classes = [...new Set([FIRST_CLASS[taskOf(task.value).target], ...given].filter(Boolean))];
    return { labelled: false, task: task.value, classes };
  };
  return { element: card(null, h("label", isChosen, " The images have no labels yet"), fields), read };
}
