"""Starts the mirrors' processes, which may outlast their attempt as they finish sending."""

from tercel_core.lifeline import Child, kill_child, start_child
from tercel_core.state.claims import Claim
from tercel_core.state.tables import Json


class Mirrors:
    def __init__(self) -> None:
        self._children: list[Child] = []

    def start(self, held: Claim, spec: Json) -> None:
        self._children = [child for child in self._children if child.poll() is None]
        for tracker in spec.get("trackers", {}):
            arguments = (tracker, held.job_id, str(held.attempt))
            self._children.append(start_child("tercel_worker.mirrors", *arguments))

    def close(self) -> None:
        for child in self._children:
            if child.returncode is None:
                kill_child(child)
