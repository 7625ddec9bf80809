"""The daemon's log: one line for each event, as text or JSON, with no subject or body in it."""

import logging
import sys
from datetime import UTC, datetime

from pimail.settings import Log
from pimail.text import encode_json, sanitize_output

_logger = logging.getLogger("pimail")


def info(event: str, **fields: object) -> None:
    _log(logging.INFO, event, fields)


def warning(event: str, **fields: object) -> None:
    _log(logging.WARNING, event, fields)


def bug(event: str, error: BaseException, **fields: object) -> None:
    """An exception that nothing expected, with where it was raised."""
    _logger.error(event, exc_info=error, extra={"fields": fields})


def _log(level: int, event: str, fields: dict[str, object]) -> None:
    if _logger.isEnabledFor(level):
        # Not _logger.log(), whose search for the caller costs as much as all the rest.
        record = logging.LogRecord(_logger.name, level, "", 0, event, (), None)
        record.fields = fields
        _logger.handle(record)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), sanitize_output(record.getMessage())
        fields = getattr(record, "fields", {})
        if record.exc_info:
            fields = fields | {"traceback": self.formatException(record.exc_info)}
        fields = {
            k: v if isinstance(v, int) else sanitize_output(str(v)) for k, v in fields.items()
        }
        if self._as_json:
            line = {"time": time, "level": level, "event": event, **fields}
            return encode_json(line).decode()
        pairs = (f"{name}={encode_json(value).decode()}" for name, value in fields.items())
        return " ".join((time, level, event, *pairs))


def start_logging(settings: Log) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(settings.format == "json"))
    # Libraries stay at their errors: imapclient's debug lines would hold mail.
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it would log each try during an outage
    _logger.setLevel(settings.level.upper())
