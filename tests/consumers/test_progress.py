"""On a cluster with limits of its own, a member makes progress or says why not. On real Kafka."""

import os
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from kafka.admin import ConfigResource
from kafka.protocol.admin import AlterClientQuotasRequest
from support.commands import error_line, hccp, wait_until
from support.members import Plant, at, train_model

from consumers.storage.topics import JOURNAL
from hccp_bus import clients
from hccp_bus.topics import TopicSpec


def test_hand_made_topics_take_a_backlog_a_rollout_and_labels_of_sources_with_long_names(
    bus, small_model, tmp_path
):
    names = "sensors alarms labels incidents rejected journal calibration catalog episodes"
    with closing(clients.admin(bus)) as admin:
        plain = {"num_partitions": 1, "replication_factor": 1}
        admin.create_topics({bus.topic(name): plain for name in names.split()}, wait_for_metadata=True)
    with closing(Plant(bus, small_model)) as plant:
        # Random characters of four bytes each, which don't compress.
        plant.sources = ["".join(chr(0x20000 + byte * 99) for byte in os.urandom(200)) for _ in range(3_000)]
        plant.play(2, label_delay=1)
        first = plant.start()
        plant.wait_for_labels(3_000)
        first.stop()
        member = plant.start(model=train_model(tmp_path / "new.hccp", seed=1))
        plant.play(1)
        wait_until(lambda: len(plant.learnt()) == 6_000)
        plant.check()
        assert not first.events("afresh") and not member.events("afresh")
        assert member.events("message.timestamp.type=CreateTime") and member.events("retention.ms=-1")

    assert "now has: message.timestamp.type" in hccp("topics", "create", bus=bus).stdout
    assert {line.split()[0] for line in hccp("doctor", bus=bus).stdout.splitlines()} == {"ok"}


@contextmanager
def producer_quota(bus, bytes_a_second):
    def alter(remove):
        entry = AlterClientQuotasRequest.EntryData
        entity = [entry.EntityData(entity_type="client-id", entity_name="hccp")]
        change = [entry.OpData(key="producer_byte_rate", value=float(bytes_a_second), remove=remove)]
        request = AlterClientQuotasRequest(entries=[entry(entity=entity, ops=change)], validate_only=False)

        async def send():
            return await admin._manager.send(request)

        assert admin._manager.run(send).entries[0].error_code == 0

    with closing(clients.admin(bus)) as admin:
        alter(False)
        try:
            yield
        finally:
            alter(True)


@pytest.mark.parametrize(
    ("rows", "quota"), [(450, 32 << 10), pytest.param(20_000, 256 << 10, marks=pytest.mark.chaos)]
)
def test_a_backlog_is_worked_through_under_a_quota(plant, rows, quota):
    plant.play(rows)
    with producer_quota(plant.bus, quota):
        member = plant.launch()
        wait_until(lambda: member.metric("hccp_samples_total") >= 6 * rows, 240)
    sizes = [len(record.value) for record in plant.records(JOURNAL)]
    assert sum(sizes) > 5 * quota, "enough to be throttled"
    plant.check()


@pytest.mark.chaos
def test_slow_scoring_is_done_in_small_batches(plant):
    plant.play(500)
    member = plant.start("--poll-interval", 8, rigged={"sample_seconds": 0.01})
    wait_until(lambda: len(plant.alarms()) >= 500)
    assert member.metric("hccp_batch_limit") <= 200
    member.cue()
    plant.check()
    assert member.metric("hccp_reconnects_total") == 0


def test_records_that_wait_fail_readiness_with_the_cause_until_it_is_gone(plant):
    def limit_journal(size):
        with closing(clients.admin(plant.bus)) as admin:
            admin.alter_configs(
                [ConfigResource("TOPIC", plant.bus.topic("journal"), {"max.message.bytes": size})]
            )

    member = plant.start(rigged={"set": {"consumers.transport.watchdog.STALL_SECONDS": 2}})
    limit_journal("300")
    plant.play(10)
    (event, *_) = wait_until(lambda: member.events("with no progress"))
    assert (event["level"], "max.message.bytes" in event["message"]) == ("error", True)
    for _ in range(20):
        assert not member.ready and member.metric("hccp_stalled_seconds") > 2
    wait_until(lambda: member.metric("hccp_lag") == 60 and member.metric("hccp_reconnects_total") > 1)
    limit_journal("1048588")
    plant.check()
    wait_until(lambda: member.ready and not member.metric("hccp_stalled_seconds"))


def test_a_member_with_the_wrong_format_is_refused(plant):
    as_json = replace(plant.bus, format="json")
    member = plant.start()
    assert "--format msgpack" in error_line(hccp("serve", plant.model, "--metrics-port", 0, bus=as_json))
    plant.play(5)
    plant.check()
    member.stop()
    assert "need --format msgpack" in error_line(hccp("serve", plant.model, "--metrics-port", 0, bus=as_json))
    assert plant.rejections() == []


def test_a_record_stamped_long_ago_gets_the_brokers_time(plant):
    plant.sample("unit-0", at(0), timestamp_ms=1)
    plant.send("labels", {"source": "unit-0", "start": 0, "end": 1, "label": None}, timestamp_ms=1)
    plant.flush()
    assert all(plant.records(TopicSpec(name))[0].timestamp > at(0) for name in ("sensors", "labels"))
