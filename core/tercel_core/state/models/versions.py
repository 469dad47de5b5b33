"""A model version's files. They are its own, so deleting its job leaves it whole."""

from dataclasses import dataclass

from tercel_core.spec.results import MODEL_FILE
from tercel_core.state.tables import ModelVersion


@dataclass(frozen=True)
class VersionFiles:
    folder: str

    @classmethod
    def of(cls, version: ModelVersion) -> "VersionFiles":
        return cls(version.bundle.rpartition("/")[0])

    @property
    def bundle(self) -> str:
        return f"{self.folder}/{MODEL_FILE}"

    @property
    def unexported(self) -> str:
        """What serves until the export is done. It has its own key, as readers cache by key."""
        return f"{self.folder}/verified.safetensors"

    def results(self, of_version: int | None = None) -> str:
        """On this version's validation samples: its own, or those of the champion that it met."""
        return f"{self.folder}/results{f'-of-{of_version}' if of_version else ''}.json"
