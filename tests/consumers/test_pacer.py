"""Pacing and the watchdog, on a clock that the test moves."""

from kafka import TopicPartition

from consumers.clock import Clock
from consumers.ops.endpoints import Health
from consumers.pacer import STEP_BYTES, STEP_SECONDS, Pacer
from consumers.transport.watchdog import STALL_SECONDS


class SetClock(Clock):
    seconds = 1_000.0

    def monotonic(self):
        return self.seconds


def settle(pacer, seconds_each, bytes_each):
    """The batches that a long backlog is worked through in."""
    batches = []
    for _ in range(30):
        batches.append(pacer.samples)
        pacer.note_batch(batches[-1], 0.01 + batches[-1] * seconds_each, batches[-1] * bytes_each)
    return batches


def test_batches_grow_to_what_time_and_bytes_allow():
    assert settle(Pacer(SetClock(), 52), 1e-5, 1_000)[-1] == 6_000
    assert settle(Pacer(SetClock(), 2_000), 1e-5, 1_000)[-1] == 300
    assert 0.8 * STEP_SECONDS < max(settle(Pacer(SetClock(), 52), 0.07, 1_000)[1:]) * 0.07 <= STEP_SECONDS
    assert 0.8 * STEP_BYTES < max(settle(Pacer(SetClock(), 52), 1e-5, 100_000)) * 100_000 <= STEP_BYTES


def test_a_trickle_neither_shrinks_the_limit_nor_earns_a_large_one():
    idle, busy = Pacer(SetClock(), 52), Pacer(SetClock(), 52)
    settle(busy, 1e-5, 1_000)
    for pacer in (idle, busy) * 100:
        pacer.note_batch(1, 0.01, 1_000)
    assert (idle.samples, busy.samples) == (200, 6_000)


def test_failures_shrink_batches_but_never_to_nothing():
    pacer = Pacer(SetClock(), 52)
    settle(pacer, 1e-5, 1_000)
    labels = pacer.labels
    pacer.note_failure()
    assert (pacer.samples, pacer.labels) == (1_500, labels // 4)
    for _ in range(20):
        pacer.note_failure()
    assert min(pacer.samples, pacer.samples_each(500), pacer.labels, pacer.example_bytes) >= 1


def test_a_snapshot_that_fails_is_put_off_ever_longer():
    pacer, rests = Pacer(clock := SetClock(), 52), []
    for _ in range(3):
        pacer.note_snapshot(committed=False)
        began = clock.seconds
        while not pacer.may_snapshot():
            clock.seconds += 1
        rests.append(clock.seconds - began)
    assert rests == [60, 120, 240]
    pacer.note_snapshot(committed=False)
    pacer.note_snapshot(committed=True)
    assert pacer.may_snapshot()


def test_labels_ride_with_samples_and_get_as_much_time():
    pacer = Pacer(clock := SetClock(), 52)
    pacer.note_labels(hurry=False)
    clock.seconds += 0.11
    assert pacer.is_labels_turn(samples_wait=True) and not pacer.is_labels_turn(samples_wait=False)
    pacer.plan_poll(wrote=False, waiting=False, chores=False)
    idle = pacer.poll_seconds
    pacer.note_labels(hurry=True)
    pacer.plan_poll(wrote=True, waiting=False, chores=False)
    assert pacer.is_labels_turn(samples_wait=False) and pacer.poll_seconds == 0 < idle
    pacer.note_scoring(0.4)
    assert pacer.take_join_seconds() == 0.4 > pacer.take_join_seconds() > 0


def test_health_fails_before_the_loop_runs_and_when_records_wait_through_restarts():
    health, partition = Health(60, clock := SetClock()), TopicPartition("sensors", 0)
    assert "compiles" in health.why_not_alive()
    for seconds in (0, STALL_SECONDS, 1):
        clock.seconds += seconds
        health.report(None)
        health.watchdog.waiting(partition, "the cause")
        assert (health.why_not_ready() is None) == (seconds != 1)
        health.watchdog.failed("the error")
    assert "sensors-0 have waited 31 s with no progress: the cause" in health.why_not_ready()
    assert "the error" in health.why_not_ready()
    health.watchdog.clear(partition)
    assert health.why_not_ready() is health.why_not_alive() is None
    health.watchdog.waiting(partition, "the cause", suspect=True)
    assert health.why_not_ready()
