"""A small plant with its control room: incidents on demand, the board, and the console."""

import json
import os
import re
from collections import Counter

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support.commands import HCCP, kafka_options, wait_until
from support.members import Plant, at

from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import IncidentState
from hccp_bus.desk.topics import BOARD, FLEET
from hccp_cli.main import main

BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
MARKUP = "\"'><script>alert(1)</script><img src=x onerror=y>"
CALM = 80

expect.set_options(timeout=30_000)


class Room(Plant):
    def __init__(self, bus, model):
        super().__init__(bus, model, sources=0)
        self.rows, self._consoles = Counter(), 0

    def run(self, source, name, count):
        for row in range(self.rows[source], self.rows[source] + count):
            self.sample(source, at(row), name)
        self.rows[source] += count

    def incident(self, source, name="leak", count=40):
        """Run a new source into a fault, and return its incident once the board has caught up."""
        self.run(source, "normal", CALM)
        self.run(source, name, count)
        self.wait_for_alarms()

        def caught_up():
            events = [each for each in self.incidents() if each["source"] == source]
            found = events and self.state(events[-1]["incident"])
            return found if found and found.time == events[-1]["time"] else None

        return wait_until(caught_up, what=f"an incident on {source}")

    def board(self):
        board = Board(self.bus.format)
        board.load([*self.records(BOARD), *self.records(FLEET)])
        return board

    def state(self, incident):
        return self.board().get(IncidentState, incident)

    def becomes(self, incident, **fields):
        def holds():
            found = self.state(incident.incident)
            return found if all(getattr(found, name) == value for name, value in fields.items()) else None

        return wait_until(holds, what=f"an incident with {fields}")

    def taught(self, source):
        """How many of a source's samples the members have learnt as each class."""
        return Counter(label for _, name, _, label in self.learnt() if name == source)

    def command(self, capsys, *arguments):
        """Run `hccp` in this process. Returns its output, parsed if it is JSON, or else its last error."""
        capsys.readouterr()
        try:
            main([*map(str, arguments), *kafka_options(self.bus)])
        except SystemExit as end:
            if end.code:
                return capsys.readouterr().err.splitlines()[-1]
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    def console(self, *options, env=None):
        """Start `hccp console`, and return the address of this plant's pages."""
        self._consoles += 1
        log = self.children.folder / f"console-{self._consoles}.log"
        arguments = ["console", "--port", "0", *map(str, options), *kafka_options(self.bus)]
        self.children.start([*HCCP, *arguments], log, env=os.environ | (env or {}))
        found = wait_until(lambda: re.search(r"is at (\S+)\n", log.read_text()), what="the console")
        return f"{found[1]}/{self.bus.prefix}"


def drawn(page):
    """Wait until the page's trends have loaded."""
    expect(page.locator(".drawing svg").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def check_accessibility(page):
    """By axe-core, and that nothing is wider than the screen."""
    results = Axe().run(page)
    assert not results.violations_count, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def drag(page, over, first, last):
    """Between two shares of an element's width."""
    over.scroll_into_view_if_needed()
    box = over.bounding_box()
    page.mouse.move(box["x"] + first * box["width"], box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + last * box["width"], box["y"] + 5, steps=3)
    page.mouse.up()
