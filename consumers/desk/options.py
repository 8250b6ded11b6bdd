"""The desk's settings."""

from dataclasses import dataclass

DEFAULT_CONSOLE_PORT = 8464
DEFAULT_CONSOLE_URL = f"http://localhost:{DEFAULT_CONSOLE_PORT}"
DEFAULT_SPOT_CHECKS = 6

_LEAST_SILENCE_MS, _SILENT_INTERVALS = 600_000, 20


@dataclass(frozen=True, kw_only=True)
class DeskOptions:
    """Attributes:
    spot_checks: how many to draw a day.
    silence: the milliseconds without a sample after which a source is silent; None to go by the model.
    console_url: where the links in metrics lead.
    """

    spot_checks: float = DEFAULT_SPOT_CHECKS
    silence: int | None = None
    console_url: str = DEFAULT_CONSOLE_URL

    def silence_for(self, interval: int) -> int:
        return self.silence or max(_LEAST_SILENCE_MS, _SILENT_INTERVALS * interval)
