"""Operators delete topics and make them anew, with members running or not. On real Kafka."""

from contextlib import closing

from kafka import TopicPartition
from support.commands import wait_until
from support.members import at

from consumers.storage.topics import CALIBRATION, CATALOG, JOURNAL, group_name
from hccp_bus import clients
from hccp_bus.topics import ALARMS, LABELS, SENSORS


def test_sensors_and_labels_made_anew_are_read_from_their_start_and_sources_keep_their_state(plant):
    first = plant.start()
    plant.play(150)
    plant.label("unit-0", 0, 9, "normal")
    plant.wait_for_labels(10)
    plant.check()
    first.stop()
    plant.replace_topic(SENSORS, partitions=1)
    plant.replace_topic(LABELS)
    plant.play(100)
    for source in plant.sources:
        plant.label(source, 100, 199, "leak")

    member = plant.start()
    plant.wait_for_labels(600)
    plant.check(recomputed=600)
    assert {event["event"] for event in plant.incidents()[:6]} == {"opened"}
    assert not any(
        event["event"] == "opened" and at(150) <= event["time"] < at(200) for event in plant.incidents()
    )
    assert all(member.metric("hccp_replaced_total", topic=topic) for topic in ("sensors", "labels"))
    assert {event["level"] for event in member.events("made anew")} == {"error"}

    # Now while it is frozen, so that it wakes to more records than its offset.
    member.pause()
    plant.replace_topic(SENSORS, partitions=2)
    plant.replace_topic(ALARMS)
    plant.play(300)
    member.resume()
    assert len(plant.wait_for_alarms()) == 550 * 6
    assert plant.rejections() == []


def test_the_journal_is_made_anew_and_a_partition_is_added(plant):
    first = plant.start()
    plant.play(20)
    plant.check()
    first.stop()
    plant.replace_topic(JOURNAL, partitions=2)
    plant.add_partitions(5)
    plant.play(20)
    member = plant.start()
    plant.check(recomputed=120, state_lost=True)
    assert member.metric("hccp_replaced_total", topic="journal")
    plant.label("unit-0", 0, 39, "normal")
    plant.wait_for_labels(20)


def test_v_outlives_the_catalog_and_labels_are_learnt_again_after_the_log(plant):
    member = plant.start()
    plant.play(60)
    plant.label("unit-0", 0, 9, "fouling")
    plant.label("unit-1", 0, 29, "fouling", new_class=True)
    plant.wait_for_labels(30)
    size = plant.wait_for_same_calibration()
    plant.expire("labels", partitions=1)
    plant.replace_topic(CATALOG)
    wait_until(lambda: plant.end("catalog") and member.ready)
    assert plant.wait_for_same_calibration() == size
    plant.check()
    # A member that has yet to notice the new catalog lists its next snapshot there, and no earlier one.
    with closing(clients.admin(plant.bus)) as admin:
        admin.delete_records({TopicPartition(plant.bus.topic("catalog"), 0): 1})
    plant.check()

    plant.label("unit-2", 0, 19, "jam")
    plant.wait_for_labels(50)
    plant.replace_topic(CALIBRATION)
    wait_until(lambda: member.metric("hccp_replaced_total", topic="calibration"))
    plant.wait_for_labels(70)
    plant.play(10)
    plant.check(recomputed=60)


def test_no_label_is_judged_twice_when_the_groups_offsets_are_gone(plant):
    first = plant.start()
    plant.play(120, label_delay=0)
    plant.label("unit-0", 0, 9, "fouling")
    plant.label("unit-1", 0, 9, "fouling", new_class=True)
    wait_until(lambda: plant.labelled(**{"class": "fouling"}) == 10)
    plant.wait_for_labels(720)
    first.stop()
    with closing(clients.admin(plant.bus)) as admin:
        admin.delete_groups([group_name(plant.bus)])
        assert not admin.list_group_offsets(group_name(plant.bus))[group_name(plant.bus)]
    plant.add_partitions(4, "journal")
    plant.play(10, label_delay=0)
    member = plant.start()
    plant.wait_for_labels(60)
    plant.check()
    assert member.metric("hccp_labels_total") == 60
    assert [each.kind for each in plant.rejections()] == ["unknown_class"]
    assert list(plant.learnt().values()) == [1] * 780
