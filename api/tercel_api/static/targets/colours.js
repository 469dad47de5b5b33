// The colours of classes, for drawing on an image.

const COLOURS = [
  [240, 228, 66], [0, 200, 150], [230, 70, 70], [150, 120, 255], [160, 220, 60], [255, 170, 200], [0, 220, 230], [180, 130, 70],
];

export const rgb = (index) => COLOURS[index % COLOURS.length];
export const cssColour = (index) => `rgb(${rgb(index).join()})`;
