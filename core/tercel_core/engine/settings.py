"""The part of a resolved spec that the loop reads, with nothing left open."""

from pydantic import BaseModel, ConfigDict

from tercel_core.spec.training import OptimizerName, PrecisionName, ScheduleName, TrainSpec


class LoopSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")

    epochs: int
    max_steps_per_epoch: int | None
    max_minutes: float | None
    batch_size: int
    accumulation: int
    seed: int
    precision: PrecisionName
    compile: bool | None = None
    loader_workers: int
    optimizer: OptimizerName
    lr: float
    backbone_lr: float
    layer_decay: float | None = None
    momentum: float
    nesterov: bool
    weight_decay: float
    schedule: ScheduleName
    warmup: float
    final_lr: float
    clip_norm: float
    ema_decay: float
    ema_warmup: int | None
    eval_interval: int
    checkpoint_interval: int | None
    preview_interval: int | None = None
    monitor: str
    patience: int | None
    good_enough: float | None = None

    @classmethod
    def of(cls, resolved: TrainSpec) -> "LoopSettings":
        return cls.model_validate(dict(resolved))
