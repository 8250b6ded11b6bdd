"""Stops, drift and a budget of false incidents, through a member. On real Kafka."""

from contextlib import closing

import numpy as np
from support.commands import wait_until
from support.members import Plant, at, readings, train_model


def test_a_stop_is_off_and_counts_no_error_and_a_drift_is_stale(bus, tmp_path):
    model = train_model(tmp_path / "stops.hccp", running="s5 > -10")
    stops, drifts = (readings(np.random.default_rng(seed), ["normal"] * 1_200) for seed in (1, 2))
    stops[200:, 5], drifts[200:, 3] = stops[200:, 5] - 50, drifts[200:, 3] + 12
    with closing(Plant(bus, model, sources=0)) as plant:
        plant.create_topics()
        member = plant.start("--false-incidents", "1/day")
        for row in range(len(stops)):
            plant.sample("stops", at(row), values=stops[row].tolist())
            plant.sample("drifts", at(row), values=drifts[row].tolist())
        statuses = [alarm["status"] for alarm in plant.wait_for_alarms() if alarm["source"] == "stops"]
        assert "off" not in statuses[:200] and set(statuses[200:]) == {"off"}
        assert {event["source"] for event in plant.incidents()} == {"drifts"}
        wait_until(lambda: member.metric("hccp_stale_sources") == 1 and member.metric("hccp_staleness") >= 1)

        plant.label("stops", 100, 399, "normal")
        wait_until(lambda: sum(plant.learnt().values()))
        plant.wait_for_labels(100)
        plant.check()
