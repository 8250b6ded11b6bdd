"""When samples are made, and that nothing but the records decides what they hold."""

from pathlib import Path

import numpy as np
import pytest
from support.files import read
from support.gateways import EVERY, NOW, SENSORS, START, as_dict, ingested, plan, record

from hccp_engine import InputError
from hccp_ingest import records, windows
from hccp_ingest.records import VERSION, Parcel
from hccp_ingest.share import Share
from hccp_ingest.sorter import Batch, Sorter
from hccp_ingest.tags import share_of
from hccp_ingest.topics import SHARES

STORED = Path(__file__).with_name("format_1")


def reading(tag, seconds, value, delay=0.0, source="fan"):
    content = {"source": source, "tag": tag, "time": START + round(1000 * seconds), "value": value}
    return record(content, timestamp=START + round(1000 * (seconds + delay)))


class Live:
    """Both steps, fed with partitions that are read at their own pace."""

    def __init__(self, partitions=1):
        self.plan, self.made, self.clocks = plan(), [], [0] * partitions
        self.sorter, self.shares = Sorter(self.plan), [Share(self.plan, number) for number in range(SHARES)]

    def read(self, some, partition=0, idle_until=None):
        batch = Batch()
        _, clock = self.sorter.read(some, self.clocks[partition], NOW, batch, 10**9)
        self.clocks[partition] = clock = clock if idle_until is None else START + round(1000 * idle_until)
        word = Parcel(VERSION, clocks=[("raw", partition, clock)], topics={"raw": len(self.clocks)})
        for number, parcel in [*self.sorter.parcels(batch), *((number, word) for number in range(SHARES))]:
            self.made += self.shares[number].take(records.decode(records.encode(parcel)))
        return as_dict(self.made)

    def start_afresh(self):
        self.shares = [Share(self.plan, number, share.dump()) for number, share in enumerate(self.shares)]

    @property
    def fan(self):
        return self.shares[share_of("fan")]


def test_a_sample_is_made_half_an_interval_and_the_wait_after_its_tick():
    live = Live()
    assert not live.read([reading("flow", 0, 1)], idle_until=9.5)
    assert live.read([reading("speed", 0, 2, delay=9.9)], idle_until=10.5) == {("fan", 0): [1, 2, None]}


def test_a_late_reading_is_counted_and_held_for_the_samples_to_come():
    live = Live()
    some = [
        reading("flow", 0, 1),
        reading("flow", 10, 2),
        reading("speed", 0, 7, delay=12),
        reading("flow", -10, 9, delay=23),
    ]
    assert live.read(some, idle_until=99) == {("fan", 0): [1, None, None], ("fan", 10): [2, 7, None]}
    assert live.fan.counts["late"] == 2


def test_a_key_frame_with_old_times_is_not_late():
    live = Live()
    for seconds in range(0, 100, 10):
        samples = live.read(
            [reading("flow", seconds, seconds), reading("speed", 0, 7, delay=seconds)], idle_until=seconds + 9
        )
    assert (samples["fan", 80], live.fan.counts["late"]) == ([80, 7, None], 0)


def test_machines_that_pass_for_one_source_are_noticed():
    live = Live()
    live.read(
        [reading("flow", 0, 1), reading("flow", 0, 1), reading("flow", 0, 2), reading("speed", 0, 3)],
        idle_until=99,
    )
    assert live.fan.counts["conflict"] == 1


def test_one_kafka_timestamp_from_the_future_does_not_move_its_partitions_clock():
    live = Live()
    live.read([reading("flow", 0, 1), reading("flow", 10, 2, delay=10**9), reading("flow", 20, 3)])
    assert live.clocks == [START + 20_000]


def test_a_slow_partition_holds_the_samples_back():
    live = Live(partitions=2)
    assert not live.read([reading("flow", 0, 1)], idle_until=500)
    assert live.read([reading("speed", 0, 2)], 1, idle_until=500) == {("fan", 0): [1, 2, None]}


def test_a_clock_that_is_hours_off_changes_nothing():
    for offset in -7_200, 7_200:
        some = [
            reading(tag, offset + t, t, delay=j - offset) for t in (0, 10) for j, tag in enumerate(SENSORS)
        ]
        assert ingested(some)[0] == {("fan", offset): [0] * 3, ("fan", offset + 10): [10] * 3}


def test_one_reading_from_the_future_does_not_stop_its_source():
    live = Live()
    for seconds in range(0, 300, 10):
        leap = [reading("speed", 50_000, 5, delay=seconds - 50_000)] * (seconds == 100)
        samples = live.read([reading("flow", seconds, seconds), *leap], idle_until=seconds + 9)
    assert [row[0] for (_, time), row in sorted(samples.items()) if time < 290] == list(range(0, 290, 10))


def test_a_source_that_goes_silent_is_noticed_and_makes_no_samples():
    live = Live()
    live.read(
        [reading(tag, t, t + 1) for t in range(0, 400, 10) for tag in SENSORS[: 1 + (t < 300)]],
        idle_until=410,
    )
    (own,), mark = live.fan.windows, live.fan.watermark
    assert own.silent(mark.value).tolist() == [False]
    assert {why: counts.tolist() for why, counts in own.lacking(mark.value).items()} == {
        "stale": [0, 1, 0],
        "never_seen": [0, 0, 1],
        "bad": [0, 0, 0],
    }
    assert max(live.read([], idle_until=460)) == ("fan", 390)
    assert own.silent(mark.value).tolist() == [True]


def stream(random, most_delay):
    """Three sources, with a polled tag, one on change, bad readings, and an outage."""
    rows = []
    for source in "abc":
        for seconds in np.arange(0, 900, 3.0):
            if not 400 < seconds < 520:
                tags = (
                    ["flow"] * bool(seconds < 700 or source != "a")
                    + ["speed"] * (random.random() < 0.2)
                    + ["running"] * (random.random() < 0.02)
                )
                value = None if random.random() < 0.03 else round(random.normal(), 3)
                rows += [
                    (
                        tag,
                        round(seconds + random.random(), 3),
                        value,
                        most_delay * random.random() ** 3,
                        source,
                    )
                    for tag in tags
                ]
    return sorted(rows, key=lambda row: row[1] + row[3])


@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_gives_the_samples_of_the_live_stream(seed, monkeypatch):
    random = np.random.default_rng(seed)
    every = [reading(*row) for row in stream(random, most_delay=25)]
    backlog = ingested(every)[0]
    monkeypatch.setattr(windows, "_LEAST_TO_THIN", 1)
    homes, live = random.integers(0, 3, len(every)), Live(partitions=3)
    left = [[each for each, home in zip(every, homes, strict=True) if home == n] for n in range(3)]
    while any(left):
        partition, count = random.integers(3), random.integers(1, 12)
        live.read(left[partition][:count], int(partition))
        del left[partition][:count]
        if random.random() < 0.1:
            live.start_afresh()
    for partition in range(3):
        samples = live.read([], partition, idle_until=2_000)
    assert samples == backlog
    assert len(samples) > 200


def test_a_long_export_gives_the_samples_of_the_live_stream(tmp_path):
    rows = stream(np.random.default_rng(0), most_delay=4)
    lines = [
        f"{source},{START + round(1000 * t)},{tag},{'Bad' if v is None else v}"
        for tag, t, v, _, source in rows
    ]
    table = read(
        tmp_path, "\n".join(["source,time,tag,value", *lines]), sensors=SENSORS, usual_interval=EVERY
    )
    assert as_dict([table]) == ingested([reading(*row) for row in rows])[0]
    assert np.isnan(table.values).any(axis=0).all()


def test_parcels_fit_kafkas_default_limit():
    rows = np.zeros(30_000, records.ROW)
    rows["tag"] = np.arange(len(rows))
    parcels = list(records.parcels([f"{'é' * 200}{i}" for i in range(len(rows))], rows))
    assert max(len(records.encode(parcel)) for parcel in parcels) < 900_000
    assert sum(len(parcel.tags) for parcel in parcels) == len(rows)


def test_a_share_carries_on_from_records_of_format_1():
    part = records.decode((STORED / "snapshot").read_bytes())
    share = Share(plan(), share_of("fan"), part.data)
    made = share.take(records.decode((STORED / "parcel").read_bytes()))
    assert as_dict(made) == {("fan", 10): [2, 7, None], ("fan", 20): [3, 7, None], ("fan", 30): [4, 7, None]}


def test_a_later_format_is_refused_and_a_strangers_record_is_passed_over():
    assert records.decode(b"hello") is records.decode(None) is None
    with pytest.raises(InputError, match="upgrade hccp"):
        records.decode(records.encode(Parcel(VERSION + 1)))
