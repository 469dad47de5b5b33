"""The API's and the workers' own logs: one line for each record, with the ids that it concerns."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from tercel_core.secrecy import without_secrets
from tercel_core.state.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
# A record carries these through `extra`.
FIELDS = ("job_id", "attempt", "method", "route", "status", "seconds")
OWN_LOGGERS = ("tercel_api", "tercel_core", "tercel_worker")


def start_logging(part: str, settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(part, as_json=settings.log_format == "json"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Libraries stay at warnings: below that they print URLs, which can hold passwords.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    for name in OWN_LOGGERS:
        logging.getLogger(name).setLevel(level)


class SecretFree(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class LineFormatter(logging.Formatter):
    def __init__(self, part: str, as_json: bool) -> None:
        super().__init__()
        self._part, self._as_json = part, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        given = {"request_id": request_id.get()} | {n: getattr(record, n, None) for n in FIELDS}
        fields = {name: value for name, value in given.items() if value is not None}
        message, level = without_secrets(record.getMessage().strip()), record.levelname.lower()
        trace = without_secrets(self.formatException(record.exc_info)) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": level, "part": self._part, "message": message, **fields}
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        words = [time, level, self._part, message, *(f"{k}={v}" for k, v in fields.items())]
        return " ".join(words) + (f"\n{trace}" if trace else "")
