// The editor for boxes. They are drawn, moved and resized in whole pixels.

import { fill, h } from "../common/dom.js";
import { css, rgb } from "../targets/colours.js";
import { classButtons, keyed } from "./controls.js";
import { History } from "./history.js";
import { stage, within } from "./stage.js";

// In the screen's pixels: how near an edge a press grips it, and how far a click may slip.
const [GRIP, SLIP] = [7, 3];
const EDGES = [["xmin", "xmax", "x", "width"], ["ymin", "ymax", "y", "height"]];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const area = (box) => (box.xmax - box.xmin) * (box.ymax - box.ymin);
const holds = (box, point, margin = 0) => EDGES.every(([low, high, axis]) => point[axis] >= box[low] - margin && point[axis] <= box[high] + margin);
const upright = (box) => ({ ...box, xmin: Math.min(box.xmin, box.xmax), xmax: Math.max(box.xmin, box.xmax), ymin: Math.min(box.ymin, box.ymax), ymax: Math.max(box.ymin, box.ymax) });

export function boxEditor({ item, image, classes, start, remembered }) {
  const [keys, layer, controls] = [{}, h("div.overlay"), h("div.slot")];
  const colourOf = (name) => css(rgb(classes.indexOf(name)));
  const given = (start?.boxes ?? []).filter(({ label }) => classes.includes(label));
  const inImage = ({ label, ...box }) => ({ label, ...Object.fromEntries(EDGES.flatMap(([low, high, , side]) => [low, high].map((edge) => [edge, within(box[edge], item[side])]))) });
  const history = new History(given.map(inImage).filter(area), () => draw());
  let chosen = -1;
  if (!classes.includes(remembered.label)) remembered.label = classes[0];

  const withChosen = (box) => history.state.toSpliced(chosen, 1, box);
  const moved = (box, ...steps) => {
    const shifted = { ...box };
    EDGES.forEach(([low, high, , side], axis) => {
      const step = Math.max(-box[low], Math.min(item[side] - box[high], Math.round(steps[axis])));
      [shifted[low], shifted[high]] = [box[low] + step, box[high] + step];
    });
    return shifted;
  };
  const snapped = (point, edge) => Math.round(edge[0] === "x" ? within(point.x, item.width) : within(point.y, item.height));
  const grippedEdges = (box, point) => {
    const nearer = ([low, high, axis]) => [low, high].toSorted((a, b) => Math.abs(box[a] - point[axis]) - Math.abs(box[b] - point[axis]))[0];
    const reach = ([low, high]) => Math.min(GRIP * point.pixel, (box[high] - box[low]) / 3);
    return box && holds(box, point, GRIP * point.pixel) ? EDGES.filter((edges) => Math.abs(box[nearer(edges)] - point[edges[2]]) <= reach(edges)).map(nearer) : [];
  };

  /** Only the chosen box moves, so that a new one can be drawn inside any other. A click chooses the smallest under it. */
  function press(from) {
    const box = history.state[chosen];
    const edges = grippedEdges(box, from);
    const isNew = !edges.length && !(box && holds(box, from));
    const corner = { label: remembered.label, xmin: snapped(from, "x"), ymin: snapped(from, "y") };
    let changed;
    const move = (to) => {
      if (!changed && Math.hypot(to.x - from.x, to.y - from.y) < SLIP * to.pixel) return;
      const placed = (names) => Object.fromEntries(names.map((edge) => [edge, snapped(to, edge)]));
      changed = isNew ? { ...corner, ...placed(["xmax", "ymax"]) } : edges.length ? { ...box, ...placed(edges) } : moved(box, to.x - from.x, to.y - from.y);
      changed = upright(changed);
      if (isNew) chosen = history.state.length;
      draw(withChosen(changed));
    };
    const end = () => {
      if (changed && area(changed)) return history.set(withChosen(changed));
      const under = history.state.filter((each) => holds(each, from, SLIP * from.pixel)).toSorted((a, b) => area(a) - area(b));
      if (!changed) chosen = history.state.indexOf(under[0] === box ? under[1] : under[0]);
      draw();
    };
    return { move, end };
  }

  function hover(point) {
    const box = history.state[chosen];
    const sides = grippedEdges(box, point).map((edge) => ({ xmin: "w", xmax: "e", ymin: "n", ymax: "s" })[edge]);
    layer.style.cursor = sides.length ? `${sides.toReversed().join("")}-resize` : box && holds(box, point) ? "move" : "";
  }

  function chooseClass(label) {
    remembered.label = label;
    history.set(history.state[chosen] ? withChosen({ ...history.state[chosen], label }) : history.state);
  }

  const remove = () => {
    const kept = history.state.filter((_, at) => at !== chosen);
    chosen = -1;
    history.set(kept);
  };
  const choose = (position) => {
    chosen = position;
    draw();
  };
  const addOne = () => {
    chosen = history.state.length;
    const [xmin, ymin, xmax, ymax] = [item.width / 3, item.height / 3, (2 * item.width) / 3, (2 * item.height) / 3].map(Math.ceil);
    history.set(withChosen({ label: remembered.label, xmin, ymin, xmax, ymax }));
  };
  for (const [key, [across, down]] of Object.entries(ARROWS)) {
    keys[key] = ({ altKey }) => {
      const box = history.state[chosen];
      if (!box) return false;
      const resized = { ...box, xmax: within(box.xmax + across, item.width), ymax: within(box.ymax + down, item.height) };
      if (!altKey || area(resized) > 0) history.set(withChosen(altKey ? resized : moved(box, across, down)));
    };
  }
  keys.Escape = () => Boolean(history.state[chosen]) && choose(-1);

  function draw(boxes = history.state) {
    const share = (part, side) => `${(100 * part) / item[side]}%`;
    const frame = ({ label, xmin, ymin, xmax, ymax }, at) => {
      const style = { left: share(xmin, "width"), top: share(ymin, "height"), width: share(xmax - xmin, "width"), height: share(ymax - ymin, "height"), "--colour": colourOf(label) };
      return h(`div.box.${at === chosen ? "chosen" : ""}`, { style }, h("span", label));
    };
    fill(layer, boxes.map(frame));
    if (boxes !== history.state) return;
    const label = boxes[chosen]?.label ?? remembered.label;
    const tools = [
      keyed(keys, "New box", "n", addOne),
      keyed(keys, "Next box", "v", () => choose((chosen + 1) % Math.max(1, boxes.length)), { disabled: !boxes.length }),
      keyed(keys, "Delete", "Delete", remove, { disabled: !boxes[chosen] }),
    ];
    const hint = boxes[chosen] ? "Drag it or its edges. Arrows move it, and with Alt resize it." : "Drag to draw a box. Click one to choose it.";
    fill(controls, classButtons(keys, classes, chooseClass, { isChosen: (name) => name === label, colourOf }), h("div.row", tools), h("p.soft.small", hint));
  }

  draw();
  const decision = () => ({ action: "annotate", annotation: { boxes: history.state }, isAsStarted: history.isUntouched });
  return { picture: stage(image, item, layer, { press, hover }), controls, keys, saveLabel: "Save", decision, undo: () => history.undo() };
}
