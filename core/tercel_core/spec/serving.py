"""What a finished model records about itself."""

from typing import Literal

from pydantic import BaseModel, Field

from tercel_core.spec.results import Scores

RESULTS_FILE = "results.json"
Mode = Literal["exact", "fast"]


class RuntimeCheck(BaseModel):
    name: str = Field(pattern=r"^\w+-\w+-\w+$", examples=["openvino-int8-cpu"])
    mode: Mode
    passed: bool
    detail: str = Field(
        examples=["On 213 validation samples its accuracy is 0.9953, against 0.9953."]
    )


class WeightsLicence(BaseModel):
    weights: str = Field(
        description="A backbone, or the file of `network.weights`.", examples=["resnet18.a1_in1k"]
    )
    licence: str | None = Field(description="Null if it is unknown.", examples=["apache-2.0"])


class Release(BaseModel):
    data_revision: str | None = Field(None, description="A hash of the samples, labels and splits.")
    metrics: dict[Literal["val", "test"], Scores | None] = {}
    runtimes: list[RuntimeCheck] = []
    # A typical input of the graph, on which a host times the runtimes.
    example_shape: list[int] = []
    # The worker's quickest exact runtime by its kind of CPU, which a like host takes untimed.
    quickest_on: dict[str, str] = {}
    latency_ms: float | None = Field(None, description="For one image, on the worker's CPU.")
    # None in a bundle from before they were recorded.
    licences: list[WeightsLicence] | None = None


class ClassTally(BaseModel):
    """One sample's part in one class's score."""

    # Either a score that is averaged over the samples that have it,
    value: float | None = None
    # or true boxes, and found ones: a score each, and a bit for each IoU at which it is right.
    truths: int = 0
    found: list[tuple[float, int]] = []


class SampleResult(BaseModel):
    sample: str
    digest: str
    # Differs when the sample's labels do.
    labelled: str
    # From 0 to 1.
    quality: float
    tallies: dict[str, ClassTally]
    # Whether the model was trained on it, which only an evaluation's samples can be.
    is_seen: bool = False


class Results(BaseModel):
    """How a model did on each of some samples, enough to work its main metric out again."""

    metric: str
    averaged_over: Literal["samples", "classes"]
    # What `found` is summed up by: COCO's AP, the plain AP, or the area under the ROC curve.
    curve: Literal["coco", "precision", "roc"] = "coco"
    # A sample whose quality changes by less is neither fixed nor broken.
    notable_change: float
    samples: list[SampleResult]
