"""The history that a model keeps, so that it can be trained again with what has been confirmed since."""

import numpy as np
import zstandard

from hccp_engine.io.packing import pack, require, unpacked
from hccp_engine.table import Table
from hccp_engine.training.folds import spread, stretches
from hccp_engine.training.history import History

MOST_READINGS = 8_000_000
_BLOCK = 500


def archive(history: History) -> bytes:
    """Its table, in order of source, then time.

    Of a long one it keeps whole blocks of rows: up to half from the faults and what led to them, and the rest
    spread over normal running.
    """
    table, order, sources, labels = history.table, history.order, history.sources, history.given
    most = max(MOST_READINGS // len(table.sensors) // _BLOCK, 2)
    if len(table) > most * _BLOCK:
        block = np.arange(len(table)) // _BLOCK
        faulty = np.unique(block[labels > 0])
        chosen = spread(np.union1d(faulty, (faulty - 1).clip(0)), most // 2)
        normal = spread(np.setdiff1d(block[labels == 0], chosen), most - len(chosen))
        kept = np.isin(block, np.append(chosen, normal))
        order, sources = order[kept], sources[kept]
    table = table.take(order)
    names = {name: code for code, name in enumerate(dict.fromkeys(table.labels.tolist()))}
    runs = stretches(sources)
    content = {
        "sources": [table.sources[run.start] for run in runs],
        "lengths": [run.stop - run.start for run in runs],
        "steps": np.diff(table.times, prepend=0),
        "values": np.ascontiguousarray(table.values.T),
        "names": list(names),
        "labels": np.array([names[name] for name in table.labels.tolist()], np.int16),
    }
    return zstandard.compress(pack("history", content))


def restore(data: bytes, sensors: tuple[str, ...], descriptions: dict[str, str]) -> Table:
    with unpacked("history", zstandard.decompress(data)) as content:
        require(sum(content["lengths"]) == len(content["steps"]), "sources")
        sources = np.repeat(np.array(content["sources"], object), content["lengths"])
        labels = np.array(content["names"], object)[content["labels"]]
        return Table(
            sensors, sources, content["steps"].cumsum(), content["values"].T.copy(), labels, descriptions
        )
