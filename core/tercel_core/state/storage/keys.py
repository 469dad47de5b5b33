"""Where things lie in the artifact store."""

from tercel_core.errors import NotFound

LONGEST_NAME_BYTES = 255
FOLDERS = ("models", "datasets", "jobs")


def job_key(job_id: str) -> str:
    return f"jobs/{job_id}"


def attempt_key(job_id: str, attempt: int) -> str:
    """Each attempt has its own folder, so one that was presumed dead overwrites nothing."""
    return f"{job_key(job_id)}/attempt-{attempt}"


def log_key(job_id: str, attempt: int, node: int = 0) -> str:
    return f"{job_key(job_id)}/logs/attempt-{attempt}{f'-node-{node}' * bool(node)}.txt"


def dataset_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def upload_key(dataset_id: str) -> str:
    return f"{dataset_key(dataset_id)}/upload"


def captured_key(dataset_id: str, digest: str) -> str:
    return f"{dataset_key(dataset_id)}/captured/{digest}"


def captured_answer_key(dataset_id: str, digest: str) -> str:
    return f"{captured_key(dataset_id, digest)}.json"


def queue_key(dataset_id: str, name: str) -> str:
    return f"{dataset_key(dataset_id)}/queue/{name}"


def key_within(folder: str, name: str) -> str:
    """A key by a name that a user gave, which must not lead out of its folder."""
    is_plain = name.isprintable() and len(name.encode()) <= LONGEST_NAME_BYTES
    if not is_plain or any(not part or part.startswith(".") for part in name.split("/")):
        raise no_artifact(name)
    return f"{folder}/{name}"


def no_artifact(name: str) -> NotFound:
    return NotFound("artifact_not_found", f"There is no artifact {name!r}; list the job's.")
