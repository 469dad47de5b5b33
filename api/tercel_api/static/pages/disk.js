// What takes the artifact store's space.

import { get, path, post } from "../common/api.js";
import { h } from "../common/dom.js";
import { card, figure, heading, link, table } from "../common/parts.js";
import { writeButton } from "../common/writes.js";

const KINDS = { version: "Model version", backbone: "Shared backbone", job: "Job", dataset: "Data set", other: "Other file" };
const size = (bytes) => (bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

function address({ kind, id }) {
  const [name, number] = id.split("@");
  return { version: path`#/models/${name}/${number}`, job: path`#/jobs/${id}`, dataset: path`#/datasets/${id}` }[kind];
}

export async function diskPage(page) {
  const usage = await get("/disk");
  const prune = usage.prunable_bytes > 0 && writeButton(`Free ${size(usage.prunable_bytes)}`, () => post("/disk/prune").then(page.reload), "primary");
  const columns = [
    ["Largest", (item) => [address(item) ? link(address(item), item.name) : item.name, h("div.soft.small", KINDS[item.kind])], "name"],
    ["Size", (item) => size(item.bytes), "number"],
    ["Can be freed", (item) => (item.prunable_bytes ? size(item.prunable_bytes) : "–"), "number"],
  ];
  const facts = ["Freeing removes the optimiser state and spare models of jobs that have succeeded. Every version and report stays."];
  const totals = Object.entries(usage.by_kind).map(([kind, bytes]) => figure(`${KINDS[kind]}s`, size(bytes)));
  return [heading("Disk", { facts, actions: prune }), h("div.figures", figure("In all", size(usage.bytes)), totals), card(null, table(columns, usage.largest))];
}
