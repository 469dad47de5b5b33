// Shows the page that the address names.

import { call } from "./common/api.js";
import { fill, h } from "./common/dom.js";
import { action, attempt, field, heading, loading, state } from "./common/parts.js";
import { datasetPage, datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { curvesPage, jobsPage } from "./pages/jobs.js";
import { modelPage, modelsPage } from "./pages/models.js";
import { newJobPage } from "./pages/new_job.js";
import { loadTasks } from "./tasks.js";

const PAGES = [
  [/^\/?$/, "jobs", jobsPage],
  [/^\/new$/, null, newJobPage],
  [/^\/curves$/, "jobs", curvesPage],
  [/^\/jobs\/(\w+)(?:\/(\w+))?$/, "jobs", jobPage],
  [/^\/datasets$/, "datasets", datasetsPage],
  [/^\/datasets\/(\w+)$/, "datasets", datasetPage],
  [/^\/models$/, "models", modelsPage],
  [/^\/models\/([^/]+)$/, "models", modelPage],
];
const SKELETON_AFTER_MILLISECONDS = 250;
const SIGNED_IN = "tercel-signed-in";
const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let leaving = new AbortController();
let shownAddress;

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [address, query] = location.hash.slice(1).split(/\?(.*)/s);
  const [pattern, section, build] = PAGES.find(([pattern]) => pattern.test(address)) ?? [/^/, null, missingPage];
  const present = (content) => signal.aborted || fill(main, content);
  const fail = (error) => present(failure(error));
  const page = { signal, fail, reload: show, query: Object.fromEntries(new URLSearchParams(query)) };

  document.getElementById("offline").hidden = true;
  signOut.hidden = !localStorage.getItem(SIGNED_IN);
  for (const item of document.querySelectorAll("[data-section]")) {
    item.ariaCurrent = item.dataset.section === section ? "page" : null;
  }
  const isNew = address !== shownAddress;
  const waiting = isNew && setTimeout(() => present(loading()), SKELETON_AFTER_MILLISECONDS);
  try {
    const names = address.match(pattern).slice(1).map((name) => name && decodeURIComponent(name));
    await loadTasks();
    present(h("div.stack", await build(page, ...names)));
  } catch (error) {
    fail(error);
  }
  clearTimeout(waiting);
  if (isNew && !signal.aborted) {
    scrollTo(0, 0);
    if (shownAddress !== undefined && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
    shownAddress = address;
  }
}

function missingPage() {
  return state("Not found", "It may have been deleted, or the address may be cut short.", h("a.button", { href: "#/" }, "See the jobs"));
}

function failure(error) {
  if (error.status === 401 || error.code === "wrong_scope") return signInPage(error);
  if (error.status === undefined) console.error(error);
  if (error.status === 404) return missingPage();
  return state("This page could not be loaded", error.message, action("Try again", show));
}

function signInPage(error) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password", pattern: "\\s*[\\w\\-]+\\s*" });
  const onsubmit = attempt(async () => {
    await call("POST", "/session", undefined, { Authorization: `Bearer ${token.value.trim()}` });
    localStorage.setItem(SIGNED_IN, "yes");
    await show();
  });
  const why = error.status === 401 ? "This service needs a token." : error.message;
  return h(
    "div.stack.narrow-page",
    heading("Sign in"),
    h(
      "section.card.stack",
      h("p", why, " Make one where it runs, with ", h("code", "tercel token create --scope write"), "."),
      h("form.row", { onsubmit }, field("Token", token), h("button.primary", "Sign in")),
    ),
  );
}

signOut.onclick = attempt(async () => {
  localStorage.removeItem(SIGNED_IN);
  await call("DELETE", "/session").finally(show);
});
// A browser would leave the page to show a file that is dropped outside a drop zone.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
addEventListener("hashchange", show);
show();
