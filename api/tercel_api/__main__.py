"""Serves the API: python -m tercel_api HOST PORT."""

import sys

import uvicorn

from tercel_api.app import create_app
from tercel_api.guard import is_loopback
from tercel_core import subprocesses
from tercel_core.state.logs import start_logging
from tercel_core.state.service import Service

# Open event streams would otherwise hold a shutdown up for ever.
SHUTDOWN_SECONDS = 2


def main(host: str, port: str) -> None:
    subprocesses.when_orphaned(subprocesses.shut_down)
    service = Service.connect()
    start_logging("api", service.settings)
    uvicorn.run(
        create_app(service, exposed=not is_loopback(host)),
        host=host,
        port=int(port),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
