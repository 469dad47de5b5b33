"""A model version's files. They are its own, so deleting its job leaves it whole."""

from dataclasses import dataclass

from tercel_core.analysis.comparison import Comparison, compare, shared_samples
from tercel_core.errors import Conflict, NotFound
from tercel_core.spec.results import MODEL_FILE
from tercel_core.spec.serving import Results
from tercel_core.state.storage.store import Store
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


def compare_versions(store: Store, a: ModelVersion, b: ModelVersion) -> Comparison:
    """On the largest set of samples on which both were scored, against the same labels."""

    def results(on: ModelVersion, of: ModelVersion) -> Results | None:
        key = VersionFiles.of(on).results(None if on.version == of.version else of.version)
        try:
            return Results.model_validate_json(store.read(key).whole())
        except NotFound:
            return None

    own_a, own_b = results(a, a), results(b, b)
    options = [(results(b, a), own_b), (own_a, results(a, b)), (own_a, own_b)]
    pairs = [
        (x, y) for x, y in options if x and y and x.metric == y.metric and shared_samples(x, y)
    ]
    if not pairs:
        raise Conflict(
            "not_comparable",
            f"Versions {a.version} and {b.version} were validated on no common sample. Post an "
            "evaluation job for each, on the same data.",
        )
    return compare(*max(pairs, key=lambda pair: len(shared_samples(*pair))))
