// The corrections of a job's data set, as a reviewer makes and undoes them.

import { call, everything, path, post } from "../common/api.js";
import { h, slot } from "../common/dom.js";
import { count } from "../common/format.js";
import { action, link } from "../common/parts.js";

const PER_REQUEST = 2000;

export function decisionWords({ action: verb, label }) {
  return { confirm: "Confirmed", exclude: "Excluded", relabel: `Relabelled as ${label}`, accept_box: `Added a box: ${label}` }[verb];
}

export class Decisions extends EventTarget {
  made = [];

  static async of(job) {
    const decisions = Object.assign(new Decisions(), { job, datasetId: job.dataset_id });
    if (job.dataset_id) decisions.made = await everything(decisions.address);
    return decisions;
  }

  get address() {
    return path`/datasets/${this.datasetId}/corrections`;
  }

  /** The latest correction of a sample. Given a box, it skips corrections that add a different box. */
  about(sample, box) {
    return this.made.findLast((made) => made.sample === sample && (!box || !made.box || `${made.box}` === `${box}`));
  }

  async decide(decisions) {
    if (!this.datasetId) {
      this.datasetId = (await post(path`/jobs/${this.job.id}/dataset`)).id;
      this.made = await everything(this.address);
    }
    for (let start = 0; start < decisions.length; start += PER_REQUEST) {
      this.made.push(...(await post(this.address, decisions.slice(start, start + PER_REQUEST))).corrections);
      this.dispatchEvent(new Event("change"));
    }
  }

  async undo(correction) {
    await call("DELETE", `${this.address}/${correction.id}`);
    this.made = this.made.filter((made) => made !== correction);
    this.dispatchEvent(new Event("change"));
  }

  /** The bar that counts the corrections and offers to retrain. */
  bar() {
    const retrain = async () => (location.hash = path`#/jobs/${(await post(path`/jobs/${this.job.id}/retrain`, {})).id}`);
    const bar = slot((number) => {
      const words = h("span", link(path`#/datasets/${this.datasetId}`, count(number, "correction")), h("span.soft.wide-only", " stored. Your files are unchanged."));
      const table = h("a.button.wide-only", { href: `${this.address}?format=csv` }, "Export corrections");
      const train = this.job.kind === "train" && action("Retrain and compare", retrain, "primary");
      return number > 0 && h("div.card.row.apart.review-bar", words, h("div.row", table, train));
    });
    this.addEventListener("change", () => bar.show(this.made.length));
    return bar.show(this.made.length);
  }
}
