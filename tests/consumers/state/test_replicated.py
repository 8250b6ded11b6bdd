"""Scoring, joining and the shared state, with the outbox handed straight back in place of a commit."""

import numpy as np
import pytest
from support.members import at, readings, truth

from consumers.labels import intake
from consumers.labels.planner import Joiner
from consumers.labels.reconcile import Lessons
from consumers.ops.metrics import Metrics
from consumers.options import Options
from consumers.state.partition import Shard
from consumers.state.replicated import MAX_SOURCES
from consumers.state.source_index import Track
from consumers.storage import records
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Labelled, LogRecord, decode, encode, fitted
from consumers.storage.topics import CALIBRATION
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Label
from hccp_engine import InputError, load_model
from hccp_engine.limits import MAX_CLASSES


class Desk:
    """One shard whose blocks all fit its cache."""

    def __init__(self, path):
        self.model = load_model(path)
        self.shared, self.metrics = Options().new_shared(self.model), Metrics()
        self.shard = Shard(self.shared, 0, 0, cache_bytes=1 << 30)
        self.shard.tracks["unit"] = Track(0)
        self.joiner, self.log, self.offset, self.row = Joiner(self.shard, None), [], 0, 0

    def share(self, record):
        self.shared.apply(len(self.log), record)
        self.log.append(record)

    def commit(self, outbox):
        for letter in outbox.letters:
            letter.offset = self.offset = self.offset + 1
            if letter.topic is CALIBRATION:
                self.share(decode(letter.arguments["value"], LogRecord))
        for action in outbox.afterwards:
            action()

    def score(self, count):
        rows, outbox = np.arange(self.row, self.row + count), StateOutbox()
        assert not any(map(self.shard.tracks["unit"].admit, at(rows).tolist()))
        values = readings(np.random.default_rng(self.row), list(map(truth, rows)))
        answers = self.shared.monitor.score(["unit"] * count, at(rows), values, self.shard.states)
        self.shard.write_answers(outbox, answers, rows.tolist(), len(self.log))
        self.commit(outbox)
        self.row += count

    def join(self, seconds=60):
        outbox = StateOutbox()
        lessons = Lessons(outbox, self.shared, self.model, self.metrics)
        self.joiner.advance(outbox, lessons, len(self.log), seconds)
        lessons.finish()
        self.commit(outbox)

    def applied(self):
        names = [*self.shared.ledger.classes, None]
        return [names[code] for code in self.shared.progress.applied["unit"].at(range(self.row))]


@pytest.fixture
def desk(small_model):
    return Desk(small_model)


@pytest.mark.parametrize("seed", range(8))
def test_v_ends_at_the_latest_labels_however_work_is_cut_up_or_forgotten(desk, seed):
    rng, expected = np.random.default_rng(seed), np.full(10_000, None, object)
    for action in rng.choice(["score", "label", "label", "join", "join", "join", "restart"], 300):
        if action == "score":
            desk.score(int(rng.integers(1, 60)))
        elif action == "label":
            first = int(rng.integers(desk.row + 100))
            last, name = first + int(rng.choice([0, 5, 400])), rng.choice(["normal", "leak", "new", None])
            desk.share(Labelled([("unit", at(first), at(last), name)]))
            expected[first : last + 1] = name
        elif action == "join":
            desk.join(seconds=0)  # one block
        else:
            desk.joiner, desk.shard.fresh = Joiner(desk.shard, None), {"unit"}
    for _ in range(6):
        desk.join()
    assert desk.applied() == expected[: desk.row].tolist()
    assert not desk.shared.progress.due
    value = desk.metrics.registry.get_sample_value
    for name in ("normal", "leak", "new"):
        net = value("hccp_labelled_total", {"class": name}) - value("hccp_retracted_total", {"class": name})
        assert net == desk.applied().count(name)


def test_labels_sent_sample_by_sample_are_joined_but_never_over_an_unlabelled_sample(desk):
    expected = [None if row == 1_234 else truth(row) for row in range(6_000)]
    for start in range(0, 6_000, 100):
        desk.score(100)
        rows = [row for row in range(start, start + 100) if expected[row]]
        desk.share(Labelled([("unit", at(row), at(row), expected[row]) for row in rows]))
        desk.join()
    wanted, names = desk.shared.ledger.wanted["unit"], [*desk.shared.ledger.classes, None]
    assert [names[code] for code in wanted.at(map(at, range(6_000)))] == desk.applied() == expected
    assert len(wanted) < 1_200


def test_a_snapshot_and_the_rest_of_the_log_give_the_same_state(desk):
    for turn in range(6):
        desk.score(80)
        desk.share(Labelled([("unit", at(turn * 70), at(turn * 90 + 30), ["leak", "new", None][turn % 3])]))
        if turn == 3:
            snapshot, position = desk.shared.dump(), len(desk.log)
        desk.join()
    same, other = (Options(epsilon=epsilon).new_shared(desk.model) for epsilon in (0.05, 0.1))
    untaught = other.monitor.dump_calibration()
    for shared in (same, other):
        shared.load(snapshot)
        for offset, record in list(enumerate(desk.log))[position:]:
            shared.apply(offset, record)
    assert same.dump() == desk.shared.dump()
    assert (other.ledger, other.monitor.dump_calibration()) == (desk.shared.ledger, untaught)


def test_labels_past_the_limits_are_refused(desk):
    rules = intake.Rules(desk.shared)
    for number in range(MAX_CLASSES - 3):
        rules.accept(Label("unit", 0, 0, f"class {number}", new_class=True))
    with pytest.raises(Unreadable, match=f"{MAX_CLASSES} classes"):
        rules.accept(Label("unit", 0, 0, "one more", new_class=True))
    for number in range(MAX_SOURCES - 1):
        rules.accept(Label(f"silent {number}", 0, 0, "leak"))
    with pytest.raises(Unreadable, match=f"{MAX_SOURCES} sources"):
        rules.accept(Label("one more", 0, 0, "leak"))


def test_records_of_a_newer_release_or_of_a_stranger_get_a_clear_error():
    with pytest.raises(InputError, match="newer hccp"):
        decode(bytes([records.VERSION + 1]) + encode(Labelled([]))[1:], LogRecord)
    for value in (None, b'{"source": "unit"}'):
        with pytest.raises(InputError, match="did not write"):
            decode(value, LogRecord)


def test_records_of_format_1_still_open():
    assert decode(b"\x01\x92\xa8Labelled\x91\x94\xa1u\x01\x02\xc0", LogRecord) == Labelled(
        [("u", 1, 2, None)]
    )


def test_large_groups_are_cut_until_they_fit():
    groups = list(fitted(range(10), 8, lambda rows: bytes(len(rows) << 20)))
    assert [row for rows, _ in groups for row in rows] == list(range(10))
    assert max(len(record) for _, record in groups) < 4 << 20
