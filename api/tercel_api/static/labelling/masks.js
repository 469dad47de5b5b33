// The editor for masks and for objects' masks, by polygon, brush and eraser.

import { fill, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { css, rgb } from "../targets/colours.js";
import { classButtons, keyed } from "./controls.js";
import { History } from "./history.js";
import { Painting } from "./painting.js";
import { ClassMask, Objects } from "./regions.js";
import { stage } from "./stage.js";

const TOOLS = { polygon: ["Polygon", "p"], brush: ["Brush", "b"], eraser: ["Eraser", "e"], choose: ["Choose", "v"] };
const HINTS = {
  polygon: "Click its corners. Enter, or a click on the first, closes it.",
  brush: "Drag to paint.",
  eraser: "Drag to erase.",
  choose: "Click an object to paint on it, to change its class or to delete it.",
};
const SIZES = [1, 2, 3, 5, 8, 12, 20, 32, 50, 80, 128, 200];
// In the screen's pixels.
const CLOSING_DISTANCE = 8;

export const maskEditor = (given) => editor(given, ClassMask);
export const objectEditor = (given) => editor(given, Objects);

async function editor({ item, image, classes: all, start, remembered }, Target) {
  const [keys, controls, painting] = [{}, h("div.slot"), new Painting(item)];
  const target = new Target(painting, all);
  const [{ classes }, hasObjects] = [target, Target === Objects];
  const [outline, ring] = [h("polyline"), h("circle")];
  const marks = h("svg.overlay.marks", { viewBox: `0 0 ${item.width} ${item.height}`, preserveAspectRatio: "none" }, outline, ring);
  const history = new History(await target.first(start), () => draw());
  let corners = [];
  if (!classes.includes(remembered.label)) remembered.label = classes[0];
  remembered.tool ??= "polygon";
  remembered.size ??= SIZES.find((size) => size >= Math.max(item.width, item.height) / 40) ?? SIZES.at(-1);

  const commit = () => history.set(target.painted(remembered.label));
  const choose = (position) => {
    target.chosen = position;
    draw();
  };

  function hover(point) {
    const shown = corners.length ? [...corners, ...(point ? [point] : []), corners[0]] : [];
    outline.setAttribute("points", shown.map(({ x, y }) => `${x},${y}`).join(" "));
    const radius = point && ["brush", "eraser"].includes(remembered.tool) ? remembered.size / 2 : 0;
    for (const entry of Object.entries({ cx: point?.x ?? 0, cy: point?.y ?? 0, r: radius })) ring.setAttribute(...entry);
  }

  /** A polygon is a new object. The brush paints on the chosen one, if there is one. */
  function closePolygon() {
    if (corners.length < 3) return false;
    if (hasObjects) choose(-1);
    painting.polygon(corners, target.valueOf(remembered.label));
    corners = [];
    commit();
    return true;
  }

  function press(point) {
    const isNear = (corner) => corner && Math.hypot(corner.x - point.x, corner.y - point.y) < CLOSING_DISTANCE * point.pixel;
    if (remembered.tool === "choose") return choose(target.at(point));
    if (remembered.tool === "polygon") {
      if (!(isNear(corners[0]) && closePolygon())) corners.push(point);
      return hover(point);
    }
    if (remembered.tool === "eraser" && target.chosen === -1) choose(target.at(point));
    const value = remembered.tool === "eraser" ? 0 : target.valueOf(remembered.label);
    // The narrowest brush must reach the centre of the pixel that it is on.
    const placed = ({ x, y }) => (remembered.size > 2 ? { x, y } : { x: Math.floor(x) + 0.5, y: Math.floor(y) + 0.5 });
    let last = placed(point);
    const move = (to) => {
      painting.stroke(last, (last = placed(to)), remembered.size / 2, value);
      hover(to);
    };
    move(point);
    return { move, end: commit };
  }

  const set = (choices) => () => {
    Object.assign(remembered, choices);
    corners = "tool" in choices ? [] : corners;
    draw();
  };
  const resize = (by) => () => set({ size: SIZES[SIZES.indexOf(remembered.size) + by] ?? remembered.size })();
  const chooseClass = (label) => {
    remembered.label = label;
    const isRelabelling = remembered.tool === "choose";
    if (hasObjects && !isRelabelling) target.chosen = -1;
    history.set(history.state.map((region, at) => (at === target.chosen ? { ...region, label } : region)));
  };
  const remove = () => {
    const kept = history.state.filter((_, at) => at !== target.chosen);
    target.chosen = -1;
    history.set(kept);
  };
  keys.Escape = () => corners.length > 0 && set({ tool: remembered.tool })();

  function draw() {
    target.load(history.state);
    painting.show();
    hover();
    const label = history.state[target.chosen]?.label ?? remembered.label;
    const tools = Object.entries(TOOLS).filter(([tool]) => hasObjects || tool !== "choose");
    const tool = ([name, [text, key]]) => keyed(keys, text, key, set({ tool: name }), { "aria-pressed": `${remembered.tool === name}` });
    fill(
      controls,
      classButtons(keys, classes, chooseClass, { isChosen: (name) => name === label, colourOf: (name) => css(rgb(classes.indexOf(name))) }),
      h("div.row", tools.map(tool)),
      h("div.row", keyed(keys, "Thinner", "[", resize(-1)), h("span.small", count(remembered.size, "pixel")), keyed(keys, "Wider", "]", resize(1))),
      hasObjects && h("div.row", keyed(keys, "New object", "n", () => choose(-1)), keyed(keys, "Delete", "Delete", remove, { disabled: target.chosen < 0 })),
      h("p.soft.small", hasObjects && `${count(history.state.length, "object")}. `, HINTS[remembered.tool]),
    );
  }

  draw();
  const decision = () => {
    const regions = history.state.map(({ label, counts }) => ({ label, rle: { size: [item.height, item.width], counts } }));
    return { action: "annotate", annotation: { regions }, isAsStarted: history.isUntouched };
  };
  const undo = () => (corners.pop() ? (hover(), true) : history.undo());
  const picture = stage(image, item, [painting.canvas, marks], { press, hover, finish: closePolygon });
  return { picture, controls, keys, saveLabel: "Save", decision, undo, finishFirst: () => corners.length > 0 && (closePolygon(), true) };
}
