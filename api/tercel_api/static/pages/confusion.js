// A confusion matrix whose cells open their images.

import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { card, link, table } from "../common/parts.js";

const LARGEST_ROOMY = 5;
const LARGEST_DRAWN = 40;
const MOST_PAIRS = 20;

export function confusion({ classes, matrix }, mistakes) {
  const open = (row, column) => mistakes({ truth: classes[row], prediction: classes[column] });
  if (classes.length > LARGEST_DRAWN) return commonestPairs(classes, matrix, open);
  const isDense = classes.length > LARGEST_ROOMY;
  const cell = (number, row, column) => {
    if (!number) return h("td", h("span", "0"));
    const share = number / matrix[row].reduce((a, b) => a + b);
    const style = { "--tone": row === column ? "var(--accent)" : "var(--bad)", "--share": `${18 + 34 * Math.sqrt(share)}%` };
    const label = `${number} of ${classes[row]} taken for ${classes[column]}`;
    return h("td", h("a", { href: open(row, column), style, title: label, "aria-label": label }, count(number)));
  };
  const name = (text, scope) => h("th", { scope, title: text }, h("span", text));
  const corner = h("th", { style: { width: isDense ? "8rem" : "26%" } }, "Truth\u00a0↓", h("br"), "Predicted\u00a0→");
  const grid = h(
    `table.confusion.${isDense ? "dense" : ""}`,
    { style: { "min-width": `${isDense ? 8 + 2.2 * classes.length : 0}rem` } },
    h("thead", h("tr", corner, classes.map((text) => name(text, "col")))),
    h("tbody", matrix.map((numbers, row) => h("tr", name(classes[row], "row"), numbers.map((number, column) => cell(number, row, column))))),
  );
  return card("Confusion", h("div.scrolls", grid), h("p.soft.small", "Choose a cell to see its images."));
}

function commonestPairs(classes, matrix, open) {
  const pairs = matrix.flatMap((numbers, row) => numbers.flatMap((number, column) => (number && row !== column ? [{ number, row, column }] : [])));
  const columns = [
    ["Truth", (pair) => classes[pair.row], "name"],
    ["Prediction", (pair) => classes[pair.column], "name"],
    ["Images", (pair) => link(open(pair.row, pair.column), count(pair.number)), "number"],
  ];
  return card("The commonest confusions", table(columns, pairs.sort((a, b) => b.number - a.number).slice(0, MOST_PAIRS)));
}
