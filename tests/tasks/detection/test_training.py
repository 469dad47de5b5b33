import pytest
from PIL import Image
from safetensors.torch import load_file

from tercel_core.errors import Interrupted
from tercel_core.inference.predictor import Predictor
from testkit.drawn_boxes import draw_boxes
from tests.support.boxes import box_spec
from tests.support.data import encoded
from tests.support.runs import Run, same_weights

HARDWARE = [
    ("cpu", "auto"),
    *(pytest.param("cuda", p, marks=pytest.mark.cuda) for p in ("auto", "fp16")),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    return folder, draw_boxes(folder)


@pytest.mark.parametrize(("device", "precision"), HARDWARE)
def test_it_learns_and_answers_in_the_upright_originals_pixels(data, tmp_path, device, precision):
    folder, annotations = data
    spec = box_spec(folder, train={"precision": precision, "batch_size": 8, "epochs": 20})
    result = Run(tmp_path, device=device).train(spec).result
    assert result.test["map50"] > 0.9
    exif = Image.Exif()
    exif[0x0112] = 6
    large = Image.open(folder / "JPEGImages/test 1.png").resize((960, 640))
    (answer,) = Predictor(result.bundle).predict(
        [("a", encoded(large.rotate(90, expand=True), exif=exif))]
    )
    assert (answer.width, answer.height) == (960, 640)
    best = answer.boxes[0]
    corners = pytest.approx([best.xmin / 10, best.ymin / 10, best.xmax / 10, best.ymax / 10], abs=4)
    assert [label for label, *box in annotations["test"]["test 1"] if box == corners] == [
        best.label
    ]


@pytest.mark.parametrize(("batch_size", "are_kept"), [(4, True), (8, False)])
def test_a_pretrained_backbone_keeps_its_statistics_only_in_small_batches(
    data, weights_folder, tmp_path, batch_size, are_kept
):
    train = {"epochs": 1, "max_steps_per_epoch": 2, "batch_size": batch_size}
    run = Run(tmp_path, weights=weights_folder).train(
        box_spec(data[0], {"pretrained": True}, train)
    )
    given, served = load_file(weights_folder / "test_resnet.safetensors"), run.served_weights()
    mean, weight = "layer4.0.bn1.running_mean", "layer4.0.bn2.weight"
    assert served[f"backbone.body.{mean}"].equal(given[mean]) == are_kept
    assert not served[f"backbone.body.{weight}"].equal(given[weight])


@pytest.mark.long
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path):
    def interrupt(run, event):
        if event.type == "metrics" and event.step >= 10:
            run.context.interrupt.set()

    spec = box_spec(data[0], train={"epochs": 3, "dehaze_weight": 0.1, "frozen_share": 0.5})
    with pytest.raises(Interrupted):
        Run(tmp_path / "a", interrupt).train(spec)
    resumed, twin = Run(tmp_path / "a").train(spec), Run(tmp_path / "b").train(spec)
    assert same_weights(resumed.last_state()["average"], twin.last_state()["average"])
