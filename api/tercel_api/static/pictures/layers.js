// The slices that the service decoded, in frames that zoom and, for a volume, scroll.

import { h } from "../common/dom.js";
import { zoomable } from "./zoom.js";

const OPPOSITE = { P: "A", I: "S", L: "R" };
const WHEEL_PIXELS_PER_SLICE = 40;

/** `overlaysOf` gives what lies on a slice in each of the panes, which `captions` name. */
export async function layersView({ aspect, slices, opens_at: opening, depth, directions }, { captions = [null], overlaysOf = () => [], alt, tools }) {
  const contents = captions.map(() => h("div"));
  const slider = h("input", { type: "range", max: slices.length - 1, value: opening, "aria-label": "Slice", oninput: show });
  const place = h("span.soft.small");
  // The left and right arrows move a focused slider and not the sample, so it keeps the focus only if the keyboard gave it.
  slider.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && event.stopPropagation());
  slider.addEventListener("pointerup", () => element.focus({ preventScroll: true }));
  let wheeled = 0;

  async function show() {
    const slice = slices[slider.value];
    const images = captions.map((caption) => h("img", { src: `data:image/jpeg;base64,${slice.image_jpeg}`, alt: caption ?? alt }));
    const [overlays] = await Promise.all([overlaysOf(slice), ...images.map((image) => image.decode())]);
    if (slice !== slices[slider.value]) return;
    contents.forEach((content, at) => content.replaceChildren(images[at], overlays[at] ?? ""));
    place.textContent = slider.ariaValueText = `Slice ${slice.number} of 0–${depth - 1}`;
  }
  const step = (by) => () => {
    slider.valueAsNumber += by;
    show();
  };
  const onWheel = (pixels) => {
    if (Math.abs((wheeled += pixels)) < WHEEL_PIXELS_PER_SLICE) return;
    step(-Math.sign(wheeled))();
    wheeled = 0;
  };

  const marks = () => directions && [OPPOSITE[directions[0]], directions[1], directions[0], OPPOSITE[directions[1]]].map((letter) => h("span.direction", letter));
  const panes = captions.map((caption, at) => ({ caption, content: contents[at], marks: at === 0 && h("div", marks()) }));
  const omitted = slices.length < depth && h("span.soft.small", `${slices.length} slices are shown`);
  const scrolling = slices.length > 1 && { tools: [slider, place, omitted, tools], keys: { ArrowUp: step(1), ArrowDown: step(-1) }, onWheel };
  const element = zoomable(panes, { aspect, tools, ...scrolling });
  await show();
  return element;
}
