"""Small scenes with one object each, and the files that labelling tools write for them."""

import csv
import io
import json
from typing import NamedTuple

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 24, 32
CLASSES = ["bolt", "nut"]


class Scene(NamedTuple):
    stem: str
    label: str
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def name(self):
        return f"{self.stem}.jpg"

    @property
    def box(self):
        return self[2:]

    @property
    def corners(self):
        return [[self.x0, self.y0], [self.x1, self.y0], [self.x1, self.y1], [self.x0, self.y1]]

    @property
    def size(self):
        return self.x1 - self.x0, self.y1 - self.y0

    def mask(self, value=None):
        mask = np.zeros((HEIGHT, WIDTH), "u1")
        mask[self.y0 : self.y1, self.x0 : self.x1] = value or 1 + CLASSES.index(self.label)
        return mask

    def photo(self):
        noise = np.random.default_rng(list(self.stem.encode())).integers(
            40, 140, (HEIGHT, WIDTH, 3)
        )
        return (noise + self.mask(100)[..., None]).astype("u1")


SCENES = [Scene(f"p{n}", CLASSES[n % 2], 2 + n, 3 + n % 4, 12 + n, 9 + n % 4) for n in range(12)]


def side_of(scene):
    return ("train", "train", "train", "train", "val", "test")[SCENES.index(scene) // 2]


def write(folder, files):
    """Arrays become pictures, and lists and dictionaries JSON."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def each(pattern, content=Scene.photo):
    """A file for each scene. The pattern has its fields, and its split as `side`."""
    return {
        pattern.format(**scene._asdict(), side=side_of(scene), n=n): content(scene)
        for n, scene in enumerate(SCENES)
    }


def table(header, rows):
    csv.writer(text := io.StringIO()).writerows([header.split(","), *rows])
    return text.getvalue()


def alternating(flags):
    """The lengths of the runs outside and inside, in turn."""
    edges = np.flatnonzero(np.diff(np.r_[0, flags > 0]))
    return np.diff(np.r_[0, edges, len(flags)]).tolist()


def run_lengths(mask, order="F"):
    edges = np.flatnonzero(np.diff(np.r_[0, mask.ravel(order) > 0, 0])).reshape(-1, 2)
    return " ".join(f"{start + 1} {end - start}" for start, end in edges)


def labelme(scene, kind):
    points = scene.corners if kind == "polygon" else [scene.corners[2], scene.corners[0]]
    shape = {"label": scene.label, "points": points, "shape_type": kind}
    return {"shapes": [shape], "imagePath": "old.jpg", "imageHeight": HEIGHT, "imageWidth": WIDTH}


def via(scene, kind):
    xs, ys = zip(*scene.corners, strict=True)
    shape = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
    if kind == "rect":
        shape = dict(zip(("x", "y", "width", "height"), (*scene.box[:2], *scene.size), strict=True))
    region = {
        "shape_attributes": {"name": kind} | shape,
        "region_attributes": {"kind": scene.label},
    }
    return {"filename": scene.name, "size": 1, "regions": [region], "file_attributes": {}}


def cvat(element):
    labels = "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    images = "".join(
        f'<image name="{s.name}" width="{WIDTH}" height="{HEIGHT}">{element(s)}</image>'
        for s in SCENES
    )
    meta = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    return f'<?xml version="1.0"?>\n<annotations>{meta}{images}</annotations>'


def cvat_box(s, more=""):
    return f'<box label="{s.label}" xtl="{s.x0}" ytl="{s.y0}" xbr="{s.x1}" ybr="{s.y1}" {more}/>'


def studio_value(scene, kind):
    percent = np.array([100 / WIDTH, 100 / HEIGHT])
    if kind == "polygonlabels":
        return {"points": (scene.corners * percent).tolist(), kind: [scene.label]}
    if kind == "brushlabels":
        return {"format": "rle", "rle": _brush(scene.mask()), kind: [scene.label]}
    if kind == "choices":
        return {kind: [scene.label]}
    (x, y), (width, height) = scene.box[:2] * percent, scene.size * percent
    return {"x": x, "y": y, "width": width, "height": height, "rotation": 0, kind: [scene.label]}


STUDIO_SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def studio_task(scene, kind):
    result = {"from_name": "label", "type": kind, "value": studio_value(scene, kind)} | STUDIO_SIZE
    annotations = [{"result": [result]}, {"result": [], "was_cancelled": True}]
    return {"id": 1, "annotations": annotations, "data": {"image": studio_address(scene)}}


def studio_address(scene):
    return f"/data/upload/3/0a1b2c3d-{scene.name}"


def _brush(mask):
    """Words of 8 bits, and lengths of 16."""
    bits = f"{4 * mask.size:032b}{7:05b}" + f"{15:04b}" * 4
    for number, count in enumerate(alternating(mask.ravel())):
        bits += f"100{4 * count - 1:016b}{255 * (number % 2):08b}" if count else ""
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


def coco(fields):
    return {
        "categories": [{"id": n, "name": name} for n, name in enumerate(CLASSES)],
        "images": [{"id": s.stem, "file_name": s.name} for s in SCENES],
        "annotations": [
            {"image_id": s.stem, "category_id": CLASSES.index(s.label), **fields(s)} for s in SCENES
        ],
    }


def coco_box(scene):
    return {"bbox": [*scene.box[:2], *scene.size]}


def yolo(scene, more=""):
    middle = (scene.x0 + scene.x1) / 2, (scene.y0 + scene.y1) / 2
    shares = np.divide([*middle, *scene.size], [WIDTH, HEIGHT] * 2)
    return f"{CLASSES.index(scene.label)} {' '.join(map(str, shares))}{more}\n"


def yolo_corners(scene):
    shares = np.divide(scene.corners, [WIDTH, HEIGHT]).ravel()
    return f"{CLASSES.index(scene.label)} {' '.join(map(str, shares))}\n"


def voc(s):
    box = f"<xmin>{s.x0}</xmin><ymin>{s.y0}</ymin><xmax>{s.x1}</xmax><ymax>{s.y1}</ymax>"
    return f"<annotation><object><name>{s.label}</name><bndbox>{box}</bndbox></object></annotation>"
