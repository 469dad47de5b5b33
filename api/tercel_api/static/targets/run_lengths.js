// Masks in COCO's compressed form. Pixels are counted down the columns.

/** COCO packs five bits to a letter. From the fourth count on, each is a change on the last but one. */
export function runLengths(text) {
  const counts = [];
  let [value, unit] = [0, 1];
  for (const letter of text) {
    const bits = letter.charCodeAt(0) - 48;
    [value, unit] = [value + (bits & 31) * unit, 32 * unit];
    if (bits & 32) continue;
    counts.push(value - (bits & 16 ? unit : 0) + (counts.length > 2 ? counts.at(-2) : 0));
    [value, unit] = [0, 1];
  }
  return counts;
}

function packed(counts) {
  const letters = [];
  counts.forEach((count, at) => {
    let value = count - (at > 2 ? counts[at - 2] : 0);
    for (let isLast = false; !isLast; ) {
      const bits = value & 31;
      value >>= 5;
      isLast = value === (bits & 16 ? -1 : 0);
      letters.push(String.fromCharCode(48 + bits + (isLast ? 0 : 32)));
    }
  });
  return letters.join("");
}

/** A map from each value but 0 to the packed counts of its pixels. */
export function countsByValue(values) {
  const edges = new Map();
  for (let start = 0, end = 1; start < values.length; start = end++) {
    while (values[end] === values[start]) end++;
    if (values[start]) (edges.get(values[start]) ?? edges.set(values[start], [0]).get(values[start])).push(start, end);
  }
  const countsOf = (own) => [...own, ...(own.at(-1) < values.length ? [values.length] : [])].slice(1).map((edge, at) => edge - own[at]);
  return new Map([...edges].map(([value, own]) => [value, packed(countsOf(own))]));
}

/** Each run of pixels inside, as [start, end]. */
export function* runsOf(counts) {
  let end = 0;
  for (const [turn, length] of runLengths(counts).entries()) {
    end += length;
    if (turn % 2) yield [end - length, end];
  }
}
