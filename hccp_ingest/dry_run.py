"""What `hccp ingest` would make of the latest records, worked out without writing anything."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from consumers.clock import SYSTEM_CLOCK
from consumers.transport.cluster import Cluster
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_engine.errors import InputError
from hccp_engine.io.assembly import Readings, usual_interval
from hccp_engine.times import duration_text, iso_time
from hccp_ingest.formats.registry import Registry
from hccp_ingest.mapping import Plan, Route
from hccp_ingest.records import NAMED, ROW, VERSION, Parcel
from hccp_ingest.share import CONFLICT, Share
from hccp_ingest.sorter import Batch, Sorter
from hccp_ingest.topics import SHARES
from hccp_ingest.windows import Made

_RECORDS, _BYTES = 50_000, 200 << 20
_SHOWN = 15
_FOR_EVER = 2**55

Parcels = list[tuple[int, Parcel]]


def latest_records(bus: Settings, topics: Sequence[str]) -> list[list[Any]]:
    """The latest records of each partition, over a span of time that all the partitions cover."""
    with closing(Cluster(bus)) as cluster, closing(Cursor(bus)) as cursor:
        partitions = [partition for topic in topics for partition in cluster.partitions(topic)]
        starts, ends = cluster.starts(partitions), cluster.ends(partitions)
        busy = [partition for partition in partitions if ends[partition] > starts[partition]]
        tails, since = [], 0
        for partition in busy:
            tail, size = [], 0
            for record in cursor.committed(partition, _RECORDS // len(busy) + 1):
                tail.append(record)
                if (size := size + len(record.value or b"")) > _BYTES / len(busy):
                    break
            tails.append(tail)
            if tail and ends[partition] - starts[partition] > _RECORDS // len(busy) + 1:
                since = max(since, tail[0].timestamp)
    if not any(tails):
        raise InputError(f"there are no records in {', '.join(topics)} yet; start the gateway, and try again")
    return [[record for record in tail if record.timestamp >= since] for tail in tails]


def sort_all(sorter: Sorter, partitions: Iterable[Sequence[Any]], now: int) -> tuple[Batch, Parcels]:
    batch = Batch()
    for records in partitions:
        batch.records += sorter.read(records, 0, now, batch, _FOR_EVER)[0]
        if batch.obstacle:
            raise InputError(batch.obstacle)
    return batch, list(sorter.parcels(batch))


def assemble_all(plan: Plan, parcels: Parcels) -> tuple[list[Made], Counter[str]]:
    """The samples if nothing more ever came, and the readings by what became of them."""
    shares = [Share(plan, number) for number in range(SHARES)]
    for number, parcel in parcels:
        shares[number].take(parcel)
    end = Parcel(VERSION, clocks=[("all", 0, _FOR_EVER)], topics={"all": 1})
    return [made for share in shares for made in share.take(end)], sum((s.counts for s in shares), Counter())


def describe(plan: Plan, registry: Registry | None, partitions: list[list[Any]]) -> Iterator[str]:
    sorter = Sorter(plan, registry)
    batch, parcels = sort_all(sorter, partitions, int(SYSTEM_CLOCK.now() * 1000))
    stamps = [record.timestamp for records in partitions for record in records]
    formats = ", ".join(f"{name} ({count:,})" for name, count in batch.formats.most_common() if name)
    yield (
        f"Read {batch.records:,} records, written over {duration_text(max(stamps) - min(stamps))}: "
        f"{formats or 'no known format'}."
    )
    paces = _paces(parcels)
    if not all(route.every for route in plan.routes):
        usual = min(paces.values(), default=1_000)
        yield f"The model does not know its interval, so give --every. This takes {duration_text(usual)}."
        plan = replace(
            plan, routes=tuple(replace(route, every=route.every or usual) for route in plan.routes)
        )
    made, counts = assemble_all(plan, parcels)
    unmatched = batch.unmatched + counts["unmatched"]
    yield (
        f"Readings: {counts['matched']:,} matched, {unmatched:,} unmatched, {counts['late']:,} late (see "
        "--wait)."
    )
    if counts["conflict"]:
        yield f"Beware: {counts['conflict']:,} {CONFLICT}"
    if counts["no_birth"]:
        yield f"{counts['no_birth']:,} have only a Sparkplug alias, whose birth is not among these records."
    for route in plan.routes:
        yield from _about_route(route, [each for each in made if each.route is route], sorter, paces)
    yield from _about_unmatched(plan, sorter)
    if batch.rejected:
        record, why = batch.rejected[0]
        yield ""
        yield (
            f"Would reject all or part of {len(batch.rejected):,} records. The first, at offset "
            f"{record.offset} of {record.topic}-{record.partition}: {why}"
        )
    if len(sorter.merged) > 1:
        yield (
            "Beware: --source makes one source of records that name several, such as "
            f"{' and '.join(sorted(map(repr, sorter.merged)))}."
        )


def _paces(parcels: Parcels) -> dict[str, int]:
    """The usual time between the readings of each sensor that has several under its own name."""
    codes: dict[str, int] = {}
    columns = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
    for _, parcel in parcels:
        rows, own = (
            np.frombuffer(parcel.rows, ROW),
            [codes.setdefault(tag, len(codes)) for tag in parcel.tags],
        )
        columns.append((np.array(own, np.int64)[rows["tag"]], rows["time"]))
    tags, times = map(np.concatenate, zip(*columns, strict=True))
    sensors = np.array([tag.partition(NAMED)[2] for tag in codes], object)
    paces = {}
    for sensor in set(sensors.tolist()) - {""}:
        mine = (sensors == sensor)[tags]
        if pace := usual_interval(Readings(tags[mine], 0 * tags[mine], times[mine], np.zeros(mine.sum()))):
            paces[sensor] = pace
    return paces


def _about_route(route: Route, made: list[Made], sorter: Sorter, paces: dict[str, int]) -> Iterator[str]:
    yield ""
    if not made:
        yield (
            f"Would write nothing to {route.topic}, whose model has the sensors "
            f"{', '.join(route.sensors[:_SHOWN])}."
        )
        return
    sources, times, values = (np.concatenate([each[column] for each in made]) for column in (1, 2, 3))
    missing, rows = np.isnan(values), []
    for source, group in groupby(range(len(times)), sources.__getitem__):
        own = list(group)
        gaps = np.diff(times[own])
        gaps = gaps[gaps > route.every]
        silences = f"{len(gaps):,}, up to {duration_text(gaps.max())}" if len(gaps) else "-"
        rows.append(
            (source, f"{len(own):,}", iso_time(int(times[own[-1]])), f"{missing[own].mean():.0%}", silences)
        )
    yield (
        f"Would write {len(times):,} samples to {route.topic}, {duration_text(route.every)} apart, from "
        f"{len(rows):,} {'source' if len(rows) == 1 else 'sources'}."
    )
    yield from _table(("source", "samples", "latest", "missing", "gaps"), sorted(rows))
    yield ""
    rows = []
    for j in np.argsort(-missing.mean(axis=0), kind="stable").tolist():
        sensor, known = route.sensors[j], values[~missing[:, j], j]
        pace = duration_text(paces[sensor]) if sensor in paces else "-"
        latest = f"{known[-1]:.6g}" if len(known) else "-"
        rows.append(
            (sensor, sorter.matched.get(sensor, "(none)"), pace, f"{missing[:, j].mean():.0%}", latest)
        )
    yield from _table(("sensor", "tag", "comes every", "missing", "a reading"), rows)


def _about_unmatched(plan: Plan, sorter: Sorter) -> Iterator[str]:
    if not sorter.unmatched:
        return
    yield ""
    yield from _table(("unmatched tag", "why"), list(sorter.unmatched.items()))
    if not plan.tag_patterns and (
        pattern := next(filter(None, (_pattern(plan, tag) for tag in islice(sorter.unmatched, 200))), None)
    ):
        yield f"Some end in a sensor's name. If they name their source too, try --tags '{pattern}'."


def _pattern(plan: Plan, tag: str) -> str | None:
    found = re.fullmatch(r"(.*[/.:;=]|)[^/.:;=]+([/.:])([^/.:]+)", tag)
    names = (re.sub(r"[(\[].*", "", found[3]),) if found else ()
    if found and any(route.names.find(name) for name in names for route in plan.routes):
        return f"{found[1]}{{source}}{found[2]}{{sensor}}"
    return None


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    shown = [header, *([cell[:100] for cell in row] for row in rows[:_SHOWN])]
    widths = [max(len(row[i]) for row in shown) for i in range(len(header))]
    for row in shown:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    if len(rows) > _SHOWN:
        yield f"  and {len(rows) - _SHOWN:,} more"
