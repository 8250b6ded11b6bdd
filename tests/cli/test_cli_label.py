import pytest
from support.commands import hccp
from support.records import messages_of

from hccp_bus.messages import Label
from hccp_bus.topics import create_topics
from hccp_cli.main import main
from hccp_engine.errors import InputError
from hccp_engine.times import parse_time

NOON = 1_767_268_800_000


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        (str(NOON), "Asia/Tokyo"),
        ("2026-01-01T12:00Z", "Asia/Tokyo"),
        ("2026-01-01 12:00:00", "UTC"),
        ("2026-01-01T13:00+01:00", "UTC"),
        ("2026-01-01T13:00", "Europe/Oslo"),
        ("2026-01-01T09:00", "-03:00"),
    ],
)
def test_spellings_of_a_time(text, zone):
    assert parse_time(text, zone) == NOON


@pytest.mark.parametrize(
    ("text", "zone", "words"),
    [
        ("01/02/2026", "UTC", "can't read the time"),
        ("9" * 30, "UTC", "can't read the time"),
        ("2026-10-25T02:30", "Europe/Oslo", "add the offset"),
        ("2026-03-29T02:30", "Europe/Oslo", "add the offset"),
        ("2026-01-01", "Mars/Olympus", "--timezone"),
    ],
)
def test_a_doubtful_time_is_refused(text, zone, words):
    with pytest.raises(InputError, match=words):
        parse_time(text, zone)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("pump --from 1 --to 2", "expected SOURCE and CLASS"),
        ("pump leak --retract --from 1 --to 2", "expected SOURCE,"),
        ("pump leak --incident x", "expected CLASS"),
        ("pump leak --from 1", "--from and --to"),
        ("pump leak --from 2 --to 1", "is after"),
        ("pump --retract --new-class --from 1 --to 2", "drop --new-class"),
    ],
)
def test_wrong_arguments_are_explained(bus, arguments, words, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(
            [
                "label",
                *arguments.split(),
                "--bootstrap-servers",
                bus.bootstrap_servers,
                "--prefix",
                bus.prefix,
            ]
        )
    assert words in capsys.readouterr().err


def test_it_sends_what_was_asked_with_no_member_running(bus):
    create_topics(bus)
    sent = hccp(
        "label", "pump 1", "rust", "--new-class", "--from", "2026-01-01T12:00Z", "--to", NOON + 5, bus=bus
    )
    assert "from 2026-01-01T12:00:00Z to 2026-01-01T12:00:00.005Z" in sent.stdout
    hccp("label", "pump 1", "--retract", "--from", 1, "--to", 2, "--author", "ann", bus=bus)
    assert "No receipt came" in sent.stderr
    first, second = messages_of(bus, "labels")
    assert first == Label("pump 1", NOON, NOON + 5, "rust", True, first.id, first.author)
    assert second == Label("pump 1", 1, 2, None, False, second.id, "ann")
    assert first.author
    assert first.id != second.id
