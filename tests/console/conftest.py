"""One member, one console and one browser serve all these tests. Each test has sources of its own."""

import uuid
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright
from support.control_room import BROWSER_FLAGS, Room
from support.members import train_model
from support.monitoring import program

from hccp_bus.settings import Settings


@pytest.fixture(scope="package")
def tiny_model(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("models") / "tiny.hccp")


@pytest.fixture(scope="package")
def room(broker, tiny_model):
    bus = Settings(bootstrap_servers=broker, prefix=f"room-{uuid.uuid4().hex[:12]}")
    with closing(Room(bus, tiny_model)) as room:
        room.create_topics()
        room.start("--spot-checks", 40_000, "--console-url", "https://hccp.example.com/")
        yield room


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=BROWSER_FLAGS)
        with closing(chromium):
            yield chromium


@pytest.fixture
def page(browser):
    """Fails its test if a script fails, or anything is asked of another machine."""
    faults = []
    with closing(browser.new_context(timezone_id="Asia/Kolkata")) as context:
        context.set_default_timeout(30_000)
        context.on("weberror", lambda error: faults.append(error.error.message))
        local = ("http://127.0.0.1:", "http://localhost:", "file:", "data:")
        context.route(
            lambda url: not url.startswith(local),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        yield context.new_page()
    assert not faults
