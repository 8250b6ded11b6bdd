"""The public calls on small and large inputs, on synthetic plants. One thing changes a line."""

import pickle
import time
from itertools import product
from typing import Any

import numpy as np

from benchmarks.classifier import BATCH, time_calls
from benchmarks.timing import batches, duration, median_seconds, one_core, print_table, seconds
from benchmarks.workbench import Workbench
from hccp_bus.codecs import codec
from hccp_bus.codecs.alarms import encode_alarms
from hccp_bus.codecs.samples import SampleDecoder
from hccp_bus.columns import Fetched, Records
from hccp_bus.messages import Sample
from hccp_engine import Answers, HCCPClassifier, Monitor, Table, train

_USUAL: dict[str, Any] = {"sensors": 52, "classes": 22}
_LEAST_ROWS_A_CLASS = 35
_SHAPES: list[dict[str, Any]] = [{}, {"sensors": 8}, {"sensors": 500}, {"classes": 2}, {"classes": 100}]


def plant(rows: int, sources: int, sensors: int, classes: int, seed: int) -> Table:
    """Noisy sources side by side. Each stays in one class, and each fault shifts a few sensors."""
    shifts = np.zeros((classes, sensors))
    fixed = np.random.default_rng(0)
    for shift in shifts[1:]:
        shift[fixed.choice(sensors, 4, replace=False)] = fixed.normal(0, 3, 4)
    step, source = np.divmod(np.arange(rows), sources)
    label = source % classes
    return Table(
        tuple(f"sensor_{number}" for number in range(sensors)),
        np.array([f"unit_{seed}_{number}" for number in range(sources)], object)[source],
        60_000 * step,
        shifts[label] + np.random.default_rng(seed).normal(size=(rows, sensors)),
        np.array(["normal", *(f"fault_{number}" for number in range(1, classes))], object)[label],
    )


def run(bench: Workbench) -> None:
    with one_core():
        _classifier(bench.quick)
        _monitor(bench.quick)


def _name(change: dict[str, Any]) -> str:
    words = (
        f"{key} {value:,}" if isinstance(value, int) else f"{key} {value}" for key, value in change.items()
    )
    return ", ".join(words) or "usual"


def _classifier(quick: bool) -> None:
    trees, training, shrink = (5, 300, 100) if quick else (200, 2000, 1)
    sizes: list[dict[str, Any]] = [{"V": 100}, {"V": 1000}, {"V": 100_000}, {"V": 100_000, "classes": 2}]
    rows = []
    for change in _SHAPES + sizes:
        shape = _USUAL | {"V": 10_000} | change
        size = shape.pop("V") // shrink
        T, V, S = (
            (table.values, table.labels.astype(str))
            for seed, count in enumerate((training, size, 6 * BATCH))
            for table in [plant(count, shape["classes"], **shape, seed=seed)]
        )
        classifier = HCCPClassifier(trees, calibration_size=0, random_state=0)
        fitting, empty = seconds(classifier.fit, *T), len(pickle.dumps(classifier))
        pickle.loads(pickle.dumps(classifier)).learn(*T).learn(T[0][:1], T[1][:1])  # loads the kernels
        learning, held = seconds(classifier.learn, *V), len(pickle.dumps(classifier)) - empty
        calls = time_calls(classifier, *S, budget=0.3)
        rows.append(
            (_name(change), *map(duration, (fitting, learning, *calls.values())), f"{held / 1e6:.1f} MB")
        )
    print_table(
        "HCCPClassifier, wide",
        f"Usual is {_name(_USUAL)} and |V| = {10_000 // shrink:,}, with {trees} trees and |T| = "
        f"{training:,}. One core; medians, but for `fit` and learning V.",
        (
            "Case",
            "`fit`",
            "Learning V",
            "One sample",
            f"A sample of {BATCH}",
            "Predict then learn",
            "V holds",
        ),
        rows,
    )


def _monitor(quick: bool) -> None:
    history, batch = (1500, 100) if quick else (3500, 1000)
    others: list[dict[str, Any]] = [{"sources": 1}, {"sources": 20_000}, {"method": "paper"}]
    others += [] if quick else [{"sensors": 500, "missing": "49%"}, {"classes": 256}]
    models, rows, messages = {}, [], []
    for change in _SHAPES[: 2 if quick else None] + others:
        shape = _USUAL | {"sources": 100, "method": "live"} | change
        sources, method = shape.pop("sources"), shape.pop("method")
        missing = int(shape.pop("missing", "0%")[:-1]) / 100
        if (key := (method, *shape.values())) not in models:
            table = plant(
                max(history, _LEAST_ROWS_A_CLASS * shape["classes"]), shape["classes"], **shape, seed=0
            )
            start = time.perf_counter()
            models[key] = (
                train(table, method=method, n_trees=5 if quick else None),
                time.perf_counter() - start,
            )
        model, training = models[key]
        live = plant(15 * batch, sources, **shape, seed=1)
        blanks = np.random.default_rng(0).random(live.values.shape).argsort(axis=1)
        live.values[blanks < missing * shape["sensors"]] = np.nan
        answers, times = _time_monitor(Monitor(model), live, batch)
        rows.append((_name(change), *map(duration, (training, *times))))
        if not change.keys() - _USUAL.keys():
            messages.append((_name(change), *map(duration, _time_messages(answers, model.sensors))))
    print_table(
        "Monitor, wide",
        f"Usual is {_name(_USUAL)}, sources 100 and the live method, trained on {history:,} rows, or "
        f"{_LEAST_ROWS_A_CLASS} a class if that is more, with default settings. One core; medians, "
        "but for `train`.",
        (
            "Case",
            "`train`",
            "`score`, one sample",
            f"A sample of {batch:,}",
            f"`learn`, a sample of {batch:,}",
        ),
        rows,
    )
    print_table(
        "Messages, wide",
        f"Time a message, in batches of {batch:,}: reading samples, and writing alarms.",
        (
            "Case",
            "MessagePack list",
            "MessagePack map",
            "JSON list",
            "JSON map",
            "MessagePack alarm",
            "JSON alarm",
        ),
        messages,
    )


def _time_monitor(monitor: Monitor, table: Table, batch: int) -> tuple[Answers, tuple[float, ...]]:
    scored = []

    def score(rows: slice) -> None:
        scored.append(
            (
                monitor.score(list(table.sources[rows]), table.times[rows], table.values[rows]),
                table.labels[rows],
            )
        )

    *large, last = batches(len(table), batch)
    many = median_seconds(score, large, budget=1) / batch
    answers = scored[-1][0]
    learning = median_seconds(lambda pair: monitor.learn(*pair), scored, budget=1) / batch
    one = median_seconds(score, [slice(row, row + 1) for row in range(last.start, last.stop)], budget=0.3)
    return answers, (one, many, learning)


def _time_messages(answers: Answers, sensors: tuple[str, ...]) -> list[float]:
    formats: Any = ("msgpack", "json")
    times = []
    for format, as_map in product(formats, (False, True)):
        rows = answers.values.round(4).tolist()
        samples = [
            Sample(source, 1_767_225_600_000, dict(zip(sensors, row, strict=True)) if as_map else row)
            for source, row in zip(answers.sources, rows, strict=True)
        ]
        records = Records.of(
            Fetched("", 0, 0, 0, each.source.encode(), codec.encode(each, format)) for each in samples
        )
        times.append(median_seconds(SampleDecoder(sensors, format).decode, [records] * 6))
    for format in formats:
        times.append(median_seconds(lambda each: encode_alarms(answers, sensors, 0, each), [format] * 6))
    return [each / len(answers) for each in times]
