"""Checked data sets of a running service, and their samples' pictures."""

from io import BytesIO

import numpy as np
from PIL import Image

from tests.support.servers import eventually


def checked(tercel, posted):
    assert posted.status_code == 202, posted.text
    where = posted.headers["location"]
    return eventually(lambda: (found := tercel.get(where).json())["status"] != "checking" and found)


def ready(tercel, folder, **settings):
    """The address of the folder's data set."""
    dataset = checked(tercel, tercel.post("/datasets", json={"path": str(folder), **settings}))
    assert dataset["status"] == "ready", dataset["error"]
    return f"/datasets/{dataset['id']}"


def pixels(tercel, url):
    answer = tercel.get(url)
    assert answer.status_code == 200, answer.text
    return np.asarray(Image.open(BytesIO(answer.content)))


def decide(tercel, dataset, *decisions):
    tercel.post(f"{dataset}/corrections", json=decisions).raise_for_status()


def save_turned(path, upright):
    """A PNG whose pixels lie on their side, with the EXIF tag that sets them upright."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
