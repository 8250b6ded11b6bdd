"""Verifying, exporting, rolling out a new model and trimming the log, on real Kafka."""

import json
from contextlib import closing

import numpy as np
from kafka.admin import ConfigResource, ConfigResourceType
from support.commands import error_line, hccp, wait_until
from support.members import SENSORS, Load, at, train_model, truth

from consumers.tools.compare import Selection
from consumers.tools.verify import verify
from hccp_bus import clients
from hccp_bus.topics import ALARMS
from hccp_engine import load_model, read_table, save_model, train


def test_verify_finds_forged_alarms(plant):
    plant.start()
    plant.play(30, label_delay=5)
    plant.check()
    genuine = plant.alarms()
    plant.send("alarms", genuine[0])
    plant.send("alarms", genuine[1] | {"time": at(1_000)})
    plant.flush()
    result = hccp("verify", plant.model, "--json", bus=plant.bus)
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    assert (report["checked"], report["differences"]) == (180, 2)
    assert "second alarm" in report["examples"][0]["what"]
    assert "no member issued" in report["examples"][1]["what"]

    # The topic is rewritten, with one alarm altered and one left out.
    others = plant.records(ALARMS)[2 : len(genuine)]
    plant.expire("alarms")
    plant.send("alarms", genuine[0] | {"set": ["jam", "leak"]}, timestamp_ms=1)
    for record in others:
        plant.send("alarms", record.value, record.key, timestamp_ms=1)
    plant.flush()
    model = [load_model(plant.model)]
    found = {(each.source, each.time): each.what for each in verify(plant.bus, model, Selection()).examples}
    assert len(found) == 2
    assert "differs in set," in found[genuine[0]["source"], genuine[0]["time"]]
    assert "missing" in found[genuine[1]["source"], genuine[1]["time"]]
    later = hccp("verify", plant.model, "--from", at(10), "--source", "unit-3", bus=plant.bus)
    assert (later.returncode, later.stdout) == (0, "Recomputed 20 alarms: no difference.\n")


def test_a_model_retrained_on_an_export_rolls_out_and_keeps_the_labels(plant, tmp_path):
    old = plant.start(count=2)
    plant.play(400, label_delay=0)
    plant.label("unit-0", 0, 9, None)
    plant.wait_for_labels(2_390)
    for name in ("labelled.csv.gz", "labelled.parquet"):
        assert hccp("export", "-o", tmp_path / name, "--to", at(299), bus=plant.bus).returncode == 0
    table, same = (read_table(tmp_path / name) for name in ("labelled.csv.gz", "labelled.parquet"))
    assert (table.sensors, len(table)) == (SENSORS, 1_790)
    assert table.labels.tolist() == [truth((time - at(0)) // (at(1) - at(0))) for time in table.times]
    assert np.array_equal(table.values, same.values) and np.array_equal(table.times, same.times)
    retrained = train(table, n_trees=20)
    save_model(retrained, path := tmp_path / "retrained.hccp")

    with Load(plant, rows_a_second=20, label_delay=0) as load:
        new = plant.start(model=path)
        assert all(member.metric("hccp_mismatch") == 1 for member in (*old, new))
        assert new.events("different model")
        load.flows()
        for member in old:
            member.stop()
        load.flows()
    assert new.metric("hccp_mismatch") == 0
    plant.check()

    def carried():
        return {key[1:]: count for key, count in plant.learnt().items() if key[0] == retrained.id}

    untrained = {
        (source, at(row), truth(row)): 1 for source in plant.sources for row in range(300, plant.row)
    }
    wait_until(lambda: len(carried()) >= len(untrained))
    assert carried() == untrained
    # Labels that the old model counted are not counted again.
    assert new.metric("hccp_labelled_total") <= (plant.row - 400) * 6
    assert any("jam" in alarm["p_values"] for alarm in plant.alarms() if alarm["model"] == retrained.id)


def test_a_model_with_other_sensors_is_refused(plant, tmp_path):
    member = plant.start()
    wait_until(lambda: plant.end("catalog"))
    wrong = train_model(tmp_path / "wrong.hccp", sensors=SENSORS[::-1])
    assert "different sensors" in error_line(hccp("serve", wrong, "--metrics-port", 0, bus=plant.bus))
    assert member.metric("hccp_rebalances_total") == 1
    assert "no member has run" in error_line(hccp("verify", wrong, bus=plant.bus))
    assert "no labelled sample" in error_line(hccp("export", "-o", tmp_path / "none.csv", bus=plant.bus))
    assert not (tmp_path / "none.csv").exists()


def test_the_calibration_log_is_trimmed_and_v_survives(plant):
    with closing(clients.admin(plant.bus)) as admin:
        journal = ConfigResource(
            ConfigResourceType.TOPIC, plant.bus.topic("journal"), {"retention.ms": "2000"}
        )
        admin.alter_configs([journal])
    first = plant.start()
    plant.play(200, label_delay=0)
    plant.wait_for_labels(1_200)
    size, end = plant.wait_for_same_calibration(), plant.end("calibration")
    wait_until(lambda: plant.start_of("calibration") >= end and plant.start_of("catalog") > 0)
    first.stop()
    plant.start()
    assert plant.wait_for_same_calibration() == size
