// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "rect", "text"]);
const UNBROKEN_TAGS = new Set(["option", "pre", "text", "button"]);

/** h("a.button", {href}, "Open"). The attributes are optional; null and false children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.append(...(UNBROKEN_TAGS.has(tag) ? present(rest) : present(rest).flatMap(breakable)));
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** Replaces an element's content, and restores the focus to the control with the same `data-key`, link or text. */
export function fill(element, ...children) {
  const identity = (node) => node.dataset.key ?? node.getAttribute("href") ?? node.textContent;
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  element.replaceChildren(...present(children));
  if (!focused) return;
  const controls = [...element.querySelectorAll("a, button, input, select, summary")];
  controls.find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

/** An element whose content is drawn again only when the values that it shows have changed. */
export function slot(draw) {
  const element = h("div.slot");
  let shown;
  element.show = (...values) => {
    const state = JSON.stringify(values);
    if (state !== shown) fill(element, draw(...values));
    shown = state;
    return element;
  };
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** Long names wrap at their underscores, and not in the middle of a word. */
function breakable(child) {
  if (typeof child !== "string" || !child.includes("_")) return [child];
  return child.split(/(?<=_)(?=[^_])/).flatMap((part, at) => (at ? [document.createElement("wbr"), part] : [part]));
}
