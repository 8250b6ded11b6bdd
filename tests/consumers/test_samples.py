"""Samples as plants send them, on real Kafka."""

import math

import msgspec
from support.members import SENSORS, at

from hccp_bus.topics import REJECTED


def test_bad_records_are_rejected_with_their_bytes_and_the_member_carries_on(plant):
    member = plant.start()

    def sample(**changes):
        return msgspec.msgpack.encode({"source": "unit-0", "time": 1, "values": [0.0] * 6} | changes)

    bad = [
        ("tombstone", b"unit-0", None),
        ("malformed", b"unit-0", b"\xc1"),
        ("sensors", b"unit-0", sample(values=[0.0] * 5)),
        ("infinite", b"unit-0", sample(values=[math.inf] * 6)),
        ("invalid", b"unit-0", sample(values=[[0.0]] * 6)),
        ("key", b"unit-1", sample()),
        ("key", None, sample()),
        ("oversized", b"unit-0", sample(padding="x" * 900_000)),
        ("malformed", b"unit-0", b"\x81\xa1x" + b"\x91" * 200_000),
    ]
    for _, key, value in bad:
        plant.send("sensors", value, key, partition=0)
        plant.play(2)
    rejections = plant.rejections(len(bad))
    assert [each.kind for each in rejections] == [kind for kind, _, _ in bad]
    assert [record.value for record in plant.records(REJECTED)] == [value or b"" for _, _, value in bad]
    plant.check()
    assert member.metric("hccp_rejected_total", topic="sensors") == len(bad)
    assert member.metric("hccp_reconnects_total") == 0


def test_missing_readings_duplicates_late_times_gaps_and_the_far_future(plant):
    plant.sources = ["unit-0"]
    first = plant.start()
    plant.play(600)
    for row in range(60):
        plant.sample("blind", at(row), values=[0.1, -0.2, None, 0.3, math.nan, 0.0])
    plant.sample("blind", at(60), values={"s0": 0.0})
    plant.sample("blind", at(61), values=[1e308, -1e308] * 3)
    plant.sample("unit-0", at(590) + 1)  # out of order
    plant.sample("unit-0", at(10**9))
    plant.wait_for_alarms()
    first.stop()

    plant.start()
    for time in (at(599), at(10**9), at(3), at(3) + 1):
        plant.send("sensors", {"source": "unit-0", "time": time, "values": [0.0] * 6})
    plant.play(600)
    plant.row += 100_000
    plant.play(10)
    plant.label("unit-0", 1_100, 1_109, "jam")
    plant.wait_for_labels(10)
    plant.check()
    assert [each.kind for each in plant.rejections(4)] == ["duplicate", "duplicate", "late", "late"]
    blind = [alarm for alarm in plant.alarms() if alarm["source"] == "blind"]
    assert all(alarm["missing"] == ["s2", "s4"] for alarm in blind[:60])
    assert all(math.isfinite(p) for alarm in blind for p in alarm["p_values"].values())
    assert blind[60]["missing"] == list(SENSORS[1:])
    assert blind[60]["status"] != "normal"
