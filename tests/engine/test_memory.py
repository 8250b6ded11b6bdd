"""A long table is held once. Each test compares two lengths, so that what is fixed cancels out."""

import gzip
import os
import resource
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.plants import campaign, plant_model

from hccp_engine import InputError, Monitor, Table, read_table, train
from hccp_engine.evaluation.backtest import backtest
from hccp_engine.evaluation.schedule import schedule
from hccp_engine.io import memory, spool
from hccp_engine.training import archive, fit_features, readings

SENSORS = 48
ROW_BYTES = 8 * SENSORS


def fleet(rows):
    """Four unlike sources that take turns, with a fault for a tenth of the time."""
    tick, source = np.divmod(np.arange(rows), 4)
    faulty = tick % 200 >= 180
    values = np.random.default_rng(0).normal(size=(rows, SENSORS)) + 10 * source[:, None]
    values[faulty, :5] += 4
    labels = np.array(["normal", "leak"], object)[faulty.astype(int)]
    return Table(tuple(f"s{j}" for j in range(SENSORS)), source, 1_000 * tick, values, labels)


def growth(work, short, long):
    """The bytes that each further row adds to the peak."""
    work(fleet(1_000))  # Kernels load on first use.
    peaks = []
    for table in map(fleet, (short, long)):
        tracemalloc.start()
        try:
            work(table)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return (peaks[1] - peaks[0]) / (long - short)


def test_training_makes_no_copy_of_the_readings(monkeypatch):
    # Small samples and parts, since a peak of their own would hide a copy.
    for module, name, size in (
        (spool, "MOST_IN_MEMORY", 1),
        (archive, "MOST_READINGS", 1),
        (readings, "_AT_ONCE", 128),
        (fit_features, "_MOST_ROWS", 100),
        (fit_features, "_MOST_NORMAL_ROWS", 400),
        (sys.modules[train.__module__], "_SEEDS", 100),
    ):
        monkeypatch.setattr(module, name, size)
    assert growth(lambda table: train(table, n_trees=2), 10_000, 80_000) < 0.6 * ROW_BYTES


def test_a_backtest_keeps_little_for_labels_that_come_at_the_end():
    model = train(fleet(2_000), n_trees=8)
    # This counts the room for every row's signature, of which the system grants only what is filled.
    room = len(model.features.signature_columns)
    assert growth(lambda table: backtest(model, table, label_delay="end"), 20_000, 60_000) < room + ROW_BYTES


READ = """
import re, sys
from hccp_engine import read_table
from hccp_engine.io.reading import delimited
delimited.BLOCK_CHARACTERS = 2**20
read_table(sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the peak of one program")
def test_reading_does_not_hold_the_text_of_a_file(tmp_path):
    def peak(digits):
        path = tmp_path / f"{digits}.csv"
        frame = pl.DataFrame(fleet(40_000).values).with_columns(time=pl.int_range(pl.len()) + 2 * 10**9)
        frame.write_csv(path, float_precision=digits)
        return 1024 * int(subprocess.check_output([sys.executable, "-c", READ, path])), path.stat().st_size

    more_memory, more_text = np.subtract(peak(60), peak(15))
    assert more_memory < more_text / 2


def test_the_model_does_not_depend_on_the_parts_or_on_where_they_wait(monkeypatch):
    table = fleet(1_500)
    table.values[np.random.default_rng(1).random(table.values.shape) < 0.02] = np.nan
    table.values[700:800, 9] = -9999
    monkeypatch.setattr(readings, "_AT_ONCE", len(table))
    whole = train(table, n_trees=4)
    monkeypatch.setattr(readings, "_AT_ONCE", 7)
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 1)
    assert train(table, n_trees=4).id == whole.id


@pytest.mark.parametrize("delay", [0, 25, "end"])
def test_a_backtest_learns_as_a_monitor_that_is_given_whole_answers(delay):
    model, table = plant_model(), campaign(1, seed=5)
    labels = np.where(table.labels == "leak", "novel", table.labels)
    labels[::5] = None
    table = replace(table, labels=labels)
    result, monitor, answered = backtest(model, table, label_delay=delay), Monitor(model), {}
    for rows, labelled in schedule(table, delay):
        if len(rows):
            answers = monitor.score(table.sources[rows], table.times[rows], table.values[rows])
            np.testing.assert_array_equal(result.p_values[rows, : len(answers.classes)], answers.p_values)
            answered |= {row: answers.take([place]) for place, row in enumerate(rows)}
        if len(labelled):
            examples = [monitor.examples(answered[row], [labels[row]]) for row in labelled]
            monitor.apply(type(examples[0]).joined(examples))


def test_a_gzipped_file_may_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = gzip.compress(b"time,a\n2026-04-13T10:00:00Z,1.5\n")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    assert read_table(pipe).values.tolist() == [[1.5]]


def test_a_full_temporary_folder_is_explained(monkeypatch):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with spool.Spool() as file, pytest.raises(InputError, match="set TMPDIR"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limits[1]))
        try:
            file.write(bytes(2**20))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_training_and_backtests_that_memory_cannot_hold_are_refused(monkeypatch):
    model = plant_model()
    monkeypatch.setattr(memory, "_TRIFLE", 0)
    monkeypatch.setattr(memory, "free_memory", lambda: 100)
    with pytest.raises(InputError, match="training on 48 sensors needs at least"):
        train(fleet(1_000))
    with pytest.raises(InputError, match=r"a backtest of .* classes needs at least"):
        backtest(model, campaign(1, seed=5))
