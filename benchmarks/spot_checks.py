"""Does the promise hold when operators label incidents alone, and when they answer spot checks too?

    python -m benchmarks.spot_checks [HISTORY LIVE] [--every N] [--seeds N] [--days N]

With no files, the plant is a made-up fleet that develops leaks too faint to open an incident.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hccp_engine import Model, Monitor, Table, read_table, train
from hccp_engine.evaluation.spot_checks import STRETCH, Estimate, estimate

EPSILON = 0.05
_BATCH = 100


@dataclass(frozen=True)
class Outcome:
    """The error rate over all samples, over those that got a label, and by the spot checks."""

    error: float
    labelled_error: float
    set_size: float
    estimate: Estimate | None


def play(model: Model, table: Table, every: int | None, seed: int = 0) -> Outcome:
    """An operator labels each incident once it closes, and one stretch in about `every` samples."""
    table = table.take(np.argsort(table.times, kind="stable"))
    monitor, random = Monitor(model, epsilon=EPSILON), np.random.default_rng(seed)
    rows_of = {table.sources[rows[0]]: rows for rows in table.runs()}
    checks = []
    for row in np.flatnonzero(random.random(len(table)) < (1 / every if every else 0)):
        own = rows_of[table.sources[row]]
        checks.append(own[own.searchsorted(row) :][:STRETCH])
    due = defaultdict(list)
    for rows in checks:
        due[rows[-1] // _BATCH].append((rows, True))
    has_label = table.labels.astype(bool)
    missed, taught, sizes, batches = np.zeros(len(table), bool), np.zeros(len(table), bool), 0, []
    for number, start in enumerate(range(0, len(table), _BATCH)):
        part = slice(start, start + _BATCH)
        answers = monitor.score(table.sources[part], table.times[part], table.values[part])
        batches.append(answers)
        names, sizes = np.array(answers.classes, object), sizes + int(answers.sets.sum())
        missed[part] = ~(answers.sets & (names == table.labels[part, None])).any(axis=1)
        for event in answers.incidents:
            if event.event == "closed" and event.kind == "process":
                own = rows_of[event.source]
                inside = own[(table.times[own] >= event.start) & (table.times[own] <= event.end)]
                due[number].append((inside, False))
        for rows, is_check in due.pop(number, ()):
            rows = rows[has_label[rows] & ~taught[rows]]
            taught[rows] = True
            for batch in np.unique(rows // _BATCH):
                own = rows[rows // _BATCH == batch]
                monitor.learn(batches[batch].take(own % _BATCH), table.labels[own], spot_check=is_check)
    shares = [float(missed[rows].mean()) for rows in checks if has_label[rows].all()]
    return Outcome(
        float(missed[has_label].mean()),
        float(missed[taught].mean()) if taught.any() else np.nan,
        sizes / len(table),
        estimate(shares, [1] * len(shares)),
    )


def leaky_fleet(seed: int, rows: int, seep: float = 0) -> Table:
    """Six pumps, sampled each minute. A leak of 5 σ is rare, and one of `seep` σ is common."""
    random, pumps = np.random.default_rng(seed), 6
    step, pump = np.tile(np.arange(rows), pumps), np.repeat(np.arange(pumps), rows)
    phase = step + 137 * pump
    leak = np.where(phase % 1_000 >= 950, 5, seep * (phase % 125 < 30))
    values = random.normal(size=(len(step), 6))
    values[:, 0] += leak
    names = np.array([f"pump-{number}" for number in range(pumps)], object)
    labels = np.where(leak > 0, "leak", "normal").astype(object)
    return Table(tuple("abcdef"), names[pump], (seed * rows + step) * 60_000, values, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument("--every", type=int, default=1_440, help="samples for each spot check")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--days", type=int, default=90, help="of the made-up fleet")
    given = parser.parse_args()
    if given.files:
        model = train(read_table(given.files[0]))
        live = read_table(given.files[1], sensors=model.sensors, classes=model.classes)
    else:
        model, live = train(leaky_fleet(0, 3_000)), leaky_fleet(1, given.days * 1_440, seep=1)
    runs = [("incidents alone", None, 0)] + [("with spot checks", given.every, n) for n in range(given.seeds)]
    print(f"{'labels':18}true error  on labelled  set size  by spot checks")
    for name, every, seed in runs:
        found = play(model, live, every, seed)
        line = f"{name:18}{found.error:10.3f}{found.labelled_error:13.3f}{found.set_size:10.2f}"
        if told := found.estimate:
            line += f"  {told.rate:.3f} ({told.low:.3f} to {told.high:.3f}) from {told.checks}"
        print(line)


if __name__ == "__main__":
    main()
