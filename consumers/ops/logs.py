"""Log lines on standard error, one event a line, as JSON or as text."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields: dict[str, Any] = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": moment, "level": level, "message": message} | fields, default=str)
        details = "".join(f" {key}={json.dumps(value, default=str)}" for key, value in fields.items())
        # The escapes of JSON also keep control characters from the terminal.
        text = message if message.isprintable() else json.dumps(message)
        return f"{moment} {level:<7} {text}{details}"


def configure(*, as_json: bool, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("consumers", "hccp_ingest", "hccp_console"):
        logging.getLogger(package).setLevel(logging.INFO)
    # The client logs every failed attempt as an error. At debug level it would log record values.
    logging.getLogger("kafka").setLevel(logging.INFO if verbose else logging.CRITICAL)
