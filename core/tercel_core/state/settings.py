"""The service's settings, from TERCEL_* environment variables."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tercel_core.errors import InvalidInput


def _as_list(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return (
        json.loads(given) if given.startswith("[") else list(filter(None, given.split(os.pathsep)))
    )


def _as_words(given: Any) -> Any:
    """An address has colons, and may have commas."""
    if not isinstance(given, str):
        return given
    return json.loads(given) if given.startswith("[") else given.split()


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TERCEL_", env_ignore_empty=True, frozen=True)

    home: Folder = Path("~/.tercel")
    database_url: str | None = None
    broker_url: str | None = None
    storage_url: str | None = None
    data_roots: Annotated[list[Folder], NoDecode, BeforeValidator(_as_list)] = Field(
        default_factory=lambda: [Path.cwd()], min_length=1
    )
    weights_dir: Folder | None = None
    cache_gb: float = Field(20, gt=0)
    lease_seconds: float = Field(60, ge=1)
    checkpoint_seconds: float = Field(60, gt=0)
    stall_minutes: float = Field(60, gt=0)
    keep_checkpoints_days: float | None = Field(None, ge=0, le=100_000)
    node_interface: str = "lo"
    shard_images: int = Field(2000, ge=1)
    jobs_per_worker: int | None = Field(None, ge=1)
    tracker_timeout_seconds: float = Field(90, gt=0)
    default_model: str | None = None
    serve_device: str = "cpu"
    serve_preload: bool = True
    serve_cache_mb: float = Field(2048, gt=0)
    watch_drift: bool = True
    webhook_urls: Annotated[list[HttpUrl], NoDecode, BeforeValidator(_as_words)] = Field(
        [], repr=False
    )
    webhook_secret: SecretStr | None = Field(None, validate_default=True)
    max_upload_mb: float = Field(512, gt=0)
    body_timeout_seconds: float = Field(60, gt=0)
    max_dataset_gb: float = Field(100, gt=0)
    max_queued_jobs: int = Field(1000, ge=1)
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["info", "warning", "error"] = "warning"
    allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_as_list)] = []

    @field_validator("webhook_secret")
    @classmethod
    def _signs_webhooks(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if info.data.get("webhook_urls") and not secret:
            raise ValueError("webhooks are signed, so TERCEL_WEBHOOK_URLS needs it")
        return secret

    @property
    def database(self) -> str:
        url = self.database_url or f"sqlite:///{self.home / 'tercel.db'}"
        scheme, _, rest = url.partition("://")
        return f"postgresql+psycopg://{rest}" if scheme in ("postgres", "postgresql") else url

    @property
    def broker(self) -> str:
        # A file of its own: the transport's polling must not contend with the main database.
        return self.broker_url or f"sqla+sqlite:///{self.home / 'broker.db'}"


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"TERCEL_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise InvalidInput("invalid_setting", "; ".join(problems)) from None
