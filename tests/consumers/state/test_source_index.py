"""Which samples are admitted, and whether they can be found again."""

import random

import pytest

from consumers.state.source_index import REMEMBERED, Track
from consumers.storage.intervals import Intervals
from consumers.storage.records import encode, make_address

YEAR = 365 * 86_400_000


class Source:
    """A track, with a plain list of what it has admitted."""

    def __init__(self):
        self.track, self.kept, self.offset, self.journal = Track(1_000), [], 0, 0

    def send(self, times):
        """One block. Returns the kinds of refusal."""
        refusals = [self.track.admit(time) for time in times]
        admitted = [time for time, refusal in zip(times, refusals, strict=True) if not refusal]
        self.offset += 2
        self.kept += [(time, make_address(self.journal, self.offset)) for time in admitted]
        self.track.place(make_address(self.journal, self.offset), len(admitted))
        return [refusal.kind for refusal in refusals if refusal]

    def run(self, start, count, block=10):
        times = range(start, start + 1_000 * count, 1_000)
        return [kind for at in range(0, count, block) for kind in self.send(times[at : at + block])]


def between(start, end):
    times = Intervals()
    times.assign(start, end)
    return times


def test_duplicates_and_late_times_are_refused_and_recent_stragglers_are_not():
    source = Source()
    assert source.run(0, 1_000) == []
    assert (
        source.send([999_000, (1_000 - REMEMBERED) * 1_000, 5_000, 5_001]) == ["duplicate"] * 2 + ["late"] * 2
    )
    assert source.send([900_500, 900_500]) == ["duplicate"]


def test_a_backfill_before_the_first_sample_or_into_an_outage_is_scored():
    source = Source()
    assert source.run(YEAR, 1_000) + source.run(2 * YEAR, 1_000) == []
    assert source.run(0, 1_000) + source.run(YEAR + YEAR // 2, 1_000) == []


@pytest.mark.parametrize("wild", [[7_000 * YEAR], range(YEAR, YEAR + 1_000_000, 1_000)])
def test_a_clock_that_jumps_ahead_and_comes_back_blocks_nothing(wild):
    source = Source()
    assert source.run(0, 500) + source.send(wild) + source.run(500_000, 2_000) == []


def test_many_scattered_wild_times_block_nothing():
    source = Source()
    for turn in range(60):
        assert source.run(turn * 100_000, 100) + source.send([(turn + 1) ** 2 * YEAR]) == []


@pytest.mark.parametrize("seed", range(5))
def test_no_time_is_admitted_twice_and_every_sample_can_be_found(seed):
    rng, source, clock = random.Random(seed), Source(), 0
    for _ in range(600):
        clock += rng.choice([30] * 20 + [100_000, -100_000, -300])
        source.journal = rng.choice([source.journal] * 30 + [0, 1, 2])
        source.send([clock + rng.randrange(60) for _ in range(rng.randrange(1, 60))])
    times = [time for time, _ in source.kept]
    assert len(times) == len(set(times)) > 5_000
    for _ in range(30):
        start, end = sorted(rng.sample(times, 2))
        serials = source.track.find(between(start, end))
        addresses = Intervals()
        for first, last in serials:
            for places in source.track.locate(first, last):
                addresses.assign(*places)
        for serial, (time, address) in enumerate(source.kept, 1_000):
            if start <= time <= end:
                assert any(first <= serial <= last for first, last in serials)
                assert addresses.overlaps(address, address)


def test_a_track_stays_small():
    source = Source()
    source.run(0, 100_000, block=100)
    assert len(encode(source.track)) < 10_000


def test_after_expiry_every_sample_from_the_oldest_time_on_is_still_kept():
    source = Source()
    source.run(0, 20_000)
    assert source.track.expire({0: 1}) is None
    serial = source.track.expire({0: source.offset // 2})
    assert 10_000_000 - 10_000 <= source.track.oldest < 11_000_000
    assert source.kept[serial - 1_000][0] == source.track.oldest
    assert not source.track.is_empty()
    source.track.expire({0: source.offset + 1})
    assert source.track.is_empty()
    assert source.track.oldest > source.kept[-1][0]
    assert source.send([19_999_000]) == ["duplicate"]


def test_times_with_an_unlabelled_sample_or_room_for_a_new_one_are_not_fully_labelled():
    source = Source()
    source.run(0, 3_000)
    serials = between(1_000, 3_999)
    serials.erase(2_500, 2_500)
    safe = Intervals()
    for times in source.track.fully_labelled(serials):
        safe.assign(*times)
    assert safe.covers(0, 1_300_000) and safe.covers(1_700_000, 2_500_000)
    assert not safe.overlaps(1_500_000, 1_500_000)
    assert not safe.overlaps((3_000 - REMEMBERED) * 1_000, YEAR)
