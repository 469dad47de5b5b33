// The colours of classes, for drawing on an image. They are those of the service's own pictures.

const COLOURS = [
  [240, 228, 66], [0, 200, 150], [230, 70, 70], [150, 120, 255], [160, 220, 60], [255, 170, 200], [0, 220, 230], [180, 130, 70],
];

function generated(index) {
  const hue = 6 * (((index + 1) * 0.618) % 1);
  return [5, 3, 1].map((turn) => (turn + hue) % 6).map((at) => Math.round(255 * (1 - 0.7 * Math.max(0, Math.min(at, 4 - at, 1)))));
}

export const rgb = (index) => COLOURS[index] ?? generated(index);
export const css = (colour) => `rgb(${colour.join()})`;
