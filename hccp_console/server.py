"""Running the console."""

import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import waitress

from hccp_console.access import Access
from hccp_console.app import create_app
from hccp_console.plant import Plant
from hccp_engine.errors import InputError

_THREADS = 16
_FIRST_READ_SECONDS = 20


@contextmanager
def listening(plants: Sequence[Plant], access: Access, port: int) -> Iterator[tuple[Any, str]]:
    """Follow the plants, and give a server that is yet to `run`, with its address."""
    is_v6 = ":" in access.host
    try:
        listener = socket.create_server(
            (access.host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"can't listen on {access.host} port {port} ({error.strerror}); choose another --port or --host"
        ) from None
    stop = threading.Event()
    threads = [threading.Thread(target=plant.follow, args=(stop,), daemon=True) for plant in plants]
    for thread in threads:
        thread.start()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(
        create_app(plants, access),
        sockets=[listener],
        threads=_THREADS,
        connection_limit=1_000,
        asyncore_use_poll=True,
        max_request_body_size=1 << 20,
        url_prefix=urlsplit(access.url or "").path.rstrip("/"),
        ident="hccp",
    )
    host = f"[{access.host}]" if is_v6 else access.host
    try:
        for plant in plants:  # So that the first visitor doesn't find an empty fleet.
            plant.tried.wait(_FIRST_READ_SECONDS / len(plants))
        yield server, access.url or f"http://{host}:{listener.getsockname()[1]}"
    finally:
        stop.set()
        server.close()
