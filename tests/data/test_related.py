"""Copies, frames and a patient's scans stay on one side, and nothing else is grouped."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from tercel.drawn_leaves import draw_leaves
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.related.names import related_by_name
from tercel_core.data.related.neighbours import COMPARED_WHOLE
from tercel_core.data.related.twins import twin_pairs
from tercel_core.data.split import assign_splits
from tercel_core.spec.dataset import SplitSpec
from tests.support.reading import Memory, found, read, refusal
from tests.support.scans import dicom

UUID = "0a1b2c3d-0000-4000-8000-123456789abc"


def named(names, **fields):
    labels = (name.partition("/")[0] for name in names)
    return [
        Sample(name, Path(name), label, stratum=label, digest=name, **fields)
        for name, label in zip(names, labels, strict=True)
    ]


def split(samples, memory=None, earlier=None, **spec):
    return assign_splits(Manifest("", [], samples), SplitSpec(**spec), memory, earlier)


def sides(manifest):
    return {sample.name: sample.split for sample in manifest.samples}


def clips(lengths, label="a"):
    return [
        f"{label}/{label}{n}_frame_{f}.jpg" for n, size in enumerate(lengths) for f in range(size)
    ]


def photo(seed, size=(75, 61)):
    coarse = np.random.default_rng(seed).integers(30, 220, (9, 9, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    "names",
    [
        "a/p_jpg.rf.0a1b.jpg|a/p_jpeg_jpg.rf.9f8e.jpg",
        f"a/7.jpg|a/output/a_original_7.jpg_{UUID}.jpg",
        "a/IMG_7.JPG|a/IMG_7_aug3.jpg|a/IMG_7_flipLR.png|a/IMG_7_rot90_hflip.jpg|a/IMG_7_180deg.jpg",
        "a/tom.jpg|a/tom - Copy.jpg|a/tom - Copy (2).jpg|a/tom copy 2.jpg|a/Copy of tom.jpg",
        "a/7.jpg|a/aug_0_7.jpg|a/flipped_7.jpg",
        "a/clip1_frame_001.jpg|b/clip1_frame_002.jpg",
        "a/walk_mp4-0_jpg.rf.0a1b.jpg|a/walk_mp4-12_jpg.rf.9f8e.jpg",
        "a/walk/frame0.png|a/walk/frame1.png",
        "a/video_3/0001.png|a/video_3/0002.png",
        "a/patient12_left.png|b/patient12_right.png",
        "a/sub-01/t1/0.png|a/sub-01/t2/0.png",
        "a/brain4_slice_1.png|a/brain4_slice_2.png",
    ],
)
def test_names_that_tell_of_one_source(names):
    others = ["a/IMG_70.jpg", "a/clip10_frame_001.jpg", "a/patient1_left.png", "b/7.jpg"]
    related = related_by_name(named(names.split("|") + others))
    assert [[s.name for s in one] for sets in related.values() for one in sets] == [
        names.split("|")
    ]


@pytest.mark.parametrize(
    "form",
    [
        *("{c}/IMG_{n:04}.jpg", "{c}/{c}_{n}.jpg", "{c}/{c} ({n}).jpg", "{c}/{c}.{n}.jpg"),
        *(
            "{c}/apple_rot_{n}.jpg",
            "{c}/{c}_aug_{n}.jpg",
            "{c}/2024-05-01_{n}.jpg",
            "{c}/crop_{n}.jpg",
        ),
        *("{c}/{n}_jpg.rf.0a{c}.jpg", "{c}/case_{n}.png", "{c}_frame/{c}_frame_{n}.jpg"),
        *("subject1{c}/subject1_{n}.png", "{c}/suitcase1_{n}.jpg", "{c}/case4f{n}.jpg"),
    ],
)
def test_ordinary_names_are_split_as_without_grouping(form):
    samples = named([form.format(c=c, n=n) for c in ("cat", "dog") for n in range(30)])
    assert split(samples) == split(samples, auto_group=False)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=12), st.integers(0, 99))
def test_a_video_stays_whole_or_is_named_and_no_side_starves(lengths, seed):
    manifest = split(named(clips(lengths)), seed=seed)
    counts, findings = manifest.counts(), found(manifest)
    places = Counter(
        clip for clip, _ in {(s.name.split("_")[0], s.split) for s in manifest.samples}
    )
    assert max(places.values()) == 1 or "groups_too_large" in findings
    assert min(counts["train"], counts["val"]) >= max(1, sum(lengths) // 30)


def test_groups_of_uneven_size_are_split_by_their_samples():
    manifest = split(named(clips([60, 50, *[3] * 30])))
    assert manifest.counts() == {"train": 140, "val": 30, "test": 30}
    (finding,) = manifest.findings
    assert (finding.code, finding.severity, finding.count) == ("grouped_samples", "info", 200)
    assert "32 groups named as frames of one video" in finding.detail


def test_a_class_of_one_video_is_spread_and_the_other_videos_stay_whole():
    manifest = split(named(clips([40]) + clips([5] * 8, "b")))
    assert {f.code: f.count for f in manifest.findings} == {
        "grouped_samples": 40,
        "groups_too_large": 40,
    }
    assert {s.split for s in manifest.samples if s.stratum == "a"} == {"train", "val", "test"}


def test_remembered_sides_stand_and_new_frames_add_no_leak():
    memory = Memory()
    old = sides(split(named(clips([8] * 6)), memory, auto_group=False))
    grown = split(named(clips([9] * 6)), memory)
    assert old.items() <= sides(grown).items()
    assert {side for name, side in sides(grown).items() if name not in old} == {"train"}
    leak = next(f for f in grown.findings if f.code == "related_across_splits")
    assert leak.count == sum(side != "train" for side in old.values())


@pytest.mark.parametrize("auto_group", [True, False])
def test_a_run_that_goes_on_gets_its_split_again_without_a_memory(auto_group):
    samples = named(clips([4] * 10))
    began = sides(split(samples, auto_group=auto_group))
    assert sides(split(samples, earlier=began)) == began
    assert sides(split(samples, earlier=began, seed=1)) == sides(split(samples, seed=1))


def test_given_splits_stand_and_their_leak_is_counted():
    samples = named(clips([4] * 3), split="train")
    samples[:6] = [replace(sample, split="val") for sample in samples[:6]]
    manifest = split(samples)
    assert manifest.samples == samples
    assert found(manifest) == {"related_across_splits": ["a/a1_frame_0.jpg", "a/a1_frame_1.jpg"]}
    assert split(samples, auto_group=False).findings == []


@pytest.mark.parametrize("folders", [("a", "b"), ("images", "masks")])
def test_changed_copies_are_known_by_their_looks(tmp_path, folders):
    changes = [
        lambda image: image,
        lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).resize((110, 90)),
        lambda image: ImageEnhance.Brightness(image.rotate(90, expand=True)).enhance(0.85),
    ]
    for folder in folders:
        (tmp_path / folder).mkdir()
    for number in range(36):
        image = changes[number % 3](photo(number // 3))
        image.save(tmp_path / folders[0] / f"{number}.jpg")
        mask = image.convert("L").point(lambda level: level > 128)
        (mask if "masks" in folders else photo(99 + number)).save(
            tmp_path / folders[1] / f"{number}.png"
        )
    manifest = read(tmp_path)
    copies = [sample for sample in manifest.samples if sample.name.endswith(".jpg")]
    assert len({(int(sample.path.stem) // 3, sample.split) for sample in copies}) == 12
    (finding,) = [f for f in manifest.findings if f.code == "grouped_samples"]
    assert (finding.count, "12 groups that look" in finding.detail) == (36, True)


def test_plain_pictures_and_those_of_one_outline_are_no_twins():
    rng = np.random.default_rng(0)
    outline = np.asarray(photo(0, (16, 16)).convert("L"))
    alike = [(outline + rng.normal(0, 2, (16, 16))).astype(np.uint8).tobytes() for _ in range(200)]
    assert twin_pairs(alike).tolist() == []
    assert twin_pairs([bytes([level // 2]) * 256 for level in range(50)]).tolist() == []


def test_drawn_shapes_of_one_kind_are_seldom_taken_for_copies(tmp_path):
    draw_leaves(tmp_path, 40)
    assert len(found(read(tmp_path)).get("grouped_samples", [])) <= 4


@pytest.mark.parametrize(("patients", "grouped"), [(8, [24]), (1, [])])
def test_a_dicom_patient_id_is_a_group_unless_all_share_it(tmp_path, patients, grouped):
    for number in range(24):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        pixels = np.asarray(photo(number).convert("L"))
        (folder / f"{number}.dcm").write_bytes(dicom(pixels, PatientID=f"p{number % patients}"))
    manifest = read(tmp_path)
    assert [f.count for f in manifest.findings if "group" in f.code] == grouped
    assert len({(s.patient, s.split) for s in manifest.samples}) == max(patients, 3)


def test_twins_are_found_among_more_pictures_than_are_all_compared():
    rng, count = np.random.default_rng(0), 3 * COMPARED_WHOLE
    grey = rng.normal(128, 12, (count, 16, 16))
    twins = np.rot90(grey[:200], axes=(1, 2)) + rng.normal(0, 1, (200, 16, 16))
    pairs = twin_pairs([picture.astype(np.uint8).tobytes() for picture in [*grey, *twins]])
    assert pairs.tolist() == [[number, count + number] for number in range(200)]


def test_group_by_is_a_column_or_else_a_pattern(tmp_path):
    rows = [f"plant{n // 3}_{n}.png,{'ab'[n % 2]},s{n // 6}" for n in range(24)]
    for number, row in enumerate(rows):
        photo(number).save(tmp_path / row.partition(",")[0])
    (tmp_path / "table.csv").write_text("\n".join(["file,kind,Site (id", *rows]))

    def groups(**dataset):
        return len({(s.group, s.split) for s in read(tmp_path, **dataset).samples})

    assert groups(group_by="site (id") == 4
    assert groups(group_by=r"^(plant\d+)_", label_column="kind") == 8
    for wrong in ("ward", "plant", "ward ("):
        assert "kind, Site (id" in refusal(tmp_path, group_by=wrong, label_column="kind").detail
    assert "not both" in refusal(tmp_path, group_by="site id", split={"group_pattern": "p"}).detail
