"""Makes this process behave as a later Tercel might."""

from tercel_core.runs import train


def change_defaults(monkeypatch):
    """Some defaults get other values, and a field that used to stay unset gets one."""
    resolve = train.resolve

    def later(spec, *more):
        fields = {"weight_decay": 0.5, "schedule": "constant", "checkpoint_interval": 1}
        augment = spec.train.augment.with_defaults(brightness=0.7)
        changed = spec.train.with_defaults(**fields).replace(augment=augment)
        return resolve(spec.replace(train=changed), *more)

    monkeypatch.setattr(train, "resolve", later)
