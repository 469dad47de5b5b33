// The service words its remedies for programs. Here they are put as someone at the dashboard can follow them.

const PHRASES = [
  [/The request holds no file, or an empty one\. Send .*/, "That file is empty. Choose another; a folder must be zipped first."],
  [/(The body is empty|The form holds no file)\. Send .*/, "That file is empty. Choose another."],
  [/Send one file, as in curl .*/, "Try it again, with fewer files."],
  [/Send less in one request\./, "Choose a smaller file."],
  [/GET \/jobs lists them\./, "The Jobs page lists them."],
  [/GET \/datasets lists them\./, "The Data page lists them."],
  [/a format that GET \/tasks lists/, "a format that Tercel reads"],
  [/GET \/tasks lists each task's formats\./, "Choose one from the list."],
  [/Train one with POST \/jobs.*/, "Train one with “New job”."],
  [/Post later,/, "Try again later,"],
  [/and post it with/, "and start it again with"],
  [/(start the job on that data set): id .*/, "$1."],
  [/^Nothing was stored, as decisions about .*/s, "Nothing was stored, as this was just changed elsewhere. Look at it again."],
];

export const reworded = (detail) => PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), detail);

/** For `JSON.parse`, so that errors, warnings and findings are all reworded. */
export const rewording = (key, value) => (key === "detail" && typeof value === "string" ? reworded(value) : value);
