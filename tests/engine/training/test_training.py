from dataclasses import replace

import numpy as np
import pytest
from support.plants import FAULTS, campaign, missed, plant, plant_model

from hccp_engine import InputError, train
from hccp_engine.evaluation.backtest import backtest

HISTORY = campaign(1, seed=30)


def test_the_model_depends_on_the_seed_and_not_on_cores_or_row_order():
    shuffled = HISTORY.take(np.random.default_rng(0).permutation(len(HISTORY)))
    first = train(HISTORY, n_trees=8)
    assert train(shuffled, n_trees=8, n_jobs=2).id == first.id != train(HISTORY, n_trees=8, seed=1).id


def test_one_long_source_with_one_episode_of_each_fault():
    story = [part for fault in FAULTS for part in (("normal", 400), (fault, 200))] + [("normal", 200)]
    model = train(plant([story], seed=31, name="past"), n_trees=32)
    result = backtest(model, campaign(4, seed=32), label_delay="never")
    assert missed(result).mean() < 0.08 and result.sets.sum(axis=1).mean() < 2


def test_constant_and_empty_sensors_unlabelled_rows_and_gaps():
    def spoil(table):
        values = np.where(np.random.default_rng(0).random(table.values.shape) < 0.03, np.nan, table.values)
        values[:, 1], values[:, 2] = 7.5, np.nan
        return replace(table, values=values)

    history = spoil(campaign(3, seed=33, name="past"))
    history.labels[::7] = None
    result = backtest(train(history, n_trees=32), spoil(campaign(2, seed=34)), label_delay="never")
    per_class = result.summary()["per_class"]
    assert missed(result).mean() < 0.08 and min(per_class[c]["accuracy"] for c in ("leak", "rattle")) > 0.9


def test_a_class_with_too_few_examples_is_explained():
    model = train(plant([[("normal", 300), ("leak", 12), ("normal", 50), ("surge", 1)]], seed=35), n_trees=8)
    assert [line.split()[0] for line in model.cautions(0.05)] == ["'leak'", "'surge'"]
    assert "at least 19" in model.cautions(0.05)[0] and len(model.cautions(0.2)) == 1


def test_the_model_knows_what_it_was_trained_on():
    history = campaign(3, seed=1, name="past")
    assert plant_model().trained_on(history.sources, history.times).all()
    assert not plant_model().trained_on(history.sources, history.times + 10**10).any()
    assert not plant_model().trained_on(HISTORY.sources, HISTORY.times).any()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.full(len(HISTORY), None), "no labels"),
        (np.full(len(HISTORY), "ok", object), "--normal-label"),
        (np.where(np.arange(len(HISTORY)) < 5, HISTORY.labels, "leak"), "at least 30"),
        (np.arange(len(HISTORY)).astype(str).astype(object), "the limit is 256"),
    ],
)
def test_a_history_that_cannot_be_trained_on_is_explained(labels, message):
    with pytest.raises(InputError, match=message):
        train(replace(HISTORY, labels=labels))
