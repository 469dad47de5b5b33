"""The shared parts that the API and the workers are each built on."""

from dataclasses import dataclass

from tercel_core.state.database import Database
from tercel_core.state.dispatch import Broker
from tercel_core.state.settings import Settings, load_settings
from tercel_core.state.store import Store


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    store: Store
    broker: Broker

    @classmethod
    def connect(cls, settings: Settings | None = None) -> "Service":
        settings = settings or load_settings()
        return cls(settings, Database(settings.database), Store(settings), Broker(settings))
