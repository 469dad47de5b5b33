// The state of each sample of a job's data set, as the service gives it, and the requests that change it.

import { get, path, poll, post } from "../common/api.js";
import { count, number } from "../common/format.js";

const FOLLOW_MILLISECONDS = 3000;
const MOST_UNDOS = 500;
const BOX_TOLERANCE_PIXELS = 0.5;
const UNDECIDED = { status: null, label: null, value: null, boxes: [], tags: {}, revisions: [] };
const ACTIONS = { confirmed: "confirm", relabelled: "relabel", excluded: "exclude", annotated: "annotate", accepted: "accept_box", rejected: "reject_box", added: "add_tag", removed: "remove_tag" };

/** For a correction, which has an `action`, or a state, which has a `status`. */
export function decisionWords({ status, action = ACTIONS[status], label: name, value }) {
  const label = name ?? (value == null ? null : number(value));
  return {
    confirm: label ? `Confirmed as ${label}` : "Confirmed",
    exclude: "Excluded",
    annotate: "Edited",
    relabel: `Relabelled as ${label}`,
    set_value: `Relabelled as ${label}`,
    add_tag: `Added the tag ${label}`,
    remove_tag: `Removed the tag ${label}`,
    accept_box: `Added a box: ${label}`,
    reject_box: `Rejected a box: ${label}`,
  }[action];
}

// The revisions that this browser has made are kept in it, so that undo outlasts a reload.
const ownActions = (datasetId) => JSON.parse(localStorage.getItem(`tercel-actions-${datasetId}`)) ?? [];
const keepOwnAction = (datasetId, revision) =>
  localStorage.setItem(`tercel-actions-${datasetId}`, JSON.stringify([...ownActions(datasetId), revision].slice(-MOST_UNDOS)));

export class Decisions extends EventTarget {
  states = new Map();
  revision = 0;
  datasetId = null;

  static async of(page, job) {
    const decisions = Object.assign(new Decisions(), { job, isLinked: Boolean(job.dataset_id) });
    const { revision } = job.spec.dataset;
    const [, then] = await Promise.all([decisions.refresh(), revision && job.dataset_id && decisions.read({ revision })]);
    decisions.relabelledInJob = new Set(then ? then.items.filter((state) => state.label).map((state) => state.sample) : []);
    poll(page, () => decisions.refresh(), FOLLOW_MILLISECONDS);
    return decisions;
  }

  get count() {
    return [...this.states.values()].reduce((sum, { status, boxes, tags }) => sum + Boolean(status) + boxes.length + Object.keys(tags).length, 0);
  }

  stateOf(sample) {
    return this.states.get(sample) ?? UNDECIDED;
  }

  boxOf({ sample, label, box }) {
    const isSame = (other) => other.box.every((corner, at) => Math.abs(corner - box[at]) <= BOX_TOLERANCE_PIXELS);
    return this.stateOf(sample).boxes.find((other) => other.label === label && isSame(other));
  }

  /** The decisions about a sample's boxes and tags. An item that suggests one has only that one's. */
  partsOf({ sample, kind, given, suggested, box }) {
    const { boxes, tags } = this.stateOf(sample);
    if (box) return [this.boxOf({ sample, label: suggested, box })].filter(Boolean);
    const tagged = Object.entries(tags).map(([label, status]) => ({ label, status }));
    return [...boxes, ...tagged.filter(({ label }) => !kind?.endsWith("_tag") || [given, suggested].includes(label))];
  }

  /** In words, what holds for a sample. */
  marks(item) {
    const { sample } = item;
    const state = this.stateOf(sample);
    const isOutdated = this.relabelledInJob.has(sample) && !state.label && state.status !== "excluded";
    const alike = Map.groupBy([state, ...this.partsOf(item)].filter((each) => each?.status), decisionWords);
    const words = [...alike].map(([text, { length }]) => (length > 1 ? `${text} ×${length}` : text));
    return isOutdated ? ["Has the files' label again", ...words] : words;
  }

  /** The revision of this browser's latest action that is not undone. Other people's are theirs to undo. */
  get lastAction() {
    const holding = new Set([...this.states.values()].flatMap((state) => state.revisions));
    return ownActions(this.datasetId).findLast((revision) => holding.has(revision));
  }

  /** `seen` is the revision whose label was in sight. */
  async decide(decision, seen) {
    const body = { corrections: [decision], shown_revision: this.job.spec.dataset.revision ?? 0 };
    return this.act((datasetId) => path`/datasets/${datasetId}/corrections`, body, seen);
  }

  async acceptAll() {
    return this.act(() => path`/jobs/${this.job.id}/label-issues/accept`, {});
  }

  /** Gives the corrections that it took back, and a sentence about them. */
  async undo() {
    const revision = this.lastAction;
    if (!revision) return { corrections: [], words: "None of your decisions is left to undo." };
    const { corrections } = await this.send(path`/datasets/${this.datasetId}/undo`, { revision, expected_revision: this.revision });
    const [first] = corrections;
    const what = corrections.length > 1 ? count(corrections.length, "decision") : `“${decisionWords(first)}” for ${first.sample}`;
    return { corrections, words: `Undid ${what}.` };
  }

  async linkedDataset() {
    const datasetId = (this.isLinked && this.datasetId) || (await post(path`/jobs/${this.job.id}/dataset`)).id;
    this.isLinked = true;
    return datasetId;
  }

  async act(addressOf, body, seen = this.revision) {
    const datasetId = await this.linkedDataset();
    return this.send(addressOf(datasetId), { ...body, expected_revision: seen }, ({ revision, corrections, unchanged }) => {
      if (corrections.length > unchanged) keepOwnAction(datasetId, revision);
    });
  }

  async send(address, body, onStored) {
    try {
      const revised = await post(address, body);
      onStored?.(revised);
      return revised;
    } finally {
      await this.refresh();
    }
  }

  async refresh() {
    const found = await this.read({ since: this.revision || null });
    if (found.dataset_id !== this.datasetId && this.revision) {
      Object.assign(this, { states: new Map(), revision: 0, isLinked: false });
      return this.refresh();
    }
    if (found.dataset_id === this.datasetId && found.revision <= this.revision) return;
    for (const state of found.items) this.states.set(state.sample, state);
    Object.assign(this, { revision: found.revision, datasetId: found.dataset_id });
    this.dispatchEvent(new Event("change"));
  }

  /** Every page, all of one revision. */
  async read(query) {
    const page = await get(path`/jobs/${this.job.id}/decisions`, { ...query, limit: 10000 });
    const rest = page.next && (await this.read({ ...query, revision: page.revision, cursor: page.next }));
    return { ...page, items: page.items.concat(rest?.items ?? []) };
  }
}
