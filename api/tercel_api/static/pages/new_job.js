// The first step of a job: its data, which is checked before anything is trained.

import { path, post, upload } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { attempt, bar, card, dropZone, field, heading, link, note } from "../common/parts.js";

export function newJobPage(page) {
  const [sending, refusal] = [h("div.slot"), h("div.slot")];
  const check = async (place, request) => {
    fill(place);
    try {
      const { id } = await request();
      if (!page.signal.aborted) location.hash = path`#/datasets/${id}`;
    } catch (error) {
      if (error.status === 401) return page.fail(error);
      fill(place, note("bad", error.message));
    }
  };
  const send = (file) =>
    upload("/datasets", file, (share) =>
      fill(sending, h("div.stack.tight", h("span.small", `Uploading ${file.name}: ${percent(share)}`), bar(share, "Upload"))),
    );
  const folder = h("input", { required: true, placeholder: "/data/leaves", spellcheck: "false" });
  const onsubmit = attempt(() => check(refusal, () => post("/datasets", { path: folder.value.trim() })));
  return h(
    "div.stack.narrow-page",
    heading("New job", { facts: ["You get a report on the data before anything is trained."] }),
    card(
      "Upload your images",
      dropZone("Drop a zip here, or choose one", "Also tar and parquet", (file) => check(sending, () => send(file))),
      sending,
      h("p.soft.small", "A folder for each class; or images with masks; or images with COCO, YOLO or VOC boxes."),
    ),
    card(
      "Or name a folder that the service can read",
      h("form.row", { onsubmit }, field("Path", folder), h("button", "Check the data")),
      refusal,
    ),
    h("p.soft", "Or train on ", link("#/datasets", "a data set that is already here"), "."),
  );
}
