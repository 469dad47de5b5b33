import pytest

from tercel_core.errors import InvalidInput
from tercel_core.pipeline.promotion import compare_with_champion
from tercel_core.runs.evaluate import evaluate
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.segmentation.binding import class_values
from testkit.drawn_masks import draw_images
from tests.support.masks import draw_colour_masks, findings, mask_spec, read, targets
from tests.support.runs import Run

RED, GREEN, YELLOW, BLUE = "#c91f1f", "#1ec81e", "#dddc28", "#2020c8"


@pytest.mark.parametrize("colours", [(RED, GREEN, YELLOW, BLUE), ("#ff0000", "#008000")])
def test_a_list_of_names_binds_in_the_manuals_order_and_says_so(tmp_path, colours):
    names = ["background", *"abcd"[: len(colours)]]
    manifest = read(draw_colour_masks(tmp_path, 4, colours[::-1]), classes=names)
    assert class_values(manifest) == dict(zip(names, (0, *colours), strict=True))
    assert f"a {colours[0]}" in findings(manifest)["colours_named_in_order"]


def test_a_map_binds_each_name_to_its_colour(tmp_path):
    drawn = targets(read(draw_images(tmp_path / "indices", 4)))
    folder = draw_colour_masks(tmp_path / "colours", 4, [GREEN, RED])
    manifest = read(folder, classes={"leaf": GREEN, "soil": "#000000", "rust": RED})
    assert (manifest.classes, findings(manifest)) == (["soil", "leaf", "rust"], {})
    assert all((a == b).all() for a, b in zip(targets(manifest), drawn, strict=True))
    with pytest.raises(InvalidInput, match=f"No mask holds.*{BLUE}.*they hold #"):
        read(folder, classes={"leaf": BLUE})


@pytest.mark.parametrize(
    ("classes", "dataset", "reason"),
    [
        ({"a": RED, "b": RED}, {}, "appears twice"),
        ({"a": "red"}, {}, "mask_values"),
        ({"a": RED}, {"mask_values": [0, 1]}, "drop dataset.mask_values"),
    ],
)
def test_a_wrong_map_is_refused(classes, dataset, reason):
    with pytest.raises(InvalidInput, match=reason):
        parse_spec({"dataset": {"path": "a", **dataset}, "classes": classes})


def test_names_are_matched_across_an_evaluation_and_a_promotion(tmp_path):
    def trained(name, classes):
        return Run(tmp_path / name).train(mask_spec(folder, train={"epochs": 2}, classes=classes))

    folder = draw_colour_masks(tmp_path / "data", 10, [GREEN, RED])
    champion = trained("champion", {"leaf": GREEN, "rust": RED}).result
    recoloured = draw_colour_masks(tmp_path / "recoloured", 10, [BLUE, YELLOW])
    spec = {"kind": "evaluate", "model": "m", "dataset": {"path": str(recoloured)}, "split": "val"}
    spec["classes"] = {"rust": YELLOW, "leaf": BLUE}
    scores = evaluate(spec, champion.bundle, Run(tmp_path / "evaluation").context).scores
    assert scores["per_class"] == champion.val["per_class"]

    swapped = trained("swapped", {"leaf": RED, "rust": GREEN})
    promotion = compare_with_champion(swapped.result, champion.bundle, swapped.context).promotion
    assert "other names to the mask values" in promotion.detail
