// What a check or a job read: its counts, and its findings with every file that they are about.

import { get, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { count, title, words } from "../common/format.js";
import { action, attempt, card, figure, link, note, swatch, table } from "../common/parts.js";
import { targetOf } from "../tasks.js";

export const MOST_ROWS = 200;
const FILES_PER_PAGE = 25;

export const total = (splits) => Object.values(splits).reduce((a, b) => a + b);
export const rest = (rows) => rows.length > MOST_ROWS && h("p.soft.small", `And ${count(rows.length - MOST_ROWS)} more.`);

export function figures({ splits, classes, sizes }) {
  const used = Object.keys(splits).filter((split) => splits[split]);
  return h(
    "div.figures",
    figure("Samples", count(total(splits)), used.map((split) => `${count(splits[split])} ${words(split)}`).join(", ")),
    classes.length > 0 && figure("Classes", count(classes.length)),
    sizes?.distinct > 0 && figure("Usual size", sizes.median.join("×"), sizes.distinct > 1 ? `From ${sizes.smallest.join("×")} to ${sizes.largest.join("×")}` : "All alike"),
  );
}

/** `addressOf` gives where a class's samples are shown, if anywhere. */
export function classCounts({ task, classes, splits, class_counts: counts, class_values: values }, addressOf) {
  const used = Object.keys(counts ?? {}).filter((split) => splits[split]);
  const inClass = (name) => used.reduce((sum, split) => sum + counts[split][name], 0);
  const most = classes.reduce((largest, name) => Math.max(largest, inClass(name)), 1);
  const columns = [
    ["Class", (name) => (addressOf ? link(addressOf(name), name) : name), "name"],
    ...(values ? [["In the masks", (name) => valueInMasks(values[name]), "legend"]] : []),
    ["", (name) => counts && h("div.share", { style: { width: `${(5 * inClass(name)) / most}rem` } }), "wide-only"],
    ...used.map((split) => [title(split), (name) => count(counts[split][name]), "number"]),
  ];
  return classes.length > 0 && card(counts ? `${targetOf(task).counted} by class` : "Classes", table(columns, classes.slice(0, MOST_ROWS)), rest(classes));
}

const valueInMasks = (value) => (typeof value === "string" ? swatch(value, value) : `${value ?? "–"}`);

/** `files` is the address of the affected files, and `samplesOf` gives that of a finding's samples, if it has any. `worded` may turn a detail's fields into controls. */
export function findings(notices, files, { samplesOf, worded = (detail) => detail } = {}) {
  const entry = (notice) =>
    h(
      `div.note.stack.tight.${notice.severity === "info" ? "" : "warn"}`,
      h("p", worded(notice.detail)),
      notice.count > 0 && affected(files, notice, samplesOf),
    );
  const hasFiles = notices.some((notice) => notice.count > 0);
  return card(
    null,
    h("div.row.apart", h("h2", "Findings"), hasFiles && h("a.button", { href: `${files}?format=csv` }, "All as CSV")),
    notices.map(entry),
    !notices.length && note("good", "Every file was read, and nothing is wrong with the layout."),
  );
}

function affected(files, { code: finding, detail }, samplesOf) {
  const [rows, list] = [[], h("div.slot")];
  let cursor;
  const load = async () => {
    const [found, samples] = await Promise.all([get(files, { finding, cursor, limit: FILES_PER_PAGE }), samplesOf?.(finding)]);
    rows.push(...found.items);
    const copies = rows.some((row) => row.duplicate_of) ? [["Its duplicate", (row) => row.duplicate_of, "name"]] : [];
    const reasons = rows.every((row) => detail.startsWith(row.reason)) ? [] : [["Reason", (row) => row.reason, "name"]];
    const csv = link(withQuery(files, { finding, format: "csv" }), "CSV");
    const more = (cursor = found.next) && action("Show more", load);
    fill(list, table([["Name", (row) => row.sample, "name"], ...copies, ...reasons], rows), h("div.row", more, csv, samples && link(samples, "See the samples")));
  };
  const opened = attempt(() => rows.length || load());
  return h("details.small", { ontoggle: (event) => event.target.open && opened() }, h("summary", "List them all"), list);
}
