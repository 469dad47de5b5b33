import numpy as np
import pytest
from PIL import Image, ImageFilter

from tercel_core.errors import InvalidInput
from testkit.drawn_masks import blobs, save_image
from tests.support.masks import findings, read, targets

MASKS = [blobs((48, 64), 4, np.random.default_rng(seed))[1] for seed in range(4)]
MASKS += [np.zeros((48, 64), "u1"), np.where(MASKS[0] == 1, 0, MASKS[0])]
BINARY = [(mask > 0).astype("u1") for mask in MASKS]
VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette([255, 255, 255, 9, 9, 9, 200, 0, 0, 0, 0, 90])
    return image


def lookup(values, dtype="u1"):
    return lambda mask: np.array(values, dtype)[mask]


def saved(folder, masks, encode, suffix="png", **fields):
    for number, mask in enumerate(masks):
        save_image(folder / f"images/{number}.png", np.full(mask.shape, number, "u1"))
        save_image(folder / f"masks/{number}.{suffix}", encode(mask))
    return read(folder, **fields)


@pytest.mark.parametrize(
    "encode",
    [
        lookup([0, 1, 2, 3]),
        lookup([0, 1, 2, 3], "u2"),
        lookup([(n, n, n) for n in range(4)]),
        with_palette,
        lookup([0, 85, 170, 255]),
        lookup([0, 10, 20, 30]),
        lookup([0, 1000, 2000, 65535], "u2"),
        lookup([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]),
        lookup([(255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 255)]),
        lookup(VOC),
        lookup([(9, 9, 9, 0), (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255)]),
    ],
)
def test_every_encoding_gives_the_same_targets(tmp_path, encode):
    manifest = saved(tmp_path, MASKS, encode)
    assert np.array_equal(np.concatenate(targets(manifest)), MASKS)
    assert manifest.classes == ["background", "class_1", "class_2", "class_3"]
    assert not manifest.findings


@pytest.mark.parametrize(
    "encode", [lookup([0, 255]), lookup([0, 1], bool), lookup([(0,) * 4, (0, 0, 0, 255)])]
)
def test_binary_masks_have_one_class(tmp_path, encode):
    assert np.array_equal(np.concatenate(targets(saved(tmp_path, BINARY, encode))), BINARY)


def test_255_beside_small_indices_is_ignored_without_complaint(tmp_path):
    manifest = saved(tmp_path, MASKS, lookup([0, 1, 2, 255]))
    assert (len(manifest.classes), manifest.findings) == (3, [])
    assert np.array_equal(targets(manifest)[0][0] == 255, MASKS[0] == 3)


def test_indices_keep_their_gaps_so_that_answers_match_the_labels(tmp_path):
    assert set(np.unique(targets(saved(tmp_path, MASKS, lookup([0, 1, 2, 4]))))) == {0, 1, 2, 4}


def test_a_few_stray_values_are_ignored_pixels_with_a_finding(tmp_path):
    masks = [mask * 255 for mask in BINARY]
    masks[1][0, :3] = 7, 128, 254
    manifest = saved(tmp_path, masks, np.asarray)
    assert findings(manifest) == {"stray_mask_values": ["masks/1.png"]}
    assert (len(manifest.classes), targets(manifest)[1][0, 0, :4].tolist()) == (
        2,
        [255, 255, 255, 0],
    )


def test_lines_one_pixel_wide_are_a_class(tmp_path):
    cracks = [np.eye(48, 64, offset, "u1") for offset in range(3)]
    assert np.array_equal(
        np.concatenate(targets(saved(tmp_path, cracks, lookup([0, 255])))), cracks
    )


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_compressed_and_smoothed_masks_keep_their_two_classes(tmp_path, suffix):
    def encode(mask):
        return Image.fromarray(mask * 255).filter(ImageFilter.GaussianBlur(0.5 * (suffix == "png")))

    manifest = saved(tmp_path, BINARY, encode, suffix)
    decoded = np.concatenate(targets(manifest))
    assert len(manifest.classes) == 2
    assert ((decoded == BINARY) | (decoded == 255)).all()
    assert (decoded == 255).mean() < 0.2


def test_mask_values_settle_the_order(tmp_path):
    values = ["#000000", "#808000", "#800000"]
    manifest = saved(tmp_path, MASKS, lookup(VOC), dataset={"mask_values": values})
    assert np.array_equal(targets(manifest)[0][0], np.array([0, 2, 255, 1])[MASKS[0]])


def test_masks_without_foreground_or_with_other_classes_than_named_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="only background"):
        saved(tmp_path, MASKS, lookup([0] * 4))
    with pytest.raises(InvalidInput, match="2 class names for 4 mask values"):
        saved(tmp_path, MASKS, lookup(VOC), classes=["a", "b"])
