"""The names of sources and classes."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.reading.sheet import CellError, Sheet, first, listing
from hccp_engine.limits import MAX_CLASSES, MAX_NAME_LENGTH
from hccp_engine.names import NO_LABEL, SEPARATOR, class_name_fault, fold


def read_names(sheet: Sheet, column: int) -> pl.Series:
    # A column of whole numbers with gaps comes out of pandas as 1.0, 2.0.
    names = sheet.text(column).str.replace_all(r"\s+", " ").str.replace(r"^(\d+)\.0$", "$1")
    unfit = (names.str.len_chars() > MAX_NAME_LENGTH) | names.str.contains(r"\p{Cc}")
    if (row := first(unfit)) is not None:
        raise CellError(
            row,
            f"the name {listing([names[row]])} has control characters or is over {MAX_NAME_LENGTH} "
            "characters long; shorten it",
        )
    return names


def read_labels(sheet: Sheet, column: int) -> pl.Series:
    """Class names, null where a row is unlabelled."""
    labels = read_names(sheet, column).str.normalize()
    if (row := first(labels.str.contains(SEPARATOR, literal=True))) is not None:
        raise CellError(row, str(class_name_fault(labels[row])))
    return labels.set(labels.str.contains(NO_LABEL).fill_null(False), None)


def one_spelling(labels: pl.Series, known: Sequence[str]) -> pl.Series:
    """Names that fold alike become one: the known spelling, or else the commonest."""
    counts = labels.drop_nulls().alias("label").value_counts()
    names = counts.sort("count", "label", descending=True)["label"].to_list()
    spelling = {fold(name): name for name in reversed([*known, *names])}
    if (classes := len({fold(name) for name in names})) > MAX_CLASSES:
        raise InputError(
            f"the labels name {classes:,} classes, over the limit of {MAX_CLASSES}; check --label-column"
        )
    return labels.replace({name: spelling[fold(name)] for name in names}) if names else labels


def as_objects(names: pl.Series) -> NDArray[np.object_]:
    """An array in which equal names are one object, so that a long table stays small."""
    different = names.drop_nulls().unique()
    codes = names.cast(pl.Enum(different)).to_physical().cast(pl.Int64).fill_null(len(different))
    return np.array([*different, None], object).take(codes.to_numpy())
