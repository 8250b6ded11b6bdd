"""The console in a real browser, with a real member and broker behind it."""

import re
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect
from support.commands import wait_until
from support.control_room import CALM, MARKUP, Room, check_accessibility, drag, drawn
from support.members import at, readings

from hccp_bus.desk.messages import LabelState, SpotCheck
from hccp_bus.desk.topics import DESK_TOPICS
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.settings import Settings
from hccp_bus.topics import PUBLIC_TOPICS, create_topics
from hccp_engine.times import iso_time


@pytest.fixture(scope="module")
def address(room):
    return room.console("--prefix", "absent")


def test_an_incident_appears_unasked_and_is_confirmed_and_undone_by_keyboard(room, address, page):
    page.goto(f"{address}/")
    page.keyboard.press("/")
    page.keyboard.type("keyed")
    expect(page.locator("#rows .empty")).to_be_visible()
    incident = room.incident("keyed")
    expect(page.locator("#rows tbody tr")).to_contain_text(["leak"])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    drawn(page)
    expect(page.locator("h1")).to_have_text("Likely leak on keyed")
    expect(page.locator("#trends figcaption b").first).to_have_text("s0")
    expect(page.locator("#set")).to_contain_text("leak")
    # The plant's first sample is at 22:13 UTC, and the browser is in India.
    expect(page.locator("#head time")).to_have_text(re.compile(r"15 Nov 2023, 0[45]:\d\d:20"))
    page.get_by_role("button", name="Confirm leak").press("Enter")
    expect(page.locator("#diagnosis")).to_contain_text("Labelled as leak")
    wait_until(lambda: room.taught("keyed")["leak"] >= 20, what="the label learnt")
    page.locator("#toast").get_by_role("button", name="Undo").press("Enter")
    room.becomes(incident, label=None)
    wait_until(lambda: not room.taught("keyed"), what="the label undone")


def test_an_incident_is_shelved_corrected_and_dismissed(room, address, page):
    incident = room.incident("clicked")
    page.goto(f"{address}/incidents/{incident.incident}")
    page.get_by_role("button", name="Shelve…").click()
    page.locator("#shelve").get_by_label("For").select_option("4 hours")
    page.locator("#shelve").get_by_role("button", name="Shelve").click()
    expect(page.locator("#head .badge")).to_have_text("Shelved")
    page.get_by_role("button", name="It is another fault…").click()
    dialog = page.locator("#correct")
    dialog.get_by_role("combobox").select_option(label="A new fault…")
    dialog.get_by_label("Its name").fill("a|b")
    dialog.get_by_role("button", name="Confirm").click()
    expect(dialog.locator(".problem")).to_contain_text("rename it")
    check_accessibility(page)
    dialog.get_by_role("combobox").select_option("jam")
    dialog.get_by_role("button", name="Confirm").click()
    room.becomes(incident, label="jam")
    page.get_by_role("button", name="False alarm").click()
    expect(page.locator("h1")).to_have_text("False alarm on clicked")
    wait_until(lambda: list(room.taught("clicked")) == ["normal"], what="the dismissal learnt")
    for name in ("normal", "jam"):
        page.get_by_role("button", name=f"Undo the label {name}").click()
        expect(page.get_by_role("button", name=f"Undo the label {name}")).to_have_count(0)
    wait_until(lambda: not room.taught("clicked"), what="both labels undone")


def test_dragging_over_a_trend_zooms_and_labels_what_was_dragged_over(room, address, page):
    room.run("dragged", "normal", 101)
    room.wait_for_alarms()
    wait_until(lambda: iso_time(at(100)) in page.goto(f"{address}/source?name=dragged").text())
    drawn(page)
    drag(page, page.locator("#trends .over"), 0.5, 0.99)
    page.get_by_role("button", name="Zoom in", exact=True).last.click()
    drawn(page)
    drag(page, page.locator("#trends .over"), 0.2, 0.6)
    page.get_by_label("It was").select_option("normal")
    page.get_by_role("button", name="Label", exact=True).click()
    expect(page.locator("#trends .mark.label-normal")).to_be_visible()
    (label,) = (each for each in room.board().all(LabelState) if each.source == "dragged")
    assert (label.start, label.end) == pytest.approx((at(59.8), at(79.4)), abs=60_000)
    wait_until(lambda: room.taught("dragged") == {"normal": 20}, what="the stretch learnt")


def test_a_similar_episode_is_drawn_beside_an_incident(room, address, page, capsys):
    """A class that only a label has brought, so that its episode is the nearest, and is in Kafka."""
    for source in ("before", "after"):
        room.run(source, "normal", CALM)
        for row in range(CALM, CALM + 60):
            values = readings(np.random.default_rng(row + len(source) * 1_000), ["normal"])[0] + [
                0,
                0,
                0,
                9,
                -9,
                9,
            ]
            room.sample(source, at(row), values=values.tolist())
        room.wait_for_alarms()
        if source == "before":
            room.command(
                capsys, "label", source, "surge", "--new-class", "--from", at(CALM), "--to", at(CALM + 59)
            )
            wait_until(lambda: room.taught("before"), what="the new class")
            room.wait_for_same_calibration()
    page.goto(f"{address}/?q=after")
    page.locator("#rows a[data-row]", has_text="surge").click()
    expect(page.locator("#episode option:checked")).to_have_text("surge on before")
    expect(page.locator("#episode-trends .drawing svg").first).to_be_visible()
    names = [page.locator(f"#{each} figcaption b").all_inner_texts() for each in ("trends", "episode-trends")]
    assert names[0] == names[1]


def test_a_spot_check_is_answered_without_sight_of_the_models_answer(room, address, page):
    def asked():
        room.run("spotted", "normal", 30)
        room.flush()
        return [each for each in room.board().all(SpotCheck) if each.source == "spotted"]

    check = wait_until(asked, what="a spot check")[0]
    page.goto(f"{address}/checks?id={check.id}")
    expect(page.locator("#question")).to_contain_text("spotted")
    drawn(page)
    assert not page.locator("#trends .lane").count()
    page.get_by_role("button", name="Running normally").click()
    expect(page.locator("#done tr", has_text="spotted")).to_contain_text("normal")
    expect(page.locator(f"#question [value='{check.id}']")).to_have_count(0)


def test_every_page_is_accessible_and_keeps_users_text_as_text(room, address, page, capsys):
    incident = room.incident(MARKUP)
    room.command(capsys, "incident", "comment", incident.incident, MARKUP, "--author", MARKUP)
    room.command(capsys, "maintenance", "plan", f"{MARKUP}?", "--for", "1h", "--reason", MARKUP)
    room.send("sensors", b"not a sample", MARKUP.encode())
    room.flush()
    paths = ["", "incidents", f"incidents/{incident.incident}", f"source?name={quote(MARKUP)}"]
    paths += ["maintenance", "shift", "health", "checks", ".."]
    for path in paths:
        page.set_viewport_size({"width": 1_280, "height": 800})
        page.emulate_media(color_scheme="light")
        assert page.goto(f"{address}/{path}").ok
        if path not in ("checks", ".."):
            expect(page.locator("main")).to_contain_text(MARKUP)
        if page.locator("#trends").count():
            drawn(page)
        assert not page.locator("main img, main script").count()
        check_accessibility(page)
        page.set_viewport_size({"width": 390, "height": 800})
        page.emulate_media(color_scheme="dark")
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        check_accessibility(page)
    expect(page.locator("section", has_text="absent").first).to_contain_text("there is no topic absent.")


@pytest.mark.kafka
def test_it_says_so_while_kafka_is_away(page):
    with (
        LocalKafka() as kafka,
        closing(Room(Settings(bootstrap_servers=kafka.bootstrap_servers), None)) as room,
    ):
        create_topics(room.bus, (*PUBLIC_TOPICS, *DESK_TOPICS), partitions=1)
        page.goto(f"{room.console()}/maintenance")
        expect(page.locator("#trouble")).to_contain_text("No member is reporting")
        kafka.nodes[0].kill()
        expect(page.locator("#trouble")).to_contain_text("Kafka is away")
        page.get_by_label("Source").fill("pump")
        page.get_by_label("Until").fill("2099-01-01T00:00")
        page.get_by_role("button", name="Plan").click()
        expect(page.locator(".problem")).to_contain_text("Nothing was sent")
        kafka.nodes[0].start()
        expect(page.locator("#trouble")).to_contain_text("No member is reporting", timeout=90_000)
        room.children.close()
        expect(page.locator("#lost")).to_contain_text("does not answer")
