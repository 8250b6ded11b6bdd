"""A seeded random schedule of failures on three brokers, under load.

HCCP_CHAOS_SEED picks another schedule, and HCCP_CHAOS_FAILURES its length. By default each kind comes once.
"""

import os
import random
import signal
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from kafka.admin import ConfigResource
from kafka.errors import KafkaError
from support.commands import error_line, hccp, wait_until
from support.members import Load, Plant

from consumers.storage.topics import CATALOG, group_name
from hccp_bus import clients
from hccp_bus.errors import Unreachable
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS, SENSORS

SEED = int(os.environ.get("HCCP_CHAOS_SEED", 1))
FAILURES = int(os.environ.get("HCCP_CHAOS_FAILURES", 0))
RIGGED = {"snapshot_bytes": 300_000}
POINTS = ("send", "offsets", "commit", "committed")

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(1_800 + 60 * FAILURES)]


class Trouble:
    """Each failure is put right before the next, and returns how long alarms took to flow again."""

    def __init__(self, kafka, plant, load, rng):
        self.kafka, self.plant, self.load, self.rng = kafka, plant, load, rng
        self.partitions, self.unverifiable = 4, 0

    def kill_member(self, point=None):
        victim = self.rng.choice(self.plant.running)
        if point:
            victim.signal_at(point, signal.SIGKILL)
        else:
            time.sleep(self.rng.random())  # at any moment
            victim.kill()
        seconds = self.load.flows()
        self.plant.start(rigged=RIGGED)
        return seconds

    def pause_member(self, point):
        victim = self.rng.choice(self.plant.running)
        victim.signal_at(point, signal.SIGSTOP)
        seconds = self.load.flows()
        victim.resume()
        return seconds

    def scale_to_one_and_three_and_back(self):
        self.rng.choice(self.plant.running).stop()
        self.load.flows()
        self.plant.start(count=2, rigged=RIGGED)
        self.load.flows()
        self.rng.choice(self.plant.running).stop()
        return self.load.flows()

    def lose_broker(self, number, how):
        node = self.kafka.nodes[number]
        getattr(node, how)()
        seconds = self.load.flows(180)
        node.resume() if how == "pause" else node.start()
        self._wait_for_replicas()
        return seconds

    def restart_all_brokers(self):
        for node in self.kafka.nodes:
            node.kill()
        self.kafka.start()
        seconds = self.load.flows(180)
        self._wait_for_replicas()
        return seconds

    def add_partitions(self):
        self.partitions += 1
        self.plant.add_partitions(self.partitions)
        wait_until(lambda: self.plant.total("hccp_partitions") == self.partitions)
        return self.load.flows()

    def replace_topic(self, name):
        """Nothing unread is deleted, and alarms are verified while their samples are still there."""
        with self.load.held():
            self.verify()
            wait_until(lambda: self.plant.total("hccp_lag") == 0)
            if name == "sensors":
                self.partitions, self.unverifiable = self.rng.randint(2, 5), len(self.plant.sent)
            spec = {"sensors": SENSORS, "labels": LABELS, "catalog": CATALOG}[name]
            self.plant.replace_topic(spec, self.partitions)
        seconds = self.load.flows(180)
        wait_until(lambda: self.plant.end("catalog"), 120)
        return seconds

    def delete_the_groups_offsets(self):
        for member in self.plant.running:
            member.stop()
        with closing(clients.admin(self.plant.bus)) as admin:
            name = group_name(self.plant.bus)
            wait_until(lambda: admin.delete_groups([name]) and not admin.list_group_offsets(name)[name])
        self.plant.start(count=2, rigged=RIGGED)
        return self.load.flows()

    def refuse_records(self):
        """For a while, the journal takes nothing."""
        self._limit_journal("100")
        wait_until(lambda: not any(member.ready for member in self.plant.running))
        self._limit_journal("1048588")
        return self.load.flows()

    def start_a_member_with_the_wrong_format(self):
        wrong = hccp(
            "serve", self.plant.model, "--metrics-port", 0, bus=replace(self.plant.bus, format="json")
        )
        assert "--format msgpack" in error_line(wrong)
        return self.load.flows()

    def verify(self):
        self.plant.check(len(self.plant.sent) - self.unverifiable)
        self.load.check_labels()

    def _limit_journal(self, size):
        with closing(clients.admin(self.plant.bus)) as admin:
            admin.alter_configs(
                [ConfigResource("TOPIC", self.plant.bus.topic("journal"), {"max.message.bytes": size})]
            )

    def _wait_for_replicas(self):
        def in_sync():
            with suppress(KafkaError, Unreachable), closing(clients.admin(self.plant.bus)) as admin:
                topics = admin.describe_topics()
                return all(len(each["isr_nodes"]) == 3 for topic in topics for each in topic["partitions"])
            return False

        wait_until(in_sync, 120, "three replicas of every partition")


def test_nothing_is_lost_or_doubled_through_a_schedule_of_failures(small_model, capsys):
    rng = random.Random(SEED)
    kinds = [
        ("kill_member",),
        *(("kill_member", point) for point in POINTS),
        *(("pause_member", point) for point in POINTS),
        *(
            ("lose_broker", number, how)
            for number, how in enumerate(rng.sample(["kill", "pause", "stop"], 3))
        ),
        ("restart_all_brokers",),
        ("scale_to_one_and_three_and_back",),
        ("add_partitions",),
        *(("replace_topic", name) for name in ("sensors", "labels", "catalog")),
        ("delete_the_groups_offsets",),
        ("refuse_records",),
        ("start_a_member_with_the_wrong_format",),
    ]
    rounds = [rng.sample(kinds, len(kinds)) for _ in range(FAILURES // len(kinds) + 1)]
    schedule = [failure for each in rounds for failure in each][: FAILURES or None]
    with LocalKafka(brokers=3) as kafka:
        bus = Settings(bootstrap_servers=kafka.bootstrap_servers)
        with closing(Plant(bus, small_model, sources=16)) as plant, capsys.disabled():
            plant.create_topics(partitions=4)
            plant.start(count=2, rigged=RIGGED)
            with Load(plant, rows_a_second=4) as load:
                trouble = Trouble(kafka, plant, load, rng)
                for name, *details in schedule:
                    plant.wait_for_group()
                    load.flows()
                    seconds = getattr(trouble, name)(*details)
                    print(
                        f"\n{name} {' '.join(map(str, details))}: alarms after {seconds:.1f} s",
                        end="",
                        flush=True,
                    )
            trouble.verify()
            assert hccp("verify", plant.model, bus=bus, timeout=900).returncode == 0
            assert plant.rejections() == []
            for node in kafka.nodes:
                node.pause()
            plant.running[0].stop()  # cleanly, although no broker answers
            for node in kafka.nodes:
                node.resume()
            events = len(plant.incidents())
            print(
                f"\nseed {SEED}, {len(schedule)} failures: {len(plant.sent)} alarms, {events} incident events"
            )
