"""Whether each part that jobs need works. The errors name no address: `/readyz` is open to all."""

import tempfile

from tercel_core.errors import Unavailable
from tercel_core.state.migrate import is_migrated
from tercel_core.state.service import Service


def require_database(service: Service) -> None:
    if not is_migrated(service.database):
        raise Unavailable("not_migrated", "The database's schema is old. Run `tercel migrate`.")


def require_broker(service: Service) -> None:
    if not service.broker.is_reachable():
        raise Unavailable("broker_unavailable", "The broker is down. Check TERCEL_BROKER_URL.")


def require_storage(service: Service) -> None:
    try:
        service.store.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=service.store.root, prefix=".", buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise Unavailable(
            "storage_unavailable",
            f"The artifact store cannot be written ({error.strerror}). Check TERCEL_STORAGE_URL "
            "and its disk.",
        ) from None


PARTS = {"database": require_database, "broker": require_broker, "storage": require_storage}
