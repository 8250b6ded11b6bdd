"""Many sensors, in which small excesses add up."""

import functools

import numpy as np

from hccp_engine import Monitor, Table, train
from hccp_engine.features.baseline import is_solved
from hccp_engine.training import fit_linear

SENSORS = 160
_FIXED = np.random.default_rng(0)
MIXING, LEVELS = _FIXED.normal(0, 0.4, (5, SENSORS)), _FIXED.normal(50, 4, (3, SENSORS))


def plant(labels, seed):
    """Three unlike sources side by side. A leak lowers the first ten sensors."""
    random, labels = np.random.default_rng(seed), np.repeat(np.array(labels, object), 3)
    tick, source = np.divmod(np.arange(len(labels)), 3)
    values = (
        LEVELS[source]
        + random.normal(size=(len(tick), 5)) @ MIXING
        + random.normal(0, 0.5, (len(tick), SENSORS))
    )
    values[labels == "leak", :10] -= 4
    names = np.array(["a", "b", "c"], object)[source]
    return Table(tuple(map(str, range(SENSORS))), names, 10**12 + 1_000 * tick, values, labels)


@functools.cache
def model():
    return train(plant((["normal"] * 600 + ["leak"] * 200) * 2, 1), n_trees=24)


def opened(table):
    events = Monitor(model()).score(table.sources, table.times, table.values).incidents
    return [(e.time - 10**12) // 1_000 for e in events if (e.event, e.kind) == ("opened", "process")]


def test_a_start_opens_nothing():
    assert [opened(plant(["normal"] * 30, seed)) for seed in range(2, 6)] == [[]] * 4


def test_a_fault_is_found_with_too_many_readings_missing_to_solve_for():
    table = plant(["normal"] * 150 + ["leak"] * 50, 2)
    table.values[np.random.default_rng(0).random(table.values.shape) < 0.3] = np.nan
    assert not is_solved(int(3 * 0.25 * SENSORS), np.zeros(4 * SENSORS, np.float32))
    ticks = opened(table)
    assert len(ticks) == 3 and all(150 <= tick < 165 for tick in ticks)


def test_a_ridge_chosen_on_some_of_the_sensors_is_that_of_all(monkeypatch):
    values = plant(["normal"] * 403, 1).values.reshape(-1, 3, SENSORS) - LEVELS
    contexts = np.concatenate([values[lag : lag + 400] for lag in range(4)], axis=2).reshape(1_200, -1)
    folds = np.arange(1_200) // 400
    of_all = fit_linear._choose_ridge(contexts, folds)
    monkeypatch.setattr(fit_linear, "_RIDGE_SENSORS", SENSORS // 2)
    assert fit_linear._choose_ridge(contexts, folds) == of_all > min(fit_linear._RIDGES)
