"""Scoring, joining and the replica, with the outbox handed straight back in place of a commit."""

import numpy as np
import pytest
from kafka import TopicPartition
from support.members import at, readings, truth

from consumers.clock import SYSTEM_CLOCK
from consumers.labels import rules as label_rules
from consumers.labels import tidying
from consumers.labels.intake import Intake
from consumers.labels.planner import Joiner
from consumers.labels.reconcile import Reconciler
from consumers.ops.metrics import Metrics
from consumers.options import Options
from consumers.state.ledger import MAX_SOURCES
from consumers.state.partition import Shard, TopicIds
from consumers.state.source_index import Track
from consumers.storage import records
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Claimed, Labelled, Learnt, LogRecord, Swept, decode, encode, fitted
from consumers.storage.topics import CALIBRATION
from consumers.transport.group import Feed
from hccp_bus.codecs import codec
from hccp_bus.columns import Fetched, Records
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Label
from hccp_bus.topics import LABELS
from hccp_engine import InputError, load_model
from hccp_engine.examples import Examples
from hccp_engine.limits import MAX_CLASSES


class Bench:
    """One shard whose blocks all fit its cache."""

    def __init__(self, path):
        self.model = load_model(path)
        self.replica, self.metrics = Options().new_replica(self.model), Metrics()
        self.shard = Shard(self.replica, 0, 0, TopicIds(), SYSTEM_CLOCK)
        self.shard.limit_cache(1 << 30)
        self.shard.tracks["unit"] = Track(0)
        self.joiner, self.log, self.offset, self.row = Joiner(self.shard, None), [], 0, 0

    def share(self, record):
        record = decode(encode(record), LogRecord)
        self.replica.apply(len(self.log), record)
        self.log.append(record)

    def commit(self, outbox):
        for letter in outbox.letters:
            letter.offset = self.offset = self.offset + 1
            if letter.topic is CALIBRATION:
                self.share(decode(letter.arguments["value"], LogRecord))
        for action in outbox.afterwards:
            action()

    def score(self, count, shift=0):
        rows, outbox = np.arange(self.row, self.row + count), StateOutbox()
        times = at(rows) + shift
        admission = self.shard.admit(["unit"] * count, times.tolist())
        assert not admission.refused
        self.joiner.tidier.unbridge(outbox, admission.out_of_order)
        values = readings(np.random.default_rng(self.row), list(map(truth, rows)))
        answers = self.replica.monitor.score(["unit"] * count, times, values, self.shard.states)
        self.shard.write_answers(outbox, answers, rows, len(self.log))
        self.commit(outbox)
        self.row += count

    def join(self, seconds=60):
        outbox = StateOutbox()
        reconciler = Reconciler(outbox, self.replica, self.metrics, 0)
        self.joiner.advance(outbox, reconciler, len(self.log), lambda: not seconds)
        reconciler.finish()
        self.commit(outbox)

    def applied(self):
        names = [*self.replica.ledger.classes, None]
        return [names[code] for code in self.replica.uptake.applied["unit"].at(range(self.row))]


@pytest.fixture
def bench(small_model):
    return Bench(small_model)


@pytest.mark.parametrize("seed", range(8))
def test_v_ends_at_the_latest_labels_however_work_is_cut_up_or_forgotten(bench, seed):
    rng, expected = np.random.default_rng(seed), np.full(10_000, None, object)
    for action in rng.choice(["score", "label", "label", "join", "join", "join", "restart"], 300):
        if action == "score":
            bench.score(int(rng.integers(1, 60)))
        elif action == "label":
            first = int(rng.integers(bench.row + 100))
            last, name = first + int(rng.choice([0, 5, 400])), rng.choice(["normal", "leak", "new", None])
            bench.share(Labelled([("unit", at(first), at(last), name)]))
            expected[first : last + 1] = name
        elif action == "join":
            bench.join(seconds=0)  # one block
        else:
            bench.joiner, bench.shard._fresh = Joiner(bench.shard, None), {"unit"}
    for _ in range(6):
        bench.join()
    assert bench.applied() == expected[: bench.row].tolist()
    assert not bench.replica.uptake.due
    value = bench.metrics.registry.get_sample_value
    for name in ("normal", "leak", "new"):
        net = value("hccp_labelled_total", {"class": name}) - value("hccp_retracted_total", {"class": name})
        assert net == bench.applied().count(name)


def test_labels_sent_sample_by_sample_are_joined_but_never_over_an_unlabelled_sample(bench):
    expected = [None if row == 1_234 else truth(row) for row in range(6_000)]
    for start in range(0, 6_000, 100):
        bench.score(100)
        rows = [row for row in range(start, start + 100) if expected[row]]
        bench.share(Labelled([("unit", at(row), at(row), expected[row]) for row in rows]))
        bench.join()
    wanted, names = bench.replica.ledger.wanted["unit"], [*bench.replica.ledger.classes, None]
    assert [names[code] for code in wanted.at([*map(at, range(6_000))])] == bench.applied() == expected
    assert len(wanted) < 1_200


def test_labels_on_successive_samples_are_bridged_and_no_latecomer_takes_one(bench, monkeypatch):
    monkeypatch.setattr(tidying, "_BRIDGE_FROM_RANGES", 0)
    expected = [None if row == 50 else truth(row) for row in range(200)]
    for start in range(0, 200, 10):
        bench.score(10)
        bench.share(
            Labelled(
                [("unit", at(row), at(row), expected[row]) for row in range(start, start + 10) if row != 50]
            )
        )
        bench.join()
        assert len(bench.replica.ledger.wanted["unit"]) < 45
    bench.share(Labelled([("unit", at(30) + 1, at(30) + 1, "jam"), ("unit", at(40), at(41), "normal")]))
    for row in (20, 30, 40):
        bench.score(1, shift=at(row) + 1 - at(bench.row))
        bench.join()
    assert bench.applied() == [*expected, None, "jam", "normal"]


def test_a_full_ledger_seals_old_labels_and_learns_none_twice(bench, monkeypatch):
    monkeypatch.setattr(tidying, "SEAL_FROM_RANGES", 100)
    ledger = bench.replica.ledger
    for start in range(0, 4_000, 200):
        bench.score(200)
        bench.share(Labelled([("unit", at(row), at(row), "leak") for row in range(start, start + 200, 10)]))
        bench.join()
        bench.joiner.tidier.seal(outbox := StateOutbox(), set())
        bench.commit(outbox)
        assert ledger.label_ranges() <= 120 >= len(ledger.counted["unit"])
    with pytest.raises(Unreadable, match="past retention"):
        label_rules.Rules(bench.replica).accept(Label("unit", at(0), at(10), None))
    first = ledger.first_serials["unit"]
    bench.share(Labelled([("unit", at(0), at(4_000), "leak")]))
    bench.join()
    sealed = len(range(0, first, 10))
    assert (
        bench.metrics.registry.get_sample_value("hccp_labelled_total", {"class": "leak"})
        == sealed + 4_000 - first
    )


def test_labels_of_a_source_that_never_sends_expire_and_hold_up_no_other(bench, monkeypatch):
    monkeypatch.setattr(label_rules, "MAX_UNSEEN_RANGES", 100)
    monkeypatch.setattr(label_rules, "MAX_LABEL_RANGES", 100)
    bench.share(Claimed(0, {"unit": 0}))
    bench.share(
        Labelled([(name, at(row), at(row), "leak") for row in range(100) for name in ("unti", "tinu")])
    )
    rules = label_rules.Rules(bench.replica)
    with pytest.raises(Unreadable, match="sent nothing"):
        rules.accept(Label("unti", 0, 0, "leak"))
    for label in (Label("unti", 0, at(9), None), Label("unit", 0, 0, "leak"), Label("new", 0, 0, "leak")):
        bench.share(Labelled([rules.accept(label)]))
    for now in (0, 60, 120):
        if now == 60:
            bench.share(Labelled([("tinu", 0, 0, "leak")]))
        tidying.sweep(outbox := StateOutbox(), bench.replica.ledger, Swept(now, 100), bench.metrics)
        bench.commit(outbox)
    assert bench.replica.ledger.wanted.keys() == bench.replica.uptake.due.keys() == {"unit", "tinu"}
    assert bench.metrics.registry.get_sample_value("hccp_expired_labels_total") == 92


def test_answers_to_spot_checks_reach_the_monitor_as_such_even_if_they_repeat_a_label(bench):
    def net():
        signed = [(1, r.examples) for r in bench.log if isinstance(r, Learnt)]
        signed += [(-1, r.retracted) for r in bench.log if isinstance(r, Learnt)]
        parts = [(sign, Examples.from_bytes(data)) for sign, lumps in signed for data in lumps]
        return sum(sign * len(e) for sign, e in parts), sum(sign * e.spot_checks.sum() for sign, e in parts)

    intake = Intake(bench.replica, "json", lambda: True, bench.metrics, SYSTEM_CLOCK)
    feed = Feed(LABELS, TopicPartition("labels", 0), "", None)
    bench.score(60)
    for last, name, spot, expected in [
        (19, "normal", False, (20, 0)),
        (9, "normal", True, (20, 10)),
        (59, None, False, (0, 0)),
    ]:
        value = codec.encode(Label("unit", at(0), at(last), name, spot_check=spot), "json")
        feed.add([Records.of([Fetched("labels", 0, last, 0, None, value)])])
        intake.take(outbox := StateOutbox(), [feed], 10, None)
        bench.commit(outbox)
        bench.join()
        assert net() == expected


def test_a_snapshot_and_the_rest_of_the_log_give_the_same_state(bench):
    for turn in range(6):
        bench.score(80)
        bench.share(Labelled([("unit", at(turn * 70), at(turn * 90 + 30), ["leak", "new", None][turn % 3])]))
        if turn == 3:
            snapshot, position = bench.replica.dump(), len(bench.log)
        bench.join()
    same, other = (Options(epsilon=epsilon).new_replica(bench.model) for epsilon in (0.05, 0.1))
    untaught = other.monitor.dump_calibration()
    for replica in (same, other):
        replica.load(snapshot)
        for offset, record in list(enumerate(bench.log))[position:]:
            replica.apply(offset, record)
    assert same.dump() == bench.replica.dump()
    assert (other.ledger, other.monitor.dump_calibration()) == (bench.replica.ledger, untaught)


def test_labels_past_the_limits_are_refused(bench):
    rules = label_rules.Rules(bench.replica)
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
    groups = list(fitted(range(10), 8, lambda rows: bytes(len(rows) << 18)))
    assert [row for rows, _ in groups for row in rows] == list(range(10))
    assert max(len(record) for _, record in groups) <= records.FITTING_BYTES
