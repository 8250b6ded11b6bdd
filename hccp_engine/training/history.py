"""A table made ready for training."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.features.admission import Admitted, admit
from hccp_engine.features.clock import HELD, OFF, SKIP, STARTING, Steps
from hccp_engine.features.pipeline import blank_admission
from hccp_engine.features.running import Condition, parse_condition
from hccp_engine.limits import MAX_CLASSES, MAX_SENSORS
from hccp_engine.names import check_class_name, fold
from hccp_engine.parameters import Parameters
from hccp_engine.table import Table
from hccp_engine.training.fit_limits import fit_limits, lenient_limits
from hccp_engine.training.folds import assign_folds, episodes, stretches
from hccp_engine.training.readings import Readings, in_parts
from hccp_engine.training.time_scales import (
    aftermath,
    fault_lengths,
    settling,
    usual_interval,
    with_fault_lengths,
)

LEAST_NORMAL = 30


@dataclass(frozen=True)
class History:
    """Rows in order of source, then time.

    Attributes:
        table: as it was given, in its own order.
        order: each row's place in it.
        names, times: each row's source and time.
        classes: names, with normal running first.
        parameters: with the time scales of this history.
        sources: each row's source, numbered from 0.
        values, steps, lies: as admission leaves them.
        given: each row's index in `classes`, or -1 if it has no label.
        labels: the same, but -1 too where the row is no tick, or can't be learnt from.
        episodes: numbers the stretches of one source and one given label.
        clean: normal running that is not the aftermath of a fault.
        fault_length: see `Model`.
    """

    table: Table
    order: NDArray[np.intp]
    names: NDArray[np.object_]
    times: NDArray[np.int64]
    classes: tuple[str, ...]
    parameters: Parameters
    running: Condition
    limits: NDArray[Any]
    sources: NDArray[np.int64]
    values: Readings
    steps: Steps
    lies: NDArray[np.int8]
    given: NDArray[np.int64]
    labels: NDArray[np.int64]
    episodes: NDArray[np.int64]
    folds: NDArray[np.int64]
    clean: NDArray[np.bool_]
    fault_length: int

    @classmethod
    def of(
        cls, table: Table, normal_label: str, running: str, p: Parameters, *, in_time_order: bool
    ) -> History:
        """Samples that are not `in_time_order` have no interval, and their sensors can't freeze."""
        if not 0 < len(table.sensors) <= MAX_SENSORS:
            raise InputError(
                f"A model takes 1 to {MAX_SENSORS:,} sensors, and this has {len(table.sensors):,}."
            )
        if any(np.isinf(table.values[rows]).any() for rows in in_parts(len(table))):
            raise InputError("The history has an infinite reading. NaN marks a missing one.")
        classes, condition = _class_names(table, normal_label), parse_condition(running, table.sensors)
        runs = table.runs()
        order = np.concatenate(runs)
        raw, times = Readings.of(table.values, order), table.times[order]
        sources = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        index = {fold(name): i for i, name in enumerate(classes)}
        codes = {name: index[fold(name)] if name else -1 for name in set(table.labels.tolist())}
        given = np.array([codes[name] for name in table.labels[order].tolist()])
        p = replace(p, interval=usual_interval(times, sources) * in_time_order, settling=0)

        def admitted_under(
            p: Parameters, limits: NDArray[Any], in_use: NDArray[np.bool_]
        ) -> tuple[Readings, Steps, NDArray[np.int8]]:
            """Admission only ever blanks a reading, so a bit for each says all that it did to them."""
            state, parts = blank_admission(len(runs), len(limits)), []
            for rows, values in raw.parts():
                made = Admitted(
                    *admit(p.record, condition, limits, in_use, values, times[rows], sources[rows], *state)
                )
                parts.append((np.packbits(np.isnan(made.values), axis=1), made.steps, made.lies))
            blanks, steps, lies = map(np.concatenate, zip(*parts, strict=True))
            return replace(raw, blanks=blanks), steps, lies

        limits = lenient_limits(raw)
        values, steps, _ = admitted_under(p, limits, np.ones(len(limits), np.bool_))
        ticks = steps < HELD
        _check_normal(int((ticks & (given == 0)).sum()), running)
        has = np.array([values.present(rows, given[rows] == 0) for rows in stretches(sources)])
        in_use, fewest = has.sum(axis=0) > 0, min(filter(None, has.sum(axis=1).tolist()), default=1)
        p = replace(p, least_readings=(fewest + 1) // 2, settling=settling(values, steps, given == 0))
        if in_time_order:
            ticks &= admitted_under(p, limits, in_use)[1] != STARTING
            limits = fit_limits(values, sources, ticks, given == 0)
        values, steps, lies = admitted_under(p, limits, in_use)
        labels = np.where(np.isin(steps, (STARTING, HELD, SKIP, OFF)), -1, given)
        _check_normal(int((labels == 0).sum()), running)
        episode = episodes(sources, given)
        lengths = fault_lengths(episode, labels)
        p, length = with_fault_lengths(p, lengths), int(np.median(lengths)) if lengths else 0
        clean = (labels == 0) & ~aftermath(sources, labels, length)
        clean = clean if clean.sum() >= LEAST_NORMAL else labels == 0
        folds = assign_folds(sources, episode, labels)
        return cls(
            table,
            order,
            table.sources[order],
            times,
            classes,
            p,
            condition,
            limits,
            sources,
            values,
            steps,
            lies,
            given,
            labels,
            episode,
            folds,
            clean,
            length,
        )

    def episode_counts(self) -> tuple[int, ...]:
        """How many episodes each class has."""
        return tuple(
            len(np.unique(self.episodes[self.labels == label])) for label in range(len(self.classes))
        )

    def spans(self) -> dict[str, NDArray[np.int64]]:
        """For each source, the (first, last) times of its labelled episodes."""
        first = np.flatnonzero(np.diff(self.episodes, prepend=-1))
        last = np.append(first[1:], len(self.episodes)) - 1
        found: dict[str, list[tuple[int, int]]] = {}
        for start, end in zip(first, last, strict=True):
            if self.given[start] >= 0:
                found.setdefault(self.names[start], []).append((self.times[start], self.times[end]))
        return {source: np.array(spans, np.int64) for source, spans in found.items()}


def _check_normal(count: int, running: str) -> None:
    if count < LEAST_NORMAL:
        where = f", where {running}," if running else ""
        raise InputError(
            f"Training needs at least {LEAST_NORMAL} samples of normal running{where} that have half of "
            f"their readings or more, and the history has {count}. Some hundreds are better."
        )


def _class_names(table: Table, normal_label: str) -> tuple[str, ...]:
    spellings = {fold(name): name for name in sorted(filter(None, set(table.labels)), reverse=True)}
    if not spellings:
        raise InputError(
            "The history has no labels. Add a label column, give a list of intervals with --labels, "
            "or, if it is all normal running, say so with --assume-normal."
        )
    if len(spellings) > MAX_CLASSES:
        raise InputError(f"The history has {len(spellings):,} classes, and the limit is {MAX_CLASSES}.")
    if fold(normal_label) not in spellings:
        some = ", ".join(map(repr, sorted(spellings.values())[:10]))
        raise InputError(
            f"No sample is labelled {normal_label!r}. Name the class of normal running with --normal-label "
            f"(the labels include {some}), or count unlabelled samples as normal with --assume-normal."
        )
    for name in spellings.values():
        check_class_name(name)
    normal = spellings.pop(fold(normal_label))
    return (normal, *sorted(spellings.values()))
