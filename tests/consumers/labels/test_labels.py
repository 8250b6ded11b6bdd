"""Labels as people give them, on real Kafka."""

import confluent_kafka
import msgspec
from support.commands import wait_until
from support.members import at

from hccp_engine import load_model


def in_v(plant, source):
    """The label that V holds for each row of a source. None may be there twice."""
    learnt = {key: count for key, count in plant.learnt().items() if key[1] == source}
    assert set(learnt.values()) <= {1}
    return {(time - at(0)) // (at(1) - at(0)): label for _, _, time, label in learnt}


def rows(first, last, label):
    return dict.fromkeys(range(first, last + 1), label)


def test_labels_early_doubled_overlapping_corrected_and_retracted(plant):
    plant.start(count=2)
    plant.label("unit-0", 10, 29, "normal")
    wait_until(lambda: plant.total("hccp_labels_total") == 1)
    plant.play(20)
    plant.wait_for_labels(10)
    plant.play(80)
    plant.wait_for_labels(20)

    plant.label("unit-0", 10, 29, "normal")
    plant.label("unit-0", 20, 49, "NORMAL")
    plant.wait_for_labels(40)
    assert in_v(plant, "unit-0") == rows(10, 49, "normal")
    assert plant.total("hccp_retracted_total") == 0

    plant.label("unit-0", 30, 39, "Leak")
    wait_until(lambda: plant.labelled(**{"class": "leak"}) == 10)
    plant.label("unit-0", 0, 14, None)
    plant.wait_for_labels(35)
    assert in_v(plant, "unit-0") == rows(15, 49, "normal") | rows(30, 39, "leak")

    # A sample that arrives out of order still gets the label of its time.
    plant.sample("unit-0", at(35) + 1)
    plant.flush()
    plant.wait_for_labels(36)
    plant.label("unit-0", 0, 99, None)
    plant.wait_for_labels(0)
    assert plant.learnt() == {}
    assert plant.total("hccp_errors_total") == plant.total("hccp_retracted_errors_total") > 0
    plant.play(5)
    plant.check()


def test_class_names_and_bad_labels(plant):
    plant.start()
    plant.play(30)
    plant.wait_for_alarms()
    plant.label("unit-1", 0, 9, "fouling")
    plant.label("unit-1", 9, 0, "leak")
    plant.send("labels", b"\xc1", b"unit-1")
    plant.label("unit-1", -500, -400, "leak")
    plant.label("unit-1", 10, 19, "Fouling", new_class=True)
    plant.label("unit-1", 20, 24, "FOULING")
    plant.wait_for_labels(15)

    rejections = plant.rejections(4)
    assert [each.kind for each in rejections] == ["unknown_class", "invalid", "malformed", "past_retention"]
    assert "jam, leak, normal" in rejections[0].reason
    assert [each.origin for each in rejections] == [(plant.bus.topic("labels"), 0, n) for n in range(4)]
    assert plant.total("hccp_rejected_total", topic="labels") == 4
    assert in_v(plant, "unit-1") == rows(10, 24, "Fouling")
    plant.play(1)
    plant.check()
    assert any("Fouling" in alarm["p_values"] for alarm in plant.alarms())


def test_late_labels_from_librdkafka_after_the_scoring_member_is_gone(plant):
    plant.add_partitions(4, "labels")
    first = plant.start()
    for _ in range(6):
        plant.play(100)
        plant.wait_for_alarms()
    first.stop()
    plant.start(count=2)

    producer = confluent_kafka.Producer(
        {"bootstrap.servers": plant.bus.bootstrap_servers, "compression.type": "lz4"}
    )
    for source in plant.sources:
        label = {"source": source, "start": at(100), "end": at(199), "label": "leak"}
        producer.produce(plant.bus.topic("labels"), msgspec.msgpack.encode(label), source)
    assert producer.flush(30) == 0
    plant.wait_for_labels(600)
    assert all(in_v(plant, source) == rows(100, 199, "leak") for source in plant.sources)
    missed = [a for a in plant.alarms() if at(100) <= a["time"] <= at(199) and "leak" not in a["set"]]
    assert plant.total("hccp_errors_total") == len(missed)


def test_one_huge_range_holds_up_neither_scoring_nor_other_labels(plant):
    plant.sources = ["unit-0"]
    first = plant.start()
    plant.play(30_000)
    plant.wait_for_alarms()
    first.stop()
    member = plant.start(rigged={"study_seconds": 0.2})

    plant.send("labels", {"source": "unit-0", "start": -(2**63), "end": at(29_999), "label": "normal"})
    plant.flush()
    wait_until(lambda: plant.labelled() > 0)
    member.cue(study_seconds=1)
    plant.play(1)
    plant.label("unit-0", 30_000, 30_000, "jam")
    wait_until(lambda: plant.labelled(**{"class": "jam"}) == 1)
    assert plant.labelled() < 30_001

    # The rest is finished by a member that never saw the label arrive.
    member.stop()
    plant.start()
    wait_until(lambda: len(plant.learnt()) == 30_001)
    assert in_v(plant, "unit-0") == rows(0, 29_999, "normal") | {30_000: "jam"}


def test_labels_for_samples_past_retention_are_rejected(plant):
    plant.start()
    plant.play(50)
    plant.label("unit-0", 0, 9, "normal")
    plant.wait_for_labels(10)
    size = plant.wait_for_same_calibration()
    snapshots = [plant.end("journal", partition) for partition in range(3)]
    plant.expire("journal")
    # The member notices, and replaces the snapshots that it has lost.
    wait_until(lambda: all(plant.end("journal", n) > end for n, end in enumerate(snapshots)))
    plant.play(50)
    plant.wait_for_alarms()

    plant.label("unit-0", 10, 49, "normal")
    (rejection,) = plant.rejections(1)
    assert (rejection.kind, "retention" in rejection.reason) == ("past_retention", True)
    assert plant.wait_for_same_calibration() == size
    plant.label("unit-0", 40, 59, "normal")
    plant.wait_for_labels(20)
    model = load_model(plant.model).id
    assert (model, "unit-0", at(59), "normal") in plant.learnt()
