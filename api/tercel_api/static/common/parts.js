// Pieces that several pages are made of.

import { h } from "./dom.js";
import { title } from "./format.js";

const TONES = { succeeded: "good", ready: "good", failed: "bad", running: "busy", checking: "busy", cancelling: "warn" };
const MOST_TOASTS = 2;
const TOAST_MILLISECONDS = 7000;

export const badge = (status) => h(`span.badge.${TONES[status] ?? ""}`, title(status));
export const note = (tone, ...content) => h(`p.note.${tone}`, content);
export const strong = (text) => h("strong", text);
export const link = (href, ...content) => h("a", { href }, content);
export const field = (label, control) => h("label.field", h("span", label), control);
export const bar = (share, label) => h("progress", { value: share ?? 0, "aria-label": label });
export const loading = () =>
  h("div.stack", { role: "status", "aria-label": "Loading" }, [1, 2, 3].map(() => h("div.skeleton")));
export const state = (heading, text, ...actions) => h("section.card.stack.state", h("h2", heading), h("p", text), actions);
export const card = (heading, ...content) => h("section.card.stack", heading && h("h2", heading), content);
export const picture = (url, alt) => (url ? h("img.picture", { src: url, alt, loading: "lazy" }) : h("span.picture", "No picture was kept"));

/** Each entry is [label, value]. */
export const pair = (...entries) => h("span.pair", entries.map(([label, value]) => [h("span", h("span.soft", label), " ", strong(value)), " "]));

export function heading(name, { mark, facts = [], actions } = {}) {
  document.title = `${name} · Tercel`;
  const line = facts.filter(Boolean).flatMap((fact, at) => [at > 0 && " · ", fact]);
  const words = h("div.stack.tight", h("div.row", h("h1", name), mark), line.length > 0 && h("p.soft.small", line));
  return h("div.row.apart", words, h("div.row", actions));
}

export function figure(label, value, detail, href) {
  const content = [h("span.soft.small", label), h("strong", value), h("span.soft.small", detail)];
  return href ? h("a.card", { href }, content) : h("div.card", content);
}

/** Each column is [heading, cell of a row, classes]. */
export function table(columns, rows) {
  const head = h("tr", columns.map(([name, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, name)));
  const body = rows.map((row) => h("tr", columns.map(([, cell, classes = ""]) => h(`td.${classes}`, cell(row)))));
  return h("div.scrolls", h("table", h("thead", head), h("tbody", body)));
}

/** Each option is [value, text]. */
export function select(options, chosen, attributes) {
  const choices = options.map(([value, text]) => h("option", { value, selected: `${value}` === `${chosen}` }, text));
  return h("select", attributes ?? {}, choices);
}

export function toast(text) {
  const toasts = document.getElementById("toasts");
  const message = toasts.appendChild(h("p", text));
  if (toasts.children.length > MOST_TOASTS) toasts.firstChild.remove();
  toasts.togglePopover?.(false); // Reopening a popover raises it above an open dialog.
  toasts.togglePopover?.(true);
  setTimeout(() => message.remove(), TOAST_MILLISECONDS);
}

/** A handler that runs once at a time, and says why it failed. */
export function attempt(work) {
  let isBusy = false;
  return async (event) => {
    event?.preventDefault?.();
    if (isBusy) return;
    isBusy = true;
    try {
      await work(event);
    } catch (error) {
      toast(error.message);
    } finally {
      isBusy = false;
    }
  };
}

export const action = (label, work, classes = "") => h(`button.${classes}`, { type: "button", onclick: attempt(work) }, label);

export function dropZone(invitation, hint, take, { together } = {}) {
  const taking = attempt(take);
  const onchange = () => {
    if (input.files.length) taking(together ? [...input.files] : input.files[0]);
    input.value = "";
  };
  const input = h("input.unseen", { type: "file", multiple: together, onchange });
  const hover = (isOver) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", isOver);
    if (event.type === "drop" && event.dataTransfer.files.length) taking(together ? [...event.dataTransfer.files] : event.dataTransfer.files[0]);
  };
  const handlers = { ondragover: hover(true), ondragleave: hover(false), ondrop: hover(false) };
  const zone = h("label.drop", handlers, input, h("strong", invitation), h("span.soft.small", hint));
  return zone;
}

export const swatch = (colour, ...text) => h("span", h("i", { style: { background: colour } }), text);
