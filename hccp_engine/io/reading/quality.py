"""Columns of quality flags, which make their readings missing."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.io.reading.sheet import Sheet, listing
from hccp_engine.io.tags import QUALITY_NAMES, STATUS_NAMES, key, without_unit
from hccp_engine.io.values import STATES, is_good

_NAMES = sorted(QUALITY_NAMES + STATUS_NAMES, key=len, reverse=True)
_MOST_CODES = 32


def is_named(name: str) -> bool:
    return key(name).endswith(tuple(_NAMES))


def is_flag(sheet: Sheet, column: int) -> bool:
    """Whether a column is named as a flag and no more, and holds what flags hold."""
    return key(sheet.names[column]) in _NAMES and _holds_flags(sheet, column)


def flag_columns(sheet: Sheet, free: Sequence[int]) -> dict[int, list[int]]:
    """Each column of flags among these, with the columns that it speaks for.

    A flag is named after its sensor, as `flow::status` is. One with no such name speaks for the column
    before it, or for the whole row if it is the only one.
    """
    keys = {i: key(sheet.names[i]) for i in free}
    stems = {without_unit(sheet.names[i]).removesuffix(end): i for end in ("value", "") for i in free}
    flags: dict[int, list[int]] = {}
    for i, name in keys.items():
        ends = [end for end in _NAMES if name != end and (name.endswith(end) or name.startswith(end))]
        rests = (name.removesuffix(end) if name.endswith(end) else name.removeprefix(end) for end in ends)
        sensor = next((stems[key(rest)] for rest in rests if key(rest) in stems), None)
        if sensor not in (None, i) and _holds_flags(sheet, i):
            flags[i] = [] if sensor is None else [sensor]
    bare = [i for i in free if is_flag(sheet, i)]
    others = [i for i in free if i not in flags and i not in bare]
    if len(flags) == 1 and len(others) > 1:
        # One 0 or 1 called `pump_status`, beside `pump` and others, is whether the pump runs.
        flags = {i: own for i, own in flags.items() if not _may_be_a_state(sheet, i)}
    for i in bare:
        if len(bare) > 1:
            flags[i] = [i - 1] if i - 1 in others else []
        else:
            speaks_for_all = len(others) == 1 or keys[i] in QUALITY_NAMES or _has_verdicts(sheet, i)
            flags[i] = others if speaks_for_all else []
    return flags


def bad_rows(sheet: Sheet, columns: Sequence[int], notes: list[str]) -> dict[int, NDArray[np.bool_]]:
    """Where each column of flags says that a reading is not good.

    Words and OPC's codes say what they mean. Other codes differ from maker to maker, and then the commonest
    in the file is the good one.
    """
    if not columns:
        return {}
    cells = {i: sheet.text(i).str.replace(r"^(-?\d+)[.,]0*$", "$1").fill_null("") for i in columns}
    counts = (
        pl.concat(cells.values()).alias("code").value_counts().sort("count", "code", descending=[True, False])
    )
    name = next((end for end in _NAMES if end in key(sheet.names[columns[0]])), "status")
    name = "quality" if "192" in counts["code"] else name
    verdicts = {code: is_good(code, name) for code in counts["code"]}
    is_known = any(
        not code.lstrip("-").isdecimal() or 192 <= abs(int(code[:12])) < 220
        for code, verdict in verdicts.items()
        if verdict and code
    )
    if not is_known and not (usual := counts["code"][0]).isalpha() and not verdicts[usual]:
        verdicts = {code: code in (usual, "") for code in verdicts}
    elif not is_known and verdicts[counts["code"][0]] is None:
        verdicts[counts["code"][0]] = True
    bad = [code for code, verdict in verdicts.items() if not verdict]
    names = listing(sheet.names[i] for i in columns)
    effect = f"readings flagged {listing(bad)} are missing; --ignore lets them stand" if bad else "all good"
    notes.append(f"quality flags in {names}: {effect}")
    return {i: own.is_in(bad).to_numpy() if bad else np.zeros(len(own), bool) for i, own in cells.items()}


def _codes(sheet: Sheet, column: int) -> pl.Series:
    return sheet.text(column).drop_nulls().unique().str.to_lowercase()


def _holds_flags(sheet: Sheet, column: int) -> bool:
    if not sheet.is_plain(column):
        return False
    codes = _codes(sheet, column)
    is_measured = codes.str.contains(r"^[-+]?\d*[.,]\d*[1-9]").any()
    is_state = codes.is_in(STATES.keys() - {"true", "false"}).any()
    return len(codes) <= _MOST_CODES and not is_measured and not is_state


def _has_verdicts(sheet: Sheet, column: int) -> bool:
    return bool(_codes(sheet, column).str.contains("^(good|192)").any())


def _may_be_a_state(sheet: Sheet, column: int) -> bool:
    is_binary = _codes(sheet, column).str.contains(r"^([01]([.,]0*)?|true|false)$").all()
    return is_binary and "status" in key(sheet.names[column])
