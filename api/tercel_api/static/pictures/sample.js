// The pictures of a sample under review.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { picture, toast } from "../common/parts.js";
import { zoomableImages } from "./zoom.js";

let shown = {};

/** The same item gets the same element again, so that a decision does not undo the zoom or the scrolling. */
export function samplePictures(target, item) {
  if (shown.item !== item) shown = { item, element: picturesOf(target, item) };
  return shown.element;
}

function picturesOf(target, item) {
  const caption = item.mistake ? "The training image" : item.heat_map_url ? "The image" : item.box && "The suggested box is orange, and the given ones green";
  const images = [[item.image_url, caption], [item.heat_map_url, "Where the model looked"], [item.mistake?.image_url, "The mistake"]].filter(([url]) => url);
  const element = h(`div.shown.${target.name}`, item.image_url ? zoomableImages(images, item.sample) : picture());
  const addLayers = async () => {
    const layers = await get(item.layers_url);
    if (shown.element === element) await target.showLayers(element, layers, item);
  };
  if (item.layers_url) addLayers().catch((error) => toast(error.message));
  return element;
}
