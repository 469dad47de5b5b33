"""What a job says of its mistakes and its labels, and what a reviewer decides about them."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tercel_core.spec.annotations import Annotation
from tercel_core.spec.base import SpecPart, Text
from tercel_core.spec.dataset import Split
from tercel_core.spec.run_lengths import RunLengths

REVIEW_FILE = "review.sqlite"
Action = Literal[
    "confirm", "relabel", "exclude", "accept_box", "reject_box", "add_tag", "remove_tag",
    "set_value", "annotate",
]  # fmt: skip
Origin = Literal["drawn", "accepted", "imported"]
BOX_ACTIONS, TAG_ACTIONS = ("accept_box", "reject_box"), ("add_tag", "remove_tag")
Corners = Annotated[list[Annotated[float, Field(ge=0, lt=1e7)]], Field(min_length=4, max_length=4)]


class LabelIssue(BaseModel):
    sample: str = Field(examples=["train/blight/12.jpg"])
    split: str | None = Field(examples=["train"])
    kind: Literal[
        "wrong_label",
        "missing_box",
        "disputed_mask",
        "missing_tag",
        "wrong_tag",
        "wrong_value",
        "seems_faulty",
    ]
    given: str = Field(description="`background` for a missing box or tag.", examples=["blight"])
    suggested: str = Field(examples=["healthy"])
    score: float = Field(description="From 0 to 1; larger is more suspect.", examples=[0.98])
    box: list[float] | None = Field(None, description="[xmin, ymin, xmax, ymax] in pixels.")
    rle: RunLengths | None = Field(None, description="The mask of the object in `box`.")
    value: float | None = Field(None, description="The suggested number.")
    image_url: str | None = None
    layers_url: str | None = Field(None, description="Its slices and masks, or a larger image.")

    def located(self, base: str) -> Self:
        """With this before each picture's address within its job."""
        urls = {"image_url": self.image_url, "layers_url": self.layers_url}
        return self.model_copy(update={name: base + url for name, url in urls.items() if url})


class WeakSlice(BaseModel):
    name: str = Field(description="What `bad-cases` takes as `slice`.", examples=["dark"])
    detail: str = Field(
        examples=["The 42 darkest images have an accuracy of 0.71, against 0.99 for the other 171."]
    )
    size: int
    score: float
    others: float = Field(description="The score of the samples that it was compared with.")
    p_value: float = Field(description="Corrected for the number of slices that were tried.")


class ReviewSummary(BaseModel):
    samples: int = Field(description="Those whose results are kept.")
    mistakes: int
    label_issues: int
    labels_checked: int = Field(description="A time budget may leave some unchecked.")
    weak_slices: list[WeakSlice]


class Decision(SpecPart):
    sample: Text = Field(examples=["train/blight/12.jpg"])
    action: Action
    label: Text | None = Field(None, description="For `relabel`, a box or a tag.")
    box: Corners | None = Field(None, description="For a box: [xmin, ymin, xmax, ymax].")
    rle: RunLengths | None = Field(None, description="With `accept_box`, where objects have masks.")
    value: float | None = Field(None, ge=-1e30, le=1e30, description="For `set_value`.")
    annotation: Annotation | None = Field(None, description="For `annotate`: all that it shows.")
    origin: Origin | None = Field(
        None, description="A person's own label (the default), or a suggestion that they accepted."
    )

    _may_have_label: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        labelled = ("relabel", *BOX_ACTIONS, *TAG_ACTIONS)
        if self.rle and self.action != "accept_box":
            raise ValueError(f"rle: '{self.action}' takes none")
        if self.rle and not self.rle.is_whole():
            raise ValueError("rle: its counts must add up to its size, and hold a pixel")
        needed = {"label": labelled, "box": BOX_ACTIONS, "value": ("set_value",)}
        needed["annotation"] = ("annotate",)
        for field, actions in needed.items():
            is_optional = field in ("label", "value") and self.action in self._may_have_label
            if (getattr(self, field) is None) == (self.action in actions) and not is_optional:
                verb = "needs one" if self.action in actions else "takes none"
                raise ValueError(f"{field}: '{self.action}' {verb}")
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("box: give [xmin, ymin, xmax, ymax], with each minimum the smaller")
        return self


class Correction(Decision):
    """A decision about the content that the sample had when it was made."""

    digest: str
    # Of a sample that came without a label: the split that a label puts it in.
    split: Split | None = None

    # A `confirm` has the label or value that was seen, where an earlier correction had given it.
    _may_have_label = ("confirm",)
