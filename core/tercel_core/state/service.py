"""The shared parts that the API and the workers are each built on."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tercel_core.errors import InvalidInput
from tercel_core.state.broker import Broker
from tercel_core.state.database import Database
from tercel_core.state.settings import Settings, load_settings
from tercel_core.state.storage.store import FolderStore, Store

# Of TERCEL_CACHE_GB, on top of it: what a machine keeps of the models that it has downloaded.
FETCHED_SHARE = 0.25


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    store: Store
    broker: Broker

    @classmethod
    def connect(cls, settings: Settings | None = None) -> "Service":
        settings = settings or load_settings()
        return cls(settings, Database(settings.database), open_store(settings), Broker(settings))


def open_store(settings: Settings) -> Store:
    given = settings.storage_url or str(settings.home / "store")
    if "://" not in given:
        return FolderStore(Path(given).resolve())
    url = urlsplit(given)
    if url.scheme == "file":
        return FolderStore(Path(unquote(url.path)).resolve())
    if url.scheme != "s3" or not url.netloc or "@" in given or ":" in url.netloc or url.query:
        raise InvalidInput(
            "invalid_setting",
            "TERCEL_STORAGE_URL must be a folder or s3://bucket/prefix. The server and its keys go "
            "in AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    try:
        from tercel_core.state.storage.s3_store import S3Store
    except ImportError:
        raise InvalidInput(
            "missing_extra", "S3 needs its client: pip install 'tercel[s3]'."
        ) from None
    limit = int(settings.cache_gb * FETCHED_SHARE * 2**30)
    return S3Store(url.netloc, url.path.strip("/"), settings.home, limit)
