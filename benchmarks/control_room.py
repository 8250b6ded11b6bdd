"""How fast the console is with a large fleet, and what the desk costs a member. Needs Chromium.

python -m benchmarks.control_room [--sources N] [--broker HOST:PORT]
"""

import argparse
import shutil
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from subprocess import Popen

import msgpack
import numpy as np
import psutil
from confluent_kafka import Producer
from playwright.sync_api import sync_playwright

from benchmarks.rig import Scorer
from benchmarks.spot_checks import leaky_fleet
from consumers.storage.topics import INTERNAL_TOPICS
from hccp_bus.desk.topics import DESK_TOPICS
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.local.processes import LOOPBACK, Children, free_port
from hccp_bus.settings import Settings
from hccp_bus.topics import PUBLIC_TOPICS, create_topics
from hccp_engine import save_model, train

_START = 1_700_000_000_000
_ROUNDS, _REPEATS = 40, 7
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


class Fleet:
    """Fresh topics with one member. Without the desk's topics, the member runs no desk."""

    def __init__(self, stack: ExitStack, broker: str, sources: int, with_desk: bool) -> None:
        self.bus = Settings(bootstrap_servers=broker, prefix=f"bench-{uuid.uuid4().hex[:8]}")
        create_topics(self.bus, (*PUBLIC_TOPICS, *INTERNAL_TOPICS, *DESK_TOPICS * with_desk))
        self.children, self.names = stack.enter_context(Children()), [f"unit-{n:05}" for n in range(sources)]
        save_model(train(leaky_fleet(0, 3_000), n_trees=20), self.children.folder / "model")
        port = free_port()
        self.member = Scorer(self.start("serve", "model", f"--metrics-port={port}"), port)
        self._producer = Producer({"bootstrap.servers": broker, "queue.buffering.max.messages": 0})
        self._random, self._sent = np.random.default_rng(0), 0
        _wait(lambda: self.member.metric("hccp_ready") == 1)

    def start(self, *words: str) -> Popen[bytes]:
        kafka = [f"--bootstrap-servers={self.bus.bootstrap_servers}", f"--prefix={self.bus.prefix}"]
        folder = self.children.folder
        return self.children.start(
            [sys.executable, "-m", "hccp_cli", *words, *kafka], folder / "log", cwd=folder
        )

    def send(self, names: list[str], rounds: range, shift: float = 0) -> None:
        for row in rounds:
            values = self._random.normal(size=(len(names), 6)) + np.array([shift, 0, 0, 0, 0, 0])
            for name, readings in zip(names, values.tolist(), strict=True):
                sample = {"source": name, "time": _START + 60_000 * row, "values": readings}
                self._producer.produce(self.bus.topic("sensors"), msgpack.packb(sample), name)
        self._producer.flush()
        self._sent += len(names) * len(rounds)

    def cost(self) -> tuple[float, float]:
        """The member's CPU time: microseconds a sample, and its share of a core when idle."""
        self.send(self.names, range(2))
        self._drain()
        time.sleep(15)  # Each new source is reported at once, and only this once.
        before = self.member.cpu_seconds()
        self.send(self.names, range(2, _ROUNDS))
        self._drain()
        busy = self.member.cpu_seconds() - before
        time.sleep(2)
        before = self.member.cpu_seconds()
        time.sleep(10)
        return 1e6 * busy / len(self.names) / (_ROUNDS - 2), (self.member.cpu_seconds() - before) / 10

    def _drain(self) -> None:
        _wait(lambda: self.member.metric("hccp_set_size_count") >= self._sent)


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the member does not keep up")
        time.sleep(0.25)


def browse(fleet: Fleet) -> None:
    port = free_port()
    console = fleet.start("console", f"--port={port}")
    url = f"http://{LOOPBACK}:{port}/{fleet.bus.prefix}/"
    _wait(lambda: any(each.laddr.port == port for each in psutil.Process(console.pid).net_connections()))
    seconds: dict[str, list[float]] = {
        "open the fleet": [],
        "samples to incident shown": [],
        "open its trends": [],
    }
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)) as browser,
    ):
        for name in fleet.names[-_REPEATS - 1 :]:
            with closing(browser.new_page()) as page:  # with an empty cache
                marks = [time.monotonic()]
                page.goto(url)
                page.locator("#rows tbody tr").first.wait_for()
                marks.append(time.monotonic())
                fleet.send([name], range(_ROUNDS, _ROUNDS + 40), shift=6)
                seen = (
                    "name => [...document.querySelectorAll('tr.new')].some(r => r.innerText.includes(name))"
                )
                page.wait_for_function(seen, arg=name)
                marks.append(time.monotonic())
                page.locator("tr.new", has_text=name).locator("a[data-row]").first.click()
                page.wait_for_function("() => document.querySelector('.drawing svg')")
                marks.append(time.monotonic())
            for taken, gap in zip(seconds.values(), np.diff(marks), strict=True):
                taken.append(gap)
    for what, (_, *taken) in seconds.items():  # The first waited for the console to start.
        print(f"{what}: median {statistics.median(taken):.2f} s, slowest {max(taken):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=10_000)
    parser.add_argument("--broker", help="by default a local one is started")
    given = parser.parse_args()
    with ExitStack() as outer:
        broker = given.broker or outer.enter_context(LocalKafka()).bootstrap_servers
        for with_desk in (False, True):
            with ExitStack() as stack:
                fleet = Fleet(stack, broker, given.sources, with_desk)
                busy, idle = fleet.cost()
                print(
                    f"{'with' if with_desk else 'without'} the desk: {busy:.1f} µs a sample, {idle:.1%} idle"
                )
                if with_desk:
                    browse(fleet)


if __name__ == "__main__":
    main()
