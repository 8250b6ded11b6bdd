"""Readings come back to the bit, and decimal ones take little room."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hccp_engine.io.decimals import pack_readings, unpack_readings

decimals = st.builds(
    lambda whole, places: whole / 10**places, st.integers(-(10**7), 10**7), st.integers(0, 9)
)
finite = {"allow_infinity": False}
kinds = st.sampled_from(
    [decimals, st.floats(**finite), st.floats(width=32, **finite), st.sampled_from([0.0, -0.0])]
)


@given(
    kinds.flatmap(
        lambda kind: arrays(float, st.tuples(st.integers(0, 20), st.just(3)), elements=kind | st.just(np.nan))
    )
)
def test_any_readings_come_back_to_the_bit(values):
    values[np.isnan(values)] = np.nan
    assert unpack_readings(pack_readings(values), len(values)).tobytes() == values.tobytes()


@pytest.mark.parametrize(("narrow", "most"), [(lambda x: x.round(2), 2), (np.float32, 3), (np.round, 1)])
def test_readings_take_as_many_bytes_as_they_have_digits(narrow, most):
    values = narrow(np.random.default_rng(0).normal(3_000, 20, (1_000, 5))).astype(float)
    values[::7] = np.nan
    assert sum(part.nbytes for part in pack_readings(values)) < most * values.size + 100


def test_readings_of_another_length_are_refused():
    with pytest.raises(ValueError, match="readings"):
        unpack_readings(pack_readings(np.eye(3)), 4)
