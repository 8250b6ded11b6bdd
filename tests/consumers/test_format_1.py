"""A member carries on from topics that release 9335b37 wrote.

format_1/topics.msgpack.gz holds their records and the group's offsets. unit-0 sent rows 0 to 399, and has
labels on rows 10 to 299. unit-1 sent rows 0 to 139, moved from partition 0 to 1 after row 59, and has an
incident open. Its labels take ten rows each: `leak|seal`, `N/A`, `leak.`, one rejected, `fouling`, `normal`,
and `leak` for rows 150 to 159, which have yet to come.
"""

import gzip
import json
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import get_args

import msgspec
from kafka import TopicPartition
from kafka.errors import CoordinatorNotAvailableError, NoError
from kafka.structs import OffsetAndMetadata
from support.commands import hccp, wait_until
from support.members import Plant, at, truth

from consumers.storage.records import JournalRecord, LogRecord, Saved, decode
from consumers.storage.topics import STATE_TOPICS, group_name
from hccp_bus import clients
from hccp_bus.topics import PUBLIC_TOPICS, create_topics
from hccp_engine import read_table, train

FOLDER = Path(__file__).with_name("format_1")
STORED = msgspec.msgpack.decode(gzip.decompress((FOLDER / "topics.msgpack.gz").read_bytes()))
KINDS = "Block Parcel Left Labelled Learnt Checked Joined Horizon Claimed HandedOver Adopted Chunk Saved"


def write_stored(bus):
    """Each gap in a partition's offsets was a transaction's marker, and becomes one again."""
    with closing(clients.producer(bus, transactional_id=bus.topic("copy"), retry_backoff_ms=2)) as producer:
        producer.init_transactions()
        for topic, records in STORED["topics"].items():
            for _, run in groupby(
                enumerate(sorted(records)), lambda each: (each[1][0], each[1][1] - each[0])
            ):
                producer.begin_transaction()
                for _, (partition, offset, key, value, headers) in run:
                    sent = producer.send(bus.topic(topic), value, key, list(map(tuple, headers)), partition)
                    last = offset
                assert sent.get(30).offset == last or topic in ("alarms", "incidents", "rejected")
                producer.commit_transaction()
    offsets = {
        TopicPartition(bus.topic(topic), partition): OffsetAndMetadata(offset, note, -1)
        for topic, partition, offset, note in STORED["offsets"]
    }
    with closing(clients.admin(bus)) as admin:

        def committed():
            with suppress(CoordinatorNotAvailableError):  # A new broker has yet to make its offsets topic.
                return set(admin.alter_group_offsets(group_name(bus), offsets).values()) == {NoError}

        wait_until(committed, what="a group coordinator")


def test_the_fixture_has_every_kind_of_record_and_each_opens():
    kinds = {"journal": JournalRecord, "calibration": LogRecord, "catalog": Saved}
    found = {
        type(decode(record[3], kind)) for name, kind in kinds.items() for record in STORED["topics"][name]
    }
    assert {kind.__struct_config__.tag for kind in found} == set(KINDS.split())
    assert found >= set(get_args(JournalRecord))


def test_a_member_carries_on_with_v_labels_incidents_and_odd_class_names(bus, tmp_path):
    with closing(Plant(bus, FOLDER / "model", sources=0)) as plant:
        create_topics(bus, (*PUBLIC_TOPICS, *STATE_TOPICS), partitions=2)
        write_stored(bus)
        plant.sent = {(alarm["source"], alarm["time"]) for alarm in plant.alarms()}
        opened, before = plant.incidents()[-1], plant.learnt()
        member = plant.start()
        assert plant.wait_for_same_calibration() >= sum(before.values()) == 340
        wait_until(lambda: member.metric("hccp_open_incidents") >= 1 and member.metric("hccp_sources") == 2)
        assert member.events("run `hccp topics create`") and not member.metric("hccp_keeps_episodes")

        for row in range(140, 300):
            plant.sample("unit-1", at(row), truth(row), partition=1)
        plant.send("sensors", {"source": "unit-0", "time": at(399), "values": [0.0] * 6}, partition=0)
        latest = plant.wait_for_alarms()[-1]
        assert {"leak|seal", "N/A", "fouling"} <= latest["p_values"].keys()
        assert any(e["incident"] == opened["incident"] and e["event"] == "closed" for e in plant.incidents())
        plant.wait_for_labels(10)

        plant.label("unit-1", 60, 69, "leak|seal")
        plant.label("unit-1", 70, 79, "jam|stuck", new_class=True)
        plant.label("unit-0", 100, 109, None)
        wait_until(lambda: member.metric("hccp_retracted_total") == 10)
        plant.wait_for_labels(10)
        assert [each.kind for each in plant.rejections(3)[1:]] == ["duplicate", "invalid"]
        assert set(plant.learnt().values()) == {1}

        report = json.loads(hccp("verify", plant.model, "--json", bus=bus).stdout)
        old = 540
        assert (report["differences"], report["other_releases"], report["checked"]) == (0, old, 700 - old)

        assert hccp("topics", "create", bus=bus).returncode == 0
        wait_until(lambda: plant.end("episodes"))
        assert hccp("export", "-o", tmp_path / "all.csv", bus=bus).returncode == 0
    table = read_table(tmp_path / "all.csv")
    assert len(table) == 350
    assert {"leak/seal", "class N/A", "fouling"} <= set(train(table, n_trees=10).classes)
