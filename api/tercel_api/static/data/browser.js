// A data set's samples as tiles, filtered by split, class and finding, and each one enlarged.

import { get, path, withQuery } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { title, words } from "../common/format.js";
import { action, card, field, link, note, select, state } from "../common/parts.js";
import { zoomable } from "../pictures/zoom.js";
import { caption, ignoredSwatch, layersOf, legend } from "./drawn.js";

const PAGE = 48;
const FEW = 6;
const MOST_IN_LEGEND = 40;

export async function browser(page, set) {
  const { split, label, finding } = page.query;
  const filter = (name, text, options) => {
    const onchange = (event) => (location.hash = withQuery(path`#/datasets/${set.id}/samples`, { ...page.query, [name]: event.target.value }));
    return field(text, select([["", "All"], ...options], page.query[name] ?? "", { onchange, "data-key": name }));
  };
  const filters = h(
    "div.row",
    filter("split", "Split", Object.keys(set.splits).filter((name) => set.splits[name]).map((name) => [name, title(name)])),
    filter("label", "Class", set.classes.map((name) => [name, name])),
    set.findings.length > 0 && filter("finding", "Finding", [...new Set(set.findings.map(({ code }) => code))].map((code) => [code, title(code)])),
  );
  const tiles = gallery(page, set);
  let cursor;
  const load = async () => {
    const found = await get(path`/datasets/${set.id}/samples`, { split, label, finding, cursor, limit: PAGE, revision: set.revision });
    tiles.add(found.items);
    more.hidden = !(cursor = found.next);
    return found.items.length;
  };
  const more = action("Show more", load);
  if (await load()) return [filters, tiles.element, h("div.row", more)];
  const why = finding ? "Files that were left out are no samples. The report lists them with their reasons." : "Choose other filters.";
  return [filters, state("No sample fits", why)];
}

/** A few from each class. The page does not wait for them. */
export function fewSamples(page, set) {
  const tiles = gallery(page, set);
  get(path`/datasets/${set.id}/samples`, { varied: true, limit: FEW, revision: set.revision }).then(
    ({ items }) => tiles.add(items),
    (error) => fill(tiles.element, note("warn", error.message)),
  );
  tiles.element.classList.add("few");
  return card(null, h("div.row.apart", h("h2", "As it was read"), link(path`#/datasets/${set.id}/samples`, "Browse all samples")), tiles.element);
}

function gallery(page, set) {
  const [samples, grid, key, trouble] = [[], h("div.gallery.samples"), h("div.row.legend"), h("div.slot")];
  const draw = async (frame, sample) => {
    try {
      fill(frame, await layersOf(sample, set.classes, { isSmall: true }));
    } catch (error) {
      fill(frame, h("span.soft.small", "No picture"));
      fill(trouble, note("warn", error.message));
    }
  };
  const drawers = new Map();
  const watcher = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => (watcher.unobserve(target), drawers.get(target)())),
    { rootMargin: "300px" },
  );
  page.signal.addEventListener("abort", () => watcher.disconnect());
  const tile = (sample) => {
    const frame = h("span.drawn", { style: { "--aspect": sample.width / sample.height || 1 } });
    const at = samples.push(sample) - 1;
    const words = h("span.words", h("span.path.lead", caption(sample, set.classes)), h("span.soft.path", { title: sample.sample }, h("bdi", sample.sample)), h("span.soft.path", facts(sample)));
    const element = h("button.tile", { type: "button", onclick: () => enlarge(page, samples, at, set.classes) }, h("span.stage", frame), words);
    drawers.set(element, () => draw(frame, sample));
    watcher.observe(element);
    return element;
  };
  const add = (items) => {
    grid.append(...items.map(tile));
    const drawn = new Set(samples.filter((sample) => sample.ignored_boxes || sample.mask_url).flatMap((sample) => sample.classes));
    fill(key, legend(set.classes.filter((name) => drawn.has(name)).slice(0, MOST_IN_LEGEND), set.classes, samples.some((sample) => sample.mask_url)));
    key.hidden = !key.children.length;
  };
  return { element: h("div.stack.tight", trouble, key, grid), add };
}

const facts = ({ split, width, height, slices }) => [split && words(split), width && [width, height, slices].filter(Boolean).join("×")].filter(Boolean).join(" · ");

function enlarge(page, samples, at, classes) {
  const step = (by) => () => samples[at + by] && show((at += by));
  const onkeydown = (event) => event.target.matches("input") || { ArrowLeft: step(-1), ArrowRight: step(1) }[event.key]?.();
  const dialog = h("dialog", { "aria-label": "Sample", onkeydown, onclose: () => dialog.remove() });
  const show = () => {
    const sample = samples[at];
    const buttons = [action("Previous", step(-1)), action("Next", step(1)), action("Close", () => dialog.close())];
    const key = sample.label == null && h("div.row.legend", legend(sample.classes, classes, Boolean(sample.mask_url)), (sample.mask_url || sample.ignored_boxes?.length > 0) && ignoredSwatch());
    const top = h("div.row.apart", h("div", h("div", caption(sample, classes)), h("p.soft.small.name", `${sample.sample} · ${facts(sample)}`)), h("div.row", buttons));
    fill(dialog, h("div.stack", top, h("div.enlarged-sample", picture(sample, classes), key)));
    if (!dialog.contains(document.activeElement)) dialog.focus();
  };
  page.signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  show();
  dialog.showModal();
}

function picture(sample, classes) {
  const [content, place] = [h("div"), h("span.soft.small")];
  const slider = h("input", { type: "range", max: (sample.slices ?? 1) - 1, value: sample.slice ?? 0, "aria-label": "Slice", oninput: () => draw() });
  let isDrawing = false;
  // Only the slice at which the slider has arrived is fetched, and none that it passed.
  const draw = async () => {
    if (isDrawing) return;
    isDrawing = true;
    const slice = slider.valueAsNumber;
    const layers = await layersOf(sample, classes, { slice: sample.slices && slice }).catch((error) => note("warn", error.message));
    fill(content, layers);
    place.textContent = `Slice ${slice} of 0–${sample.slices - 1}`;
    isDrawing = false;
    if (slice !== slider.valueAsNumber) draw();
  };
  const step = (by) => () => ((slider.valueAsNumber += by), draw());
  const toggle = (sample.boxes || sample.mask_url) && h("label.small", h("input", { type: "checkbox", checked: true }), " Labels");
  const scrolling = sample.slices > 1 && { tools: [slider, place, toggle], keys: { ArrowUp: step(1), ArrowDown: step(-1) } };
  draw();
  return zoomable([{ content }], { aspect: sample.width / sample.height || 1, tools: toggle, ...scrolling });
}
