"""Data sets that grow, used over HTTP."""

import io
import zipfile

import numpy as np

from tests.support.data import encoded, noisy
from tests.support.servers import eventually

CLASSES = ["red", "green", "blue"]


def paint_unlabelled(folder, counts, seed=0):
    """Only the tests read the class from a file's name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in pictures(counts, seed).items():
        (folder / name).write_bytes(content)
    return folder


def pictures(counts, seed, prefix=""):
    rng = np.random.default_rng([7, seed])
    return {
        f"{prefix.format(colour)}{colour} {rng.bytes(3).hex()}x.png": encoded(noisy(colour, rng))
        for colour, count in counts.items()
        for _ in range(count)
    }


def colour_of(sample):
    return sample.rpartition("/")[2].split()[0]


def zip_of(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, own in files.items():
            archive.writestr(name, own)
    return content.getvalue()


class StoredSet:
    def __init__(self, tercel, dataset_id):
        self.tercel, self.id, self.path = tercel, dataset_id, f"/datasets/{dataset_id}"

    @classmethod
    def posted(cls, tercel, folder, **settings):
        posted = tercel.post("/datasets", json={"path": str(folder), **settings})
        found = cls(tercel, posted.raise_for_status().json()["id"])
        found.ready()
        return found

    @classmethod
    def unlabelled(cls, tercel, folder, task="classification", classes=CLASSES):
        return cls.posted(tercel, folder, labelled=False, task=task, classes=classes)

    def ready(self):
        def ended():
            found = self.tercel.get(self.path).json()
            return found["status"] != "checking" and found

        found = eventually(ended)
        assert found["status"] == "ready", found["error"]
        return found

    def findings(self):
        return {finding["code"]: finding for finding in self.ready()["findings"]}

    def samples(self, **wanted):
        return {s["sample"]: s for s in self.tercel.items(f"{self.path}/samples", **wanted)}

    def splits(self, **wanted):
        return {name: sample["split"] for name, sample in self.samples(**wanted).items()}

    def add(self, files=None, **options):
        parts = files and [("files", named) for named in files.items()]
        added = self.tercel.post(f"{self.path}/samples", files=parts, **options)
        assert added.status_code == 202, added.text
        return self.ready()

    def queue(self, **query):
        found = self.tercel.get(f"{self.path}/queue", params={"wait": 60, **query})
        assert found.status_code == 200, found.text
        return found.json()

    def decide(self, decisions, **options):
        body = {"corrections": decisions, **options}
        return self.tercel.post(f"{self.path}/corrections", json=body)

    def label(self, names):
        decisions = [{"sample": n, "action": "relabel", "label": colour_of(n)} for n in names]
        return self.decide(decisions).raise_for_status().json()

    def exported(self, path="export", **query):
        content = self.tercel.get(f"{self.path}/{path}", params=query).raise_for_status().content
        return zipfile.ZipFile(io.BytesIO(content))
