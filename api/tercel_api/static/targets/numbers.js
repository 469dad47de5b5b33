// Tasks that give an image a number.

import { h } from "../common/dom.js";
import { number } from "../common/format.js";
import { pair, strong } from "../common/parts.js";

const offer = (sample, value) => [`Set it to ${number(value)}`, { sample, action: "set_value", value }];

export default {
  name: "numbers",
  counted: "Images",
  mistakesTitle: "Far off",
  confirmLabel: "The value is right",
  hasConfidence: false,
  metricsShown: 2,
  errorKinds: () => ["too_high", "too_low"],

  badCase: ({ sample, kind, truth, prediction }) => ({
    caption: () => pair(["Labelled", truth], ["Predicted", prediction]),
    offers: kind === "correct" ? [] : [offer(sample, Number(prediction))],
  }),

  suspect: ({ sample, given, suggested, value }) => ({
    caption: () => pair(["Labelled", given], ["Suggested", suggested]),
    offers: [offer(sample, value)],
  }),

  answer: ({ value }, [name]) => ({ details: h("p", `${name}: `, strong(number(value))) }),
};
