"""What format 2 stored in topics must open. The files in `format_2` are never made again.

topics.msgpack.gz holds the records. unit-0 sent rows 0 to 119 and moved to another partition after row 59.
Its rows 10 to 59 are labelled `normal`, and 60 to 69 `fowling`, which was then renamed. unit-1 has an
acknowledged incident, with rows 80 to 99 labelled `leak`. `snapshot` is the replica at the end of the log.
"""

import gzip
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import msgspec

from consumers.state.replica import Replica
from consumers.storage.records import Block, JournalRecord, LogRecord, Parcel, Saved, Stretch, decode
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import Maintenance, SourceState
from hccp_engine import Monitor, load_model
from hccp_engine.answers import Issued

FOLDER = Path(__file__).with_name("format_2")
TOPICS = msgspec.msgpack.decode(gzip.decompress((FOLDER / "topics.msgpack.gz").read_bytes()))["topics"]


def stored(topic, kind):
    return [(offset, decode(value, kind)) for _, offset, _, value, _ in TOPICS[topic]]


def new_replica():
    return Replica(Monitor(load_model(FOLDER / "model")))


def test_the_calibration_log_and_its_snapshot_give_the_same_v():
    played, loaded, untaught = new_replica(), new_replica(), new_replica()
    for offset, record in stored("calibration", LogRecord):
        played.apply(offset, record)
    loaded.load((FOLDER / "snapshot").read_bytes())
    assert played.dump() == loaded.dump()
    assert "fouling" in loaded.monitor.classes and "fowling" not in loaded.monitor.classes
    assert loaded.monitor.calibration_size == untaught.monitor.calibration_size + 80
    assert [saved.tag for _, saved in stored("catalog", Saved)] == [loaded.tag]


def test_the_journal_holds_every_answer_and_the_moved_source():
    records, states = (
        [record for _, record in stored("journal", JournalRecord)],
        new_replica().monitor.new_states(),
    )
    for record in records:
        if isinstance(record, Parcel):
            states.load(record.states)
    blocks = [Issued.from_bytes(record.answers) for record in records if isinstance(record, Block)]
    assert Counter(source for answers in blocks for source in answers.sources) == {
        "unit-0": 120,
        "unit-1": 120,
    }
    assert states.names == ["unit-0"]


def test_the_episodes_hold_the_labels():
    latest = {}
    for _, stretch in stored("episodes", Stretch):
        latest |= {
            (stretch.source, time): label for time, label in zip(stretch.times, stretch.labels, strict=True)
        }
    assert Counter(filter(None, latest.values())) == {"normal": 50, "fouling": 10, "leak": 20}


def test_the_board_holds_the_incident_the_plan_and_the_fleet():
    board = Board("msgpack")
    board.load(
        SimpleNamespace(key=key, value=value) for _, _, key, value, _ in TOPICS["board"] + TOPICS["fleet"]
    )
    assert [(each.source, each.acknowledged_by) for each in board.open.values()] == [
        ("unit-1", "night shift")
    ]
    assert [plan.source for plan in board.all(Maintenance)] == ["unit-9"]
    assert board.count(SourceState) == 2
