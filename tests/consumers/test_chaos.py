"""A seeded random schedule of failures on three brokers, under load. HCCP_CHAOS_SEED picks another."""

import os
import random
import signal
import time
from contextlib import closing, suppress

import pytest
from kafka.errors import KafkaError
from support.commands import wait_until
from support.members import Load, Plant

from hccp_bus import clients
from hccp_bus.errors import Unreachable
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.settings import Settings

SEED = int(os.environ.get("HCCP_CHAOS_SEED", 1))
RIGGED = {"snapshot_bytes": 300_000}
POINTS = ("send", "offsets", "commit", "committed")

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(1_200)]


class Trouble:
    """Each failure is put right before the next, and returns how long alarms took to flow again."""

    def __init__(self, kafka, plant, load, rng):
        self.kafka, self.plant, self.load, self.rng = kafka, plant, load, rng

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
        self.plant.add_partitions(7)
        wait_until(lambda: self.plant.total("hccp_partitions") == 7)
        return self.load.flows()

    def _wait_for_replicas(self):
        def in_sync():
            with suppress(KafkaError, Unreachable), closing(clients.admin(self.plant.bus)) as admin:
                topics = admin.describe_topics()
                return all(len(each["isr_nodes"]) == 3 for topic in topics for each in topic["partitions"])
            return False

        wait_until(in_sync, 120, "three replicas of every partition")


def test_nothing_is_lost_or_doubled_through_a_schedule_of_failures(small_model, capsys):
    rng = random.Random(SEED)
    schedule = [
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
    ]
    rng.shuffle(schedule)
    with LocalKafka(brokers=3) as kafka:
        bus = Settings(bootstrap_servers=kafka.bootstrap_servers)
        with closing(Plant(bus, small_model, sources=16)) as plant, capsys.disabled():
            plant.create_topics(partitions=4)
            plant.start(count=2, rigged=RIGGED)
            with Load(plant, rows_a_second=6) as load:
                trouble = Trouble(kafka, plant, load, rng)
                for name, *details in schedule:
                    plant.wait_for_group()
                    load.flows()
                    seconds = getattr(trouble, name)(*details)
                    print(f"\n{name} {' '.join(map(str, details))}: alarms after {seconds:.1f} s", end="")
            load.check()
            assert plant.rejections() == []
            for node in kafka.nodes:
                node.pause()
            plant.running[0].stop()  # cleanly, although no broker answers
            for node in kafka.nodes:
                node.resume()
            print(f"\nseed {SEED}: {len(plant.sent)} alarms, {len(plant.incidents())} incident events agree")
