// Tasks that give each object a mask. They are reviewed as boxes are.

import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { swatch } from "../common/parts.js";
import boxes from "./boxes.js";
import { css, rgb } from "./colours.js";
import { outlinedObjects } from "./mask_overlays.js";

export default {
  ...boxes,
  name: "instances",
  counted: "Objects",

  answer({ instances }, classes) {
    const entry = ([label, found]) => {
      const areas = found.map(({ area }) => area).sort((a, b) => a - b);
      return swatch(css(rgb(classes.indexOf(label))), `${count(found.length)} ${label} (median ${count(areas[areas.length >> 1], "pixel")})`);
    };
    return {
      overlaysOf: () => (instances.length ? [outlinedObjects(instances, classes)] : []),
      details: h("div.row.legend", instances.length ? [...Map.groupBy(instances, (each) => each.label)].map(entry) : "Nothing was found."),
    };
  },
};
