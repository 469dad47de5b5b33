// Shows the page that the address names.

import { call } from "./common/api.js";
import { fill, h } from "./common/dom.js";
import { action, attempt, field, heading, loading, state } from "./common/parts.js";
import { canWrite, isSignedIn, loadSession } from "./common/session.js";
import { holdingWrites, isRepeatedClick } from "./common/writes.js";
import { labellingPage } from "./labelling/page.js";
import { curvesPage } from "./pages/curves.js";
import { datasetPage, datasetsPage } from "./pages/datasets.js";
import { diskPage } from "./pages/disk.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage, modelsPage } from "./pages/models.js";
import { newJobPage } from "./pages/new_job.js";
import { readingPage } from "./pages/reading.js";
import { versionPage } from "./pages/version.js";
import { loadTasks } from "./tasks.js";

const PAGES = [
  [/^\/?$/, "jobs", jobsPage],
  [/^\/new$/, null, newJobPage],
  [/^\/curves$/, "jobs", curvesPage],
  [/^\/jobs\/(\w+)\/data$/, "jobs", readingPage],
  [/^\/jobs\/(\w+)(?:\/(\w+))?$/, "jobs", jobPage],
  [/^\/datasets$/, "datasets", datasetsPage],
  [/^\/datasets\/(\w+)(?:\/(samples))?$/, "datasets", datasetPage],
  [/^\/datasets\/(\w+)\/label$/, "datasets", labellingPage],
  [/^\/models$/, "models", modelsPage],
  [/^\/models\/([^/]+)$/, "models", modelPage],
  [/^\/models\/([^/]+)\/(\d+)$/, "models", versionPage],
  [/^\/disk$/, "models", diskPage],
];
const SKELETON_AFTER_MILLISECONDS = 250;
const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let leaving = new AbortController();
let shownAddress;

const once = (name) => new Promise((resolve) => addEventListener(name, resolve, { once: true }));

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [address, query] = location.hash.slice(1).split(/\?(.*)/s);
  const [pattern, section, build] = PAGES.find(([pattern]) => pattern.test(address)) ?? [/^/, null, missingPage];
  const present = (content) => signal.aborted || fill(main, content);
  const fail = (error) => present(failure(error));
  const page = { signal, fail, reload: show, query: Object.fromEntries(new URLSearchParams(query)) };

  document.getElementById("offline").hidden = true;
  for (const item of document.querySelectorAll("[data-section]")) {
    item.ariaCurrent = item.dataset.section === section ? "page" : null;
  }
  const isNew = address !== shownAddress;
  const waiting = isNew && setTimeout(() => present(loading()), SKELETON_AFTER_MILLISECONDS);
  try {
    const names = address.match(pattern).slice(1).map((name) => name && decodeURIComponent(name));
    await Promise.all([loadSession().then(showAccess), loadTasks()]);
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

function showAccess() {
  signOut.hidden = !isSignedIn();
  document.body.classList.toggle("writer", canWrite());
}

function missingPage() {
  return state("Not found", "It may have been deleted, or the address may be cut short.", h("a.button", { href: "#/" }, "See the jobs"));
}

function failure(error) {
  if (error.status === undefined) console.error(error);
  if (error.status === 404) return missingPage();
  return state("This page could not be loaded", error.message, action("Try again", show));
}

/** It stays as it is when a wrong token is typed, or when a request of the page that it replaced is refused too. */
function showSignIn({ detail: error }) {
  leaving.abort();
  signOut.hidden = error.status === 401;
  document.body.classList.remove("writer");
  if (main.querySelector("input[type=password]")?.dataset.status !== `${error.status}`) fill(main, signInPage(error));
}

function signInPage(error) {
  const token = h("input", { type: "password", "data-status": error.status, required: true, autocomplete: "current-password", pattern: "\\s*[\\w\\-]+\\s*" });
  const onsubmit = attempt(async () => {
    await call("POST", "/session", undefined, { Authorization: `Bearer ${token.value.trim()}` }).catch((refused) => {
      throw refused.status === 401 ? new Error("That token is unknown, or has been revoked.") : refused;
    });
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

signOut.onclick = attempt((event) => isRepeatedClick(event) || call("DELETE", "/session").then(show));
addEventListener("refused", showSignIn);
// A browser would leave the page to show a file that is dropped outside a drop zone.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
// The page that is being left stays in sight while the next one loads, so its buttons must not act again.
addEventListener("hashchange", () => holdingWrites(() => Promise.race([show(), once("hashchange")])));
show();
