"""Crashes, rebalances and broker trouble, on real Kafka. The long, random schedule is in the chaos test."""

import signal
from contextlib import closing

import pytest
from kafka import TopicPartition
from kafka.structs import OffsetAndMetadata
from support.commands import wait_until
from support.members import Load, Plant, at

from consumers.storage.topics import group_name
from consumers.transport.cluster import Cluster
from consumers.transport.group import Group, GroupSpec
from hccp_bus import clients
from hccp_bus.errors import Unreachable
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS, SENSORS, create_topics


def test_a_member_is_killed_with_its_transaction_open(plant):
    victim, survivor = plant.launch(rigged={}), plant.start()
    with Load(plant) as load:
        wait_until(lambda: plant.row > 110)  # incidents are open
        victim.signal_at("commit", signal.SIGKILL)
        load.flows()
    # It did not wait for the transaction to time out.
    assert survivor.events("aborted an abandoned transaction")
    load.check()


def test_a_member_paused_past_its_session_timeout_is_fenced(plant):
    zombie, other = plant.launch(rigged={}), plant.start()
    with Load(plant) as load:
        load.flows()
        zombie.signal_at("send", signal.SIGSTOP)
        wait_until(lambda: other.metric("hccp_partitions") == 3)
        load.flows()
        zombie.resume()
        wait_until(lambda: zombie.metric("hccp_reconnects_total") and zombie.metric("hccp_partitions"))
        load.flows()
    load.check()
    wait_until(lambda: plant.total("hccp_samples_total") == len(plant.sent))


def test_scaling_from_one_to_three_to_one_under_load(plant):
    rigged = {"snapshot_bytes": 50_000}
    first = plant.start(rigged=rigged)
    with Load(plant) as load:
        load.flows()
        second, third = plant.start(count=2, rigged=rigged)
        load.flows()
        assert all(member.metric("hccp_samples_total") for member in (first, second, third))
        first.stop()
        second.stop()
        load.flows()
    load.check()
    assert third.metric("hccp_reconnects_total") == 0


def test_partitions_are_added_while_running(plant):
    plant.sources = [f"unit-{number}" for number in range(12)]
    plant.start(count=2)
    with Load(plant, rows_a_second=20) as load:
        load.flows()
        plant.add_partitions(5)
        wait_until(lambda: plant.total("hccp_partitions") == 5)
        load.flows()
    load.check()
    assert plant.end("sensors", 3) + plant.end("sensors", 4) > 0
    wait_until(lambda: plant.total("hccp_sources") == 12)
    # A correction finds samples on both sides of the move.
    for source in plant.sources:
        plant.label(source, 0, plant.row, None)
    plant.wait_for_labels(0)
    assert plant.learnt() == {}
    assert plant.rejections() == []


def test_a_rebalance_for_added_partitions_is_finished_although_it_outlasts_a_poll(bus):
    create_topics(bus, partitions=1)
    with (
        closing(Cluster(bus)) as cluster,
        closing(
            Group(bus, cluster, GroupSpec(name=group_name(bus), reads=(SENSORS, LABELS), writes=()))
        ) as group,
    ):

        def owns(count):
            group.poll(0)
            return group.assignment and len(group.assignment.partitions) == count

        wait_until(lambda: owns(2))
        with closing(clients.admin(bus)) as admin:
            admin.create_partitions({bus.topic("sensors"): 2})
        wait_until(lambda: owns(3), 30)


def test_offsets_that_a_transaction_holds_back_are_explained(bus, monkeypatch):
    monkeypatch.setattr("consumers.transport.group._OFFSET_SECONDS", 2)
    create_topics(bus, partitions=1)
    sensors = TopicPartition(bus.topic("sensors"), 0)
    with (
        closing(Cluster(bus)) as cluster,
        closing(
            Group(bus, cluster, GroupSpec(name=group_name(bus), reads=(SENSORS, LABELS), writes=()))
        ) as group,
        closing(clients.producer(bus, transactional_id=bus.topic("stranger"))) as stranger,
    ):
        assignment = wait_until(lambda: group.poll(0) or group.assignment)
        stranger.init_transactions()
        stranger.begin_transaction()
        stranger.send_offsets_to_transaction({sensors: OffsetAndMetadata(7, "", -1)}, assignment.membership)
        with pytest.raises(Unreachable, match=r"sensors-0 .* a transaction hangs"):
            group.open_feeds(assignment)
        stranger.commit_transaction()
        group.open_feeds(assignment)
        assert group.feeds[sensors].committed.offset == 7


def test_a_source_that_two_clients_hash_differently_is_still_scored_once(plant):
    plant.start(count=2)
    for row in range(12):
        for number, source in enumerate(plant.sources):
            plant.sample(source, at(row), partition=(row // 2 + number) % 3)
    plant.wait_for_alarms()
    plant.send("sensors", {"source": "unit-0", "time": at(0), "values": [0.0] * 6}, partition=1)
    plant.flush()
    assert [each.kind for each in plant.rejections(1)] == ["duplicate"]
    plant.check()


def test_retention_overtakes_the_group(plant):
    first = plant.start()
    plant.play(10)
    plant.sample("silent since", at(0))
    plant.wait_for_alarms()
    first.stop()
    scored = set(plant.sent)
    plant.play(7)
    plant.sent = scored
    plant.expire("sensors")
    plant.expire("journal")
    plant.play(5)
    member = plant.start()
    assert len(plant.wait_for_alarms()) == 15 * 6 + 1
    wait_until(lambda: member.metric("hccp_skipped_total", topic="sensors") == 7 * 6)
    assert member.metric("hccp_skipped_total", topic="journal") > 0
    for source in ("silent since", "unit-0"):
        plant.label(source, 0, 9, "normal")
    assert [each.kind for each in plant.rejections(2)] == ["past_retention"] * 2
    assert {event["level"] for event in member.events("retention deleted")} == {"error"}


def test_a_restore_outlasts_the_poll_interval_and_meets_an_open_transaction(plant):
    plant.sources = ["unit-0"]
    first = plant.start()
    for _ in range(12):
        plant.play(10)
        plant.wait_for_alarms()
    with closing(clients.producer(plant.bus, transactional_id=plant.bus.topic("stranger"))) as stranger:
        stranger.init_transactions()
        stranger.begin_transaction()
        for partition in range(3):
            stranger.send(plant.bus.topic("journal"), b"uncommitted", b"0", partition=partition).get(30)
        plant.play(10)  # committed, but hidden behind the open transaction
        plant.wait_for_alarms()
        first.stop()
        member = plant.launch("--poll-interval", 2, rigged={"replay_seconds": 0.25})
        plant.play(10)
        wait_until(lambda: member.metric("hccp_lag") == 10)
        assert not member.ready
        stranger.abort_transaction()  # The journal now ends on a marker.
    plant.check()
    assert max(event["seconds"] for event in member.events("restored")) > 2
    assert (member.metric("hccp_rebalances_total"), member.metric("hccp_reconnects_total")) == (1, 0)


@pytest.mark.kafka
def test_the_broker_is_missing_at_start_then_restarts_then_pauses(small_model):
    with (
        LocalKafka() as kafka,
        closing(Plant(Settings(bootstrap_servers=kafka.bootstrap_servers), small_model)) as plant,
    ):
        (node,) = kafka.nodes
        plant.create_topics()
        node.stop()
        member = plant.launch()
        wait_until(lambda: member.events("can't reach Kafka"))
        assert (member.get("/healthz")[0], member.get("/readyz")[0]) == (200, 503)
        node.start()
        with Load(plant) as load:
            load.flows()
            node.kill()
            node.start()
            load.flows()
            node.pause()
            wait_until(lambda: not member.ready)
            assert member.get("/healthz")[0] == 200
            node.resume()
            load.flows()
        load.check()
