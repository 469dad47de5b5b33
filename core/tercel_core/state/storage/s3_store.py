"""The artifact store in an S3-compatible bucket. The AWS_* variables give its address and keys."""

import os
import shutil
import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tercel_core.errors import NotFound, RunFailed, Unavailable
from tercel_core.files import atomic_path, evict_oldest, fingerprint, visible_files
from tercel_core.state.storage.keys import FOLDERS, no_artifact
from tercel_core.state.storage.outbox import Outbox
from tercel_core.state.storage.store import CHUNK_BYTES, Content, Store

# Below this a file goes in one request, which spares the transfer manager's threads.
SMALL_BYTES = 8 * 2**20
FULL = ("QuotaExceeded", "XMinioStorageFull", "InsufficientStorage", "507")
CONFIG = Config(
    connect_timeout=5,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=40,
    # Several compatible servers refuse the newer checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3Store(Store):
    def __init__(self, bucket: str, prefix: str, home: Path, fetched_limit_bytes: int) -> None:
        self._bucket, self._prefix = bucket, f"{prefix}/" if prefix else ""
        self.root, self._fetched = home / "work", home / "fetched"
        self._fetched_limit = fetched_limit_bytes
        self._fetching = threading.Lock()

    @cached_property
    def _client(self) -> Any:
        return boto3.Session().client("s3", config=CONFIG)

    def location(self, key: str) -> str:
        return f"s3://{self._bucket}/{self._prefix}{key}"

    def sizes(self, folder: str) -> dict[str, int]:
        prefix = f"{self._prefix}{folder}/"
        with _translate_errors(folder):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=prefix
            )
            found = [entry for page in pages for entry in page.get("Contents", [])]
        return {e["Key"].removeprefix(prefix): e["Size"] for e in found if e["Key"][-1] != "/"}

    def read(self, key: str) -> Content:
        with _translate_errors(key):
            answer = self._client.get_object(**self._address(key))

        def chunks() -> Iterator[bytes]:
            with _translate_errors(key), closing(answer["Body"]) as body:
                yield from body.iter_chunks(CHUNK_BYTES)

        return Content(answer["ContentLength"], chunks())

    def fetch(self, key: str, beside: Collection[str] = ()) -> Path:
        folder = self._fetched / fingerprint(self.location(""))
        paths = {each: folder / each for each in (key, *beside)}
        with suppress(FileNotFoundError):
            for path in paths.values():
                os.utime(path)
            return paths[key]
        with self._fetching:  # Or many requests for a new model would each download it.
            for each, path in paths.items():
                if not path.exists():
                    self.copy_out(each, path)
            fetched = [self._fetched / name for name in visible_files(self._fetched)]
            evict_oldest(fetched, {*paths.values()}, self._fetched_limit)
        return paths[key]

    def copy_out(self, key: str, target: Path) -> None:
        with atomic_path(target) as temporary, temporary.open("wb") as file:
            file.writelines(self.read(key).chunks)

    def put(self, source: Path, key: str) -> None:
        with _translate_errors(key):
            if source.stat().st_size < SMALL_BYTES:
                self._client.put_object(Body=source.read_bytes(), **self._address(key))
            else:
                self._client.upload_file(str(source), **self._address(key))

    def duplicate(self, key: str, new_key: str) -> None:
        with _translate_errors(key):
            self._client.copy(self._address(key), **self._address(new_key))

    def delete(self, key: str) -> None:
        with suppress(NotFound), _translate_errors(key):
            self._client.delete_object(**self._address(key))

    def remove(self, folder: str) -> None:
        for name in self.sizes(folder):
            self.delete(f"{folder}/{name}")

    def abort_stale_uploads(self, before: datetime) -> None:
        """Their parts are billed, and no listing of objects shows them."""
        listing = self._client.get_paginator("list_multipart_uploads")
        for folder in FOLDERS:  # The bucket may hold other programs' uploads too.
            with suppress(NotFound), _translate_errors(folder):
                pages = listing.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/")
                for upload in (each for page in pages for each in page.get("Uploads", [])):
                    named = {"Bucket": self._bucket} | {k: upload[k] for k in ("Key", "UploadId")}
                    # By its parts, as SeaweedFS does not say when an upload began.
                    parts = self._client.list_parts(**named).get("Parts")
                    if parts and max(part["LastModified"] for part in parts) < before:
                        self._client.abort_multipart_upload(**named)

    def require_writable(self) -> None:
        key = f".probe-{uuid.uuid4().hex}"
        with _translate_errors(key):
            self._client.put_object(Body=b"0", **self._address(key))
        self.delete(key)

    def create(self) -> None:
        try:
            with _translate_errors(""):
                self._client.head_bucket(Bucket=self._bucket)
        except NotFound:
            region = self._client.meta.region_name
            placed = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            with _translate_errors(""):
                is_default = region in ("us-east-1", "aws-global")
                self._client.create_bucket(Bucket=self._bucket, **({} if is_default else placed))

    def sender(self, folder: str) -> Callable[[], None]:
        return Outbox(self, folder).send

    def release(self, key: str) -> None:
        shutil.rmtree(self.path(key), ignore_errors=True)
        with suppress(OSError):
            self.path(key).unlink()

    def working_copies(self, pattern: str) -> list[str]:
        return [path.relative_to(self.root).as_posix() for path in self.root.glob(pattern)]

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}


@contextmanager
def _translate_errors(key: str) -> Iterator[None]:
    """The library's own messages are left out, as they hold addresses and key ids."""
    try:
        yield
    except (BotoCoreError, Boto3Error, ClientError) as error:
        cause = error.__context__ if isinstance(error, Boto3Error) else error
        code = cause.response["Error"].get("Code") if isinstance(cause, ClientError) else None
        if code in ("NoSuchKey", "404"):
            raise no_artifact(key) from None
        if code in FULL:
            raise RunFailed(
                "disk_full", "The bucket is full. Free some space, then resume the job."
            ) from None
        raise Unavailable(
            "storage_unavailable",
            f"The artifact store cannot be used ({code or type(error).__name__}). Check "
            "TERCEL_STORAGE_URL and the AWS_* variables, and that `tercel migrate` has run.",
        ) from None
