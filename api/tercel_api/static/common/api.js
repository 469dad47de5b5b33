// Requests to the service that served this page.

import { reworded, rewording } from "./wording.js";

export class Problem extends Error {
  constructor(status, body) {
    super(reworded(body?.detail ?? "The service does not answer. Check that it is running."));
    this.status = status;
    this.code = body?.code ?? "unreachable";
  }
}

/** Whichever request finds that the token is refused, the event leads to the sign-in page. */
function refusal(status, body) {
  const problem = new Problem(status, body);
  if (status === 401 || problem.code === "wrong_scope") dispatchEvent(new CustomEvent("refused", { detail: problem }));
  return problem;
}

/** A tag for paths, which escapes what is put into them. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export async function call(method, address, body, headers = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const options = isJson
    ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } }
    : { body, headers };
  const response = await fetch(address, { method, ...options }).catch(() => {
    throw new Problem(0);
  });
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  if (response.status === 204) return null;
  const type = response.headers.get("Content-Type") ?? "";
  if (type.startsWith("image/")) return response.blob();
  return type.includes("json") ? JSON.parse(await response.text(), rewording) : response.text();
}

export const get = (address, query) => call("GET", withQuery(address, query));

const unanswered = new Map();

/** If no answer came, the same request goes again with the same key, and so starts no second job. */
export async function post(address, body) {
  const request = address + JSON.stringify(body);
  const key = unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.delete(request);
  return call("POST", address, body, { "Idempotency-Key": key }).catch((problem) => {
    if (!problem.status || problem.status >= 500) unanswered.set(request, key);
    throw problem;
  });
}

export async function everything(address, query = {}) {
  const items = [];
  for (let cursor; cursor !== null; ) {
    const page = await get(address, { limit: 10000, ...query, cursor });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

export function formWith(field, ...files) {
  const form = new FormData();
  for (const file of files) form.append(field, file);
  return form;
}

/** Uses XMLHttpRequest, because fetch does not report an upload's progress. An aborted one never settles. */
export function upload(address, files, onProgress, signal, spec) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () =>
      reject(new Problem(0, { detail: "The upload broke off. If this is a folder, zip it first." }));
    request.onload = () =>
      request.status < 300 ? resolve(request.response) : reject(refusal(request.status, request.response));
    signal?.addEventListener("abort", () => request.abort());
    const form = formWith("file", ...files);
    if (spec) form.append("spec", JSON.stringify(spec));
    request.send(form);
  });
}

/** Calls `refresh` until it returns false or the page is left, and waits out a restart of the service. */
export async function poll(page, refresh, milliseconds = 1000) {
  const offline = document.getElementById("offline");
  for (let isWanted = true; isWanted !== false; ) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (page.signal.aborted) return;
    if (document.hidden) continue;
    try {
      isWanted = await refresh();
      offline.hidden = true;
    } catch (error) {
      if (page.signal.aborted) return;
      if (!(error.status === 0 || error.status >= 500)) return page.fail(error);
      offline.hidden = false;
    }
  }
}
