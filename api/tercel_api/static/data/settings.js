// How a data set is read. The fields come from the service's own schema, so each one that a remedy names is here.

import { get, path, post } from "../common/api.js";
import { h } from "../common/dom.js";
import { title } from "../common/format.js";
import { field, select } from "../common/parts.js";
import { writeForm } from "../common/writes.js";
import { tasks } from "../tasks.js";

const NOT_SETTINGS = ["path", "id", "clearml", "revision", "name", "added_classes"];
// These two words are also plain English, so they count only where a remedy tells the user to give them.
const NAMED = /(dataset\.[a-z_]+(?:\.[a-z_]+)?|`classes`|^classes(?=:)|(?<=set |with |spec's )task\b)/;

let described;

/** Gives the `element`, and `worded`, which makes each field that a text names a way to that field. */
export async function settings(page, set, isOpen) {
  described ??= fieldsOf(await get("/openapi.json"));
  const given = (name) => name.split(".").reduce((part, key) => part?.[key], { ...set.settings, hub: set.source.hub });
  const offered = described.filter(({ name }) => !name.startsWith("hub.") || (set.source.hub && name !== "hub.name"));
  const controls = new Map(offered.map((entry) => [entry.name, control(entry, given(entry.name), set)]));
  const check = () => post(path`/datasets/${set.id}/check`, chosen(controls)).then(page.reload);
  const fields = [...controls].map(([name, { input }]) => field(labelOf(name), input));
  const element = h("details.card.settings", { open: isOpen }, h("summary", "How it is read"), writeForm(fields, "Check with these settings", check, "primary"));

  const jump = (name) => () => {
    element.open = true;
    controls.get(name).input.focus();
  };
  const worded = (detail) =>
    detail.split(NAMED).map((part, at) => {
      const name = at % 2 && [...controls.keys()].find((known) => `${known}.`.startsWith(`${part.replace(/^dataset\.|`/g, "")}.`));
      return name ? h("button.named", { type: "button", onclick: jump(name) }, labelOf(name)) : part;
    });
  return { element, worded };
}

const labelOf = (name) => title(name.replace(".", " ")).replace(/^Split (val|test)$/, (_, split) => `${title(split)} share`);

function fieldsOf({ paths, components }) {
  const kinds = (schema) => (schema.anyOf ?? [schema]).map((kind) => (kind.$ref ? components.schemas[kind.$ref.split("/").at(-1)] : kind));
  const entries = (properties, above = "") =>
    Object.entries(properties).flatMap(([name, schema]) => {
      const [kind] = kinds(schema);
      return kind.properties ? entries(kind.properties, `${name}.`) : [{ name: above + name, type: kind.type, hint: schema.description, usual: schema.default }];
    });
  const { properties } = paths["/datasets"].post.requestBody.content["application/json"].schema;
  const { task, format, classes, ...others } = Object.fromEntries(Object.entries(properties).filter(([name]) => !NOT_SETTINGS.includes(name)));
  return entries({ task, format, classes, ...others });
}

function control({ name, type, hint, usual }, value, set) {
  const choices = { task: tasks.map((task) => task.name), format: [...new Set(tasks.flatMap((task) => task.formats))] }[name];
  if (choices) {
    const options = [...new Set([...choices, value ?? choices[0]])].map((choice) => [choice, name === "task" ? title(choice) : choice]);
    const input = select([["", set[name] && !value ? `Inferred: ${set[name]}` : "Inferred"], ...options], value ?? "");
    return { input, read: () => input.value || null };
  }
  if (type === "boolean") {
    const input = select([["", "As usual"], [true, "Yes"], [false, "No"]], value ?? "", { title: hint });
    return { input, read: () => JSON.parse(input.value || "null") };
  }
  const isNumber = ["number", "integer"].includes(type);
  const isText = isNumber || type === "string";
  const placeholder = usual ?? (type === "array" ? "One, another, …" : null);
  const input = h("input", { type: isNumber ? "number" : "text", step: "any", title: hint, placeholder, spellcheck: "false", value: isText ? value : written(value) });
  const read = () => (isNumber ? input.valueAsNumber : isText ? input.value.trim() : parsed(name, input.value.trim()));
  return { input, read: () => (input.value.trim() ? read() : null) };
}

/** A list is written with commas, unless that would lose something. All else is JSON. */
function written(value) {
  const isPlain = Array.isArray(value) && value.every((item) => !/[,[{]|^\s|\s$/.test(item));
  return value == null ? null : isPlain ? value.join(", ") : JSON.stringify(value);
}

function parsed(name, text) {
  if (!/^[[{]/.test(text)) return text.split(",").map((item) => (name !== "classes" && /^\s*\d+\s*$/.test(item) ? Number(item) : item.trim()));
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${labelOf(name)} is not JSON: ${error.message}`);
  }
}

/** Null takes a setting back. */
function chosen(controls) {
  const body = {};
  for (const [name, { read }] of controls) {
    const [[outer, inner], value] = [name.split("."), read()];
    const isLeftOut = value === null && outer === "split"; // It is replaced whole, and its fields take no null.
    body[outer] = !inner ? value : isLeftOut ? (body[outer] ?? null) : { ...body[outer], [inner]: value };
  }
  return body;
}
