// Which value or colour in the masks was read as which class.

import { h } from "../common/dom.js";
import { card, swatch } from "../common/parts.js";

export function classValues(values) {
  const entry = ([name, value]) => {
    const text = [name, " ", h("code.soft", `${value}`)];
    return typeof value === "string" ? swatch(value, text) : h("span", text);
  };
  return values && card("Mask values", h("div.row.legend", Object.entries(values).map(entry)));
}
