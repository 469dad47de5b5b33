"""Small jobs with labels to correct, and the data that a retrain of one would read."""

import csv
import io

from tercel_core.pipeline.corrections import apply_corrections
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tercel_core.tasks.registry import task_named
from tercel_worker.library import StoredDatasets
from testkit.drawn_boxes import draw_boxes
from tests.support.boxes import box_spec
from tests.support.data import QUICK, paint_classes
from tests.support.reading import read
from tests.support.servers import eventually

# Each is under the first class, and has the colour of the second.
WRONG = {"val/green/a.png": "red", "val/blue/b.png": "green", "val/red/c.png": "blue"}
UNBOXED = "val/images/val 1.png"


def job_with_wrong_labels(tercel, folder):
    for seed, (split, count) in enumerate({"train": 24, "val": 3, "test": 2}.items()):
        paint_classes(folder / split, count, seed=seed)
    for name, colour in WRONG.items():
        (folder / "val" / colour / "0.png").rename(folder / name)
    return tercel.succeed({"dataset": {"path": str(folder)}, **QUICK})


def job_with_missing_boxes(tercel, folder):
    draw_boxes(folder, "yolo")
    (folder / "val/labels/val 1.txt").write_text("")
    return tercel.succeed(box_spec(folder, train={"epochs": 7}))


class Corrections:
    """Those of a job's data set."""

    def __init__(self, tercel, job):
        self.tercel, self.job = tercel, job
        self.id = tercel.post(f"/jobs/{job['id']}/dataset").json()["id"]
        self.path = f"/datasets/{self.id}"
        eventually(lambda: tercel.get(self.path).json()["status"] == "ready")
        self.files = read(job["spec"]["dataset"]["path"])
        self._library = StoredDatasets(Service.connect(Settings(home=tercel.home)), job["id"])

    @property
    def revision(self):
        return self.tercel.get(f"{self.path}/decisions").json()["revision"]

    def post(self, sample, action, **more):
        decision = {"sample": sample, "action": action, **more}
        return self.tercel.post(f"{self.path}/corrections", json=decision)

    def undo(self, **body):
        return self.tercel.post(f"{self.path}/undo", json=body)

    def clear(self):
        while self.undo().is_success:
            pass

    def states(self):
        return {state["sample"]: state for state in self.tercel.items(f"{self.path}/decisions")}

    def verdicts(self):
        return {name: (s["status"], s["label"]) for name, s in self.states().items() if s["status"]}

    def table(self, name="decisions"):
        text = self.tercel.get(f"{self.path}/{name}?format=csv").content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    def targets(self):
        """Each sample's, as a worker would give them to a retrain."""
        log = self._library.corrections(self.id, self.revision)
        manifest = apply_corrections(self.files, task_named(self.job["task"]), log)
        return {sample.name: sample.target for sample in manifest.samples}
