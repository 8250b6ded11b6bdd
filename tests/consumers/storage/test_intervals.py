"""Intervals against a dictionary of points."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from consumers.storage.intervals import NO_CODE, Intervals
from consumers.storage.records import decode, encode

POINTS = range(-1, 42)
ranges = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)
changes = st.lists(
    st.tuples(st.sampled_from(["assign", "assign", "erase", "join"]), ranges, st.integers(-1, 1))
)


def joined(points, start, end):
    known = sorted(points)
    for left, right in pairwise(known):
        if points[left] == points[right] and start <= left + 1 and right - 1 <= end:
            points = points | dict.fromkeys(range(left, right), points[left])
    return points


@given(changes, ranges, st.permutations(POINTS))
def test_intervals_equal_a_dictionary_of_points(changes, query, order):
    intervals, points = Intervals(), {}
    for kind, (start, end), code in changes:
        if kind == "assign":
            intervals.assign(start, end, code)
            points |= dict.fromkeys(range(start, end + 1), code)
        elif kind == "erase":
            intervals.erase(start, end)
            points = {point: code for point, code in points.items() if not start <= point <= end}
        else:
            intervals.join(start, end)
            points = joined(points, start, end)
    assert intervals.at(order).tolist() == [points.get(point, NO_CODE) for point in order]
    asked = set(range(query[0], query[1] + 1))
    assert intervals.overlaps(*query) == bool(asked & points.keys())
    assert intervals.covers(*query) == (asked <= points.keys())
    assert len(intervals) == sum(points.get(point - 1) != code for point, code in points.items())
    assert decode(encode(intervals), Intervals) == intervals
