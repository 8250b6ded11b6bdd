"""The alert rules, fed with the errors of whole backtests at the plant's own pace."""

from dataclasses import replace

import numpy as np
import yaml
from support.monitoring import DEPLOY, output_of, program

from hccp_engine import tep, train
from hccp_engine.evaluation.backtest import backtest

STEP_MINUTES = 6
DELAY = 20


def series(job, run):
    """The counters of one member that scored the backtest, with each label counted when it arrives."""
    arrival = (run.table.times - run.table.times.min() + DELAY * tep.INTERVAL_MS) // (STEP_MINUTES * 60_000)
    steps = arrival.max() + 1
    missed = ~run.sets[np.arange(len(run.truth)), run.truth]
    found = {
        f'hccp_epsilon{{job="{job}"}}': [run.epsilon] * steps,
        f'hccp_tolerated_burst{{job="{job}"}}': [run.model.tolerated_burst(run.epsilon)] * steps,
        f'hccp_member_info{{job="{job}", guarantee="per-class"}}': [1] * steps,
    }
    for index, name in enumerate(run.classes):
        own = run.truth == index
        counted = {"labelled": own, "errors": own & missed, "retracted": [], "retracted_errors": []}
        for metric, rows in counted.items():
            total = np.bincount(arrival[rows], minlength=steps).cumsum()
            found[f'hccp_{metric}_total{{job="{job}", class="{name}"}}'] = total
    return [{"series": name, "values": " ".join(map(str, values))} for name, values in found.items()]


def test_a_healthy_plant_stays_quiet_and_sets_that_go_wrong_fire(tmp_path):
    promtool = program("promtool")
    healthy = backtest(train(tep.training_runs(), n_trees=32), tep.evaluation_runs(), label_delay=DELAY)
    # From halfway on, each label names another class than the sets were made for.
    is_late = healthy.table.times > np.median(healthy.table.times)
    runs = {
        "healthy": healthy,
        "broken": replace(healthy, truth=(healthy.truth + is_late) % len(healthy.classes)),
    }
    fired = 'max by (job) (max_over_time(ALERTS{{alertname=~"{}", alertstate="firing"}}[{}]))'.format
    broken = [{"labels": '{job="broken"}', "value": 1}]
    test = {
        "interval": f"{STEP_MINUTES}m",
        "input_series": [each for job, run in runs.items() for each in series(job, run)],
        "promql_expr_test": [
            {"expr": fired("Hccp.*AboveEpsilon", "24h"), "eval_time": "24h", "exp_samples": []},
            {"expr": fired("HccpErrorAboveEpsilon", "3h"), "eval_time": "27h", "exp_samples": broken},
            {"expr": fired("Hccp.*AboveEpsilon", "48h"), "eval_time": "48h", "exp_samples": broken},
        ],
    }
    config = {
        "rule_files": [str(DEPLOY / "prometheus" / name) for name in ("recording.yml", "alerts.yml")],
        "evaluation_interval": f"{STEP_MINUTES}m",
        "group_eval_order": ["hccp-recording", "hccp-guarantee"],
        "tests": [test],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump(config))
    assert "SUCCESS" in output_of(promtool, "test", "rules", tmp_path / "test.yml")
