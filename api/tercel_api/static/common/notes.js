// Notes and tags, and the search of a list by them.

import { call, withQuery } from "./api.js";
import { h } from "./dom.js";
import { field, link } from "./parts.js";
import { writeForm } from "./writes.js";

/** `list` is the page that a tag leads to. */
export const tagLinks = (list, tags) => tags.map((tag) => [" ", link(withQuery(list, { tag }), h("span.badge", tag))]);

export function notesCard(page, address, list, { notes, tags }) {
  const text = h("textarea", { rows: 3, maxlength: 10000 }, notes);
  const names = h("input", { value: tags.join(", "), placeholder: "baseline, night", spellcheck: "false" });
  const save = () => call("PATCH", address, { notes: text.value, tags: names.value.split(",").filter((tag) => tag.trim()) }).then(page.reload);
  const form = writeForm([field("Notes", text), field("Tags, with commas between them", names)], "Save notes", save);
  const written = (notes || tags.length > 0) && h("p.notes", notes, tagLinks(list, tags));
  return (written || form) && h("section.card.stack.tight", written, form && h("details", h("summary.small", written ? "Edit notes and tags" : "Add notes or tags"), form));
}

export const searched = ({ query: { q, tag } }) => ({ q, tag });
export const isSearching = ({ query: { q, tag } }) => Boolean(q || tag);

export function searchForm(page, list) {
  const { q, tag } = searched(page);
  const words = h("input", { type: "search", value: q ?? "", placeholder: "Search", "aria-label": "Search names, notes and tags" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = withQuery(list, { q: words.value.trim(), tag });
  };
  return h("form.row", { role: "search", onsubmit }, tag && h("a.button", { href: withQuery(list, { q }), title: "Show all tags" }, `${tag} ×`), words);
}
