"""Runs without the service, with their events kept."""

from safetensors.torch import load_file

from tercel_core.context import RunContext
from tercel_core.engine.checkpoints import load_state
from tercel_core.runs.train import train


class Run:
    def __init__(self, output, on_event=None, **options):
        self.events, self.output, self._on_event = [], output, on_event
        self.context = RunContext(
            output, self._record, **{"device": "cpu", "exports": False, **options}
        )

    def _record(self, event):
        self.events.append(event)
        if self._on_event:
            self._on_event(self, event)

    def train(self, spec):
        self.result = train(spec, self.context)
        return self

    def of(self, kind, **fields):
        matching = (event for event in self.events if event.type == kind)
        return [e for e in matching if all(getattr(e, k) == v for k, v in fields.items())]

    def warnings(self):
        return {event.warning.code: event.warning.detail for event in self.of("warning")}

    def last_state(self):
        return load_state(self.output / "checkpoints/last.pt")

    def served_weights(self):
        return {k: v for k, v in load_file(self.result.bundle).items() if "/" not in k}


def same_weights(first, second):
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)
