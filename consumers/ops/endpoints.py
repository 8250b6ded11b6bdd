"""The member's HTTP port: /metrics, /healthz and /readyz."""

import errno
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple

from prometheus_client import CollectorRegistry, MetricsHandler

from consumers.clock import SYSTEM_CLOCK, Clock
from consumers.transport.watchdog import Watchdog
from hccp_engine.errors import InputError

_READY_SECONDS = 5


class Health:
    """Fed by the main loop, so a process fails both checks until that runs, and when it is stuck."""

    def __init__(self, stuck_seconds: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self._stuck_seconds, self._clock = stuck_seconds, clock
        self._report: _Report | None = None
        self.watchdog = Watchdog(clock)

    def report(self, obstacle: str | None) -> None:
        """The loop has come round. `obstacle` says why it isn't ready, if it isn't."""
        self._report = _Report(self._clock.monotonic(), obstacle)

    def why_not_alive(self) -> str | None:
        return self._silence(self._stuck_seconds)

    def why_not_ready(self) -> str | None:
        silence = self._silence(min(_READY_SECONDS, self._stuck_seconds))
        return (self._report and self._report.obstacle) or silence or self.watchdog.obstacle()

    def _silence(self, limit: float) -> str | None:
        if self._report is None:
            return "starting; the first start also compiles the kernels"
        seconds = self._clock.monotonic() - self._report.time
        return f"the main loop has not moved for {seconds:.0f} s" if seconds > limit else None


class _Report(NamedTuple):
    time: float
    obstacle: str | None


@contextmanager
def listen(host: str, ports: Sequence[int], metrics: CollectorRegistry, health: Health) -> Iterator[int]:
    """Serve on the first of these ports that is free, and give its number."""
    checks = {"/healthz": health.why_not_alive, "/readyz": health.why_not_ready}

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in checks:
                obstacle = checks[path]()
                self._reply(503 if obstacle else 200, obstacle or "ok")
            else:
                self._reply(404, "try /metrics, /healthz or /readyz")

        def _reply(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_bind = TCPServer.server_bind  # HTTPServer's own waits for a DNS look-up.

        def handle_error(self, *_: object) -> None:
            """A scraper that hangs up is not worth a traceback in the log."""

    for port in ports:
        try:
            server = Server((host, port), Handler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                raise InputError(
                    f"can't serve metrics on {host} port {port} ({error.strerror}); "
                    "choose another with --metrics-port or --metrics-host"
                ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="endpoints", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
