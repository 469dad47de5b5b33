"""Spec fields that several tasks have. A task's schema inherits those that it uses."""

from typing import Annotated, Literal

from pydantic import Field

from tercel_core.spec.common import CommonSpec
from tercel_core.spec.training import AugmentSpec, Count, NetworkSpec, Share, TrainSpec

Side = Annotated[int, Field(ge=4, le=4096)]


class WarpAugment(AugmentSpec):
    quarter_turn: Share | None = Field(
        None, description="The share that is turned by right angles and flipped, and not warped."
    )
    warp: Share | None = Field(None, description="The share that is rotated, zoomed and shifted.")
    rotation: float | None = Field(None, ge=0, le=180, description="Degrees either way.")
    shift: float | None = Field(None, ge=0, le=0.5, description="A share of the side.")


class BalancedTrain(TrainSpec):
    class_balance: Share | None = Field(
        None, description="0 draws classes as often as they occur, 1 draws all equally often."
    )


class PatchTrain(TrainSpec):
    patch_size: list[Side] | None = Field(None, min_length=2, max_length=3)
    preview_interval: Count | None = Field(None, description="Steps between pictures of a batch.")


class DenseNetwork(NetworkSpec):
    width: int | None = Field(
        None, ge=4, le=256, description="Channels at a U-Net's finest level, or in a detector."
    )


class StoredTrain(TrainSpec):
    stored_views: int | None = Field(
        None, ge=0, le=1000, description="Views of a sample whose frozen features are stored."
    )


class HeadNetwork(NetworkSpec):
    head: Literal["multi_stage", "plain"] | None = Field(
        None, description="Answer from pooled features of several stages, or of the last alone."
    )


class PooledTrain(BalancedTrain, StoredTrain):
    augment: WarpAugment = WarpAugment()
    start_image_size: int | None = Field(
        None, ge=16, le=4096, description="Training starts at this size and grows to image_size."
    )
    fit_head_first: bool | None = None
    head_images: Count | None = Field(
        None, description="The most that the head is first fitted to."
    )
    frozen_statistics: bool | None = Field(
        None, description="Batch norms keep the means and variances that they start with."
    )


class PooledSpec(CommonSpec):
    network: HeadNetwork = HeadNetwork()
    train: PooledTrain = PooledTrain()
