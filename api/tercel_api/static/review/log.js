// What a data set's page says of its corrections.

import { call, everything, get, path } from "../common/api.js";
import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { card, link, note, table, toast } from "../common/parts.js";
import { writeButton } from "../common/writes.js";
import { MOST_ROWS, rest } from "../data/report.js";
import { decisionWords } from "./decisions.js";

const ORIGINS = { drawn: "Entered", accepted: "A suggestion, accepted", imported: "Imported" };

export async function correctionLog(page, set) {
  const address = path`/datasets/${set.id}`;
  const log = await everything(`${address}/corrections`, { revision: set.revision });
  const undo = (correction) => async () => {
    await call("DELETE", `${address}/corrections/${correction.id}?expected_revision=${set.revision}`).finally(page.reload);
    toast(`Undid “${decisionWords(correction)}” for ${correction.sample}.`);
  };
  const columns = [
    ["Sample", (correction) => correction.sample, "name"],
    ["Decision", (correction) => (correction.in_force ? decisionWords(correction) : h("span.soft", h("s", decisionWords(correction)), " no longer applies")), "name"],
    ["Origin", (correction) => h("span.soft.small", ORIGINS[correction.origin]), "wide-only"],
    ["", (correction) => writeButton("Undo", undo(correction)), "number"],
  ];
  const title = `${count(log.filter((correction) => correction.in_force).length, "correction")} in revision ${set.revision}`;
  const top = h("div.row.apart", h("h2", title), h("a.button", { href: `${address}/decisions?format=csv` }, "Export CSV"));
  return log.length > 0 && card(null, top, table(columns, log.slice(-MOST_ROWS).reverse()), rest(log));
}

/** The same folder may have been added twice, and corrected under the other entry. */
export async function correctedElsewhere(set) {
  const { corrected_elsewhere: id } = await get(path`/datasets/${set.id}/decisions`, { since: set.revision });
  return id && note("warn", "These files have corrections in ", link(path`#/datasets/${id}`, "another data set"), ". A job that starts here does not use them.");
}
