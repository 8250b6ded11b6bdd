"""Turning what format 1 stored into format 2. Each function changes unpacked content in place.

A format 1 model has no interval, no baselines of its sources and no limits for its sensors, so it goes on
without them. Given the same samples and no labels, it gives the p-values that it always gave.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hccp_engine._native.hashing import name_code
from hccp_engine.evidence import COUNTS, IGNORED
from hccp_engine.features.health import NEVER
from hccp_engine.incidents.budget import LEVELS
from hccp_engine.io.decimals import pack_readings
from hccp_engine.io.packing import require
from hccp_engine.live.steering import most_debt
from hccp_engine.parameters import Parameters

Content = dict[str, Any]

# Spelt out in full, so that they stay as they are when the defaults change.
_PARAMETERS = {
    **{"interval": 0.0, "settling": 0, "fault_spans": [3, 10, 32, 100], "spans": [3, 10, 32, 100]},
    **{"mean_span": 8.0, "gap": 100.0, "lost": 1.5, "leap": 7.0, "residual_leap": 8.0, "leap_memory": 10},
    **{"soft_limit": 6.0, "upset_level": 16.0, "quiet_level": 12.0, "quiet_ticks": 24},
    **{
        "warm_up": 0,
        "first_look": 10,
        "foreign": 5.0,
        "stray": 5.0,
        "least_scale": 0.3,
        "mode_neighbours": 4,
    },
    **{"k": 10, "recent": 256, "thinning": 3, "first_few": 32, "learnt_discount": 0.5},
    **{
        "confirmed": 96,
        "all_confirmed": 16_384,
        "confirmed_k": 8,
        "confirmed_closeness": 0.4,
        "confirmed_weight": 20.0,
    },
    **{"floor": 1e-4, "no_class": 0.04, "normal_weight": 2.5, "sure": 0.45},
    **{"onset": 0.08, "plausible": 0.2, "certainty_discount": 0.6, "usual_deviations": 3},
    **{"free_novelty": 3.0, "novelty_cost": 12.0, "free_surprise": 2.6, "surprise_cost": 200.0},
    **{"window": 4_000, "caution": 0.6, "few": 20.0, "episode_worth": 1e9, "label_worth": 1.0},
    **{"trial": 400.0, "enough_episodes": 3, "debt": 100.0, "debt_an_epsilon": 2_000.0},
    **{"credit_an_epsilon": 400.0, "least_threshold": 0.02, "least_shared": 0.4, "most_threshold": 2.0},
    **{"doubt_limit": 4.0, "novelty_limit": 5.0, "alarm_limit": 4.5, "doubt_span": 8.0, "most_doubt": 4.0},
    **{"calm": 0.6, "off_delay": 24, "first_hold": 4, "longest_hold": 64},
    **{"steady": 60, "abrupt": 20, "stirred": 2.0, "loud": 3.8},
    **{"plainly_abnormal": 5.0, "least_closeness": 0.25, "closeness_a_novelty": 0.15},
    **{"enough_closeness": 0.43, "wild_novelty": 20.0, "unknown_at": 6_000},
    **{"usual_novelty": 3.0, "stale_block": 100},
}

_WATCH = ("is_open", "start", "opened", "end", "diagnosis", "is_rising", "calms", "lull")
_WATCH_DIAGNOSIS = ("rival", "rival_run", "hold", "misfit")

# By alert: calm, doubtful, alarming and unreadable.
_DOUBTS = np.array([0, 0.9, 2, 0], np.float32)
_UNREADABLE = 3


def model(fields: Content) -> None:
    baseline, projection, scaling = fields["features"]
    d, in_use = len(baseline[0]), np.count_nonzero(baseline[1])
    low, high, never = np.full(d, -np.inf), np.full(d, np.inf), np.full(d, NEVER)
    ranges = {"low": low, "high": high, "floor": low, "ceiling": high}
    fields["features"] = {
        "parameters": _PARAMETERS | {"least_readings": max((int(in_use) + 1) // 2, 1)},
        "running": {"sensor": np.zeros(0, np.int64)},
        "limits": ranges | {"frozen_after": never, "dead_after": never},
        "sources": [],
        "fleet": [np.zeros((0, d)), np.zeros((0, d)), np.zeros((0, d)), np.ones(d)],
        "baseline": baseline,
        "projection": projection,
        "scaling": scaling,
        "modes": [],
        "usual_variances": np.zeros((3, 0), np.float32),
    }
    fields |= {"running": "", "views": {}, "fault_length": 0, "history": b""}
    fields["held_out_normal"] = [np.zeros(len(LEVELS), np.int64), 0.0]


def calibration(p: Parameters, content: Content) -> None:
    """Recent normal samples go to their own sources, and the steering becomes a debt of like effect."""
    learnt, stored = [np.array(content["learnt"][0], object), *content["learnt"][1:]], content["V"]
    is_normal = learnt[2] == 0
    content["confirmed"] = [column[is_normal] for column in learnt]
    content["learnt"] = [column[~is_normal] for column in learnt]
    content["places"] = content["places"][~is_normal]
    content["budget"] = {"false": np.zeros(len(LEVELS), np.int64)}
    if "steering" not in stored:  # the paper's method
        content["labelled"] = np.bincount(stored["classes"], minlength=len(content["classes"])).tolist()
        return
    sizes, epsilon = [len(keys) for keys, _ in stored["windows"]], content["settings"][1]
    content["labelled"] = [size if size < p.window else 1 << 40 for size in sizes[1:]]
    steering = stored.pop("steering")
    steering[1:] += steering[0]
    factor = 1 + np.abs(steering) / (2 * epsilon)
    credit = p.credit_an_epsilon * epsilon * (factor**2 - 1)
    debt = np.where(steering < 0, most_debt(p, epsilon) * (1 - 1 / factor), -credit)
    labels = np.maximum(sizes, -debt / epsilon).round()
    stored["spot_checks"] = {"labels": np.zeros(1, np.int64)}
    stored["tallies"] = {"labels": labels, "errors": (debt + epsilon * labels).round()}


def source_states(smoothed_width: int) -> Callable[[Content], None]:
    def upgrade(content: Content) -> None:
        clocks, pasts, memories = (content.pop(name) for name in ("clocks", "pasts", "memories"))
        content["watches"] = dict(zip(_WATCH + _WATCH_DIAGNOSIS, content["watches"].T, strict=True))
        signals = np.zeros((len(memories), max(smoothed_width - memories.shape[1] + 1, 0)), np.float32)
        last, usual = clocks.T
        content["look_back"] = {
            "clocks": {"last": last, "usual": usual, "tick": last, "anchor": last},
            "pasts": pasts[:, :-2],
            "recencies": {"known": pasts[:, -2], "wary": pasts[:, -1]},
            "memories": np.hstack([signals, memories[:, :-1]]),
            "upsets": memories[:, -1],
        }

    return upgrade


def answers(fields: Content) -> None:
    old = fields["evidence"]
    usable, doubts = old["alerts"] != _UNREADABLE, _DOUBTS[old["alerts"]]
    signs = {"role": np.where(usable, COUNTS, IGNORED), "doubt": doubts, "alarm": doubts}
    fields["evidence"] = {name: old[name] for name in ("scores", "leaves", "signatures")} | {
        "candidates": np.ones(len(usable), np.bool_),
        "usable": usable,
        "picked": np.array([name_code(str(time)) % 3 == 0 for time in fields["times"].tolist()], np.bool_),
        "signs": signs | {"fault": old["faults"], "misfit": old["misfits"]},
        **_no_budget(len(usable)),
    }
    for name in ("normal", "p_values", "prediction", "confidence", "credibility"):  # The alarms have these.
        del fields[name]
    fields["sources"] = [fields["sources"], np.arange(len(usable))]
    fields["times"], fields["sets"] = np.diff(fields["times"], prepend=0), np.packbits(fields["sets"], axis=1)
    require(fields["values"].ndim == 2, "values")
    fields["values"] = pack_readings(np.asarray(fields["values"], np.float64))


def examples(fields: Content) -> None:
    rows = len(fields.pop("seen"))
    none = np.zeros(rows, np.bool_)
    fields |= {"pinned": none, "spot_checks": none, "doubted": fields["missed"], **_no_budget(rows)}


def _no_budget(rows: int) -> Content:
    return {"levels": np.full(rows, -1, np.int8), "leads": np.zeros(rows, np.int32)}
