"""Whether each part that jobs need works. The errors name no address: `/readyz` is open to all."""

from tercel_core.errors import Unavailable
from tercel_core.state.migrate import is_migrated
from tercel_core.state.service import Service


def require_database(service: Service) -> None:
    file = service.database.file  # Opening it would create it.
    if (file and not file.exists()) or not is_migrated(service.database):
        raise Unavailable("not_migrated", "The database's schema is old. Run `tercel migrate`.")


def require_broker(service: Service) -> None:
    if not service.broker.is_reachable():
        raise Unavailable("broker_unavailable", "The broker is down. Check TERCEL_BROKER_URL.")


def require_storage(service: Service) -> None:
    service.store.require_writable()


PARTS = {"database": require_database, "broker": require_broker, "storage": require_storage}
