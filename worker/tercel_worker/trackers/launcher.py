"""Starts the trackers' processes, which may outlast their attempt as they finish sending."""

from tercel_core.state.jobs.claims import Claim
from tercel_core.state.tables import Json
from tercel_core.subprocesses import Child, kill_child, start_child


class TrackerProcesses:
    def __init__(self) -> None:
        self._children: list[Child] = []

    def start(self, held: Claim, spec: Json) -> None:
        self._children = [child for child in self._children if child.poll() is None]
        for tracker in spec.get("trackers", {}):
            arguments = (tracker, held.job_id, str(held.attempt))
            self._children.append(start_child("tercel_worker.trackers", *arguments))

    def close(self) -> None:
        for child in self._children:
            if child.returncode is None:
                kill_child(child)
