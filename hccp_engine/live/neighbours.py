"""The labelled samples that a new one is compared with: T for good, and the latest of V in each fault."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import name_codes, sample_keys
from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Signatures
from hccp_engine.incidents.events import Episode
from hccp_engine.io.packing import require
from hccp_engine.known import Known
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Forest, Leaves
from hccp_engine.proximity.reference_set import Members, grown

_EPISODE_GAP = 20


class Neighbours:
    """T fills the first slots. Then each class has a ring of slots.

    Class 0 is normal. Its ring stays empty, since what is confirmed as normal stays with its source. In
    `Members`, class c is 2c for T and 2c + 1 for the ring.
    """

    def __init__(self, p: Parameters, forest: Forest, training: Known, n_classes: int) -> None:
        self._p = p
        self._members = Members(forest)
        self._members.add(training.leaves, 2 * training.classes)
        self._first_ring, self._trained_classes = len(training.times), n_classes
        self._trained_sizes = np.bincount(training.classes, minlength=n_classes)
        self._sources, self._times, self._classes = training.sources, training.times, training.classes
        self._signatures = training.signatures
        self._cursors = np.zeros(0, np.int64)
        self._episodes: dict[int, NDArray[np.int64]] = {}  # by slot, as far as they have been worked out
        # For each class: its members' number, sum and sum of squares, in each column of the signature.
        self._moments = np.zeros((0, 3, training.signatures.shape[1]), np.int64)
        self.make_room(n_classes)
        self._profiles: tuple[Floats, Floats] | None = None
        _tally(self._moments, training.signatures, training.classes, 1)

    def make_room(self, n_classes: int) -> None:
        slots, self._profiles = self._first_ring + n_classes * self._p.recent, None
        self._sources, self._times = grown(self._sources, slots, 0), grown(self._times, slots, 0)
        self._classes, self._signatures = grown(self._classes, slots, -1), grown(self._signatures, slots, 0)
        self._cursors, self._moments = grown(self._cursors, n_classes, 0), grown(self._moments, n_classes, 0)

    def closeness(self, leaves: Leaves, order: NDArray[np.int64] | None = None) -> NDArray[np.float64]:
        """(2, samples, classes) the mean proximity to each class's K nearest members: of all, and of T alone.

        A class that labels brought has no T, and all its members count in both.
        """
        sizes, trained = self._moments[:, 0, 0], grown(self._trained_sizes, len(self._cursors), 0)
        taught, firsts = np.flatnonzero(sizes > trained), 2 * np.arange(len(sizes))
        groups = np.vstack([firsts[:, None] + [0, 0], firsts[taught, None] + [0, 1]], dtype=np.int64)
        sums = self._members.nearest(leaves, self._p.k, groups, order)
        means = sums / (leaves.shape[1] * np.append(trained, sizes[taught]).clip(1, self._p.k))
        of_trained = means[:, : len(sizes)]
        result = np.array([of_trained, of_trained])
        result[0][:, taught] = means[:, len(sizes) :]
        result[1, :, self._trained_classes :] = result[0, :, self._trained_classes :]
        return result

    def profiles(self) -> tuple[Floats, Floats]:
        """(classes, columns) the mean and the deviation of each class's signatures."""
        if self._profiles is None:
            self._profiles = _profiles(self._moments)
        return self._profiles

    def learn(self, samples: Known) -> None:
        places = _take_turns(self._p.record, self._cursors, samples.classes, self._trained_classes)
        stay = places >= 0
        self._put(places[stay], samples.take(stay))

    def forget(self, sources: NDArray[np.object_], times: NDArray[np.int64]) -> None:
        slots = self._learnt()
        held = sample_keys(0, name_codes(self._sources[slots]), self._times[slots])[0]
        slots = slots[np.isin(held, sample_keys(0, name_codes(sources), times)[0])]
        _tally(self._moments, self._signatures[slots], self._classes[slots], -1)
        self._members.remove(slots)
        self._classes[slots], self._profiles, self._episodes = -1, None, {}
        self._cursors[self._moments[:, 0, 0] == 0] = 0

    def similar(self, leaves: Leaves, names: tuple[str, ...], most: int) -> list[Episode]:
        """The episodes of faults that hold the nearest members to one sample, nearest first."""
        counts = grown(self._members.counts(leaves[None])[0], len(self._classes), 0) * (self._classes > 0)
        episodes: list[Episode] = []
        while len(episodes) < most and counts[nearest := int(counts.argmax())]:
            slots = self._episodes.get(nearest)
            if slots is None:
                slots = self._episode(nearest)
                self._episodes.update(dict.fromkeys(slots.tolist(), slots))
            start, end = self._times.item(slots[0]), self._times.item(slots[-1])
            proximity = round(int(counts[nearest]) / len(leaves), 3)
            episodes.append(
                Episode(self._sources[nearest], start, end, names[self._classes[nearest]], proximity)
            )
            counts[slots] = 0
        return episodes

    def dump(self) -> dict[str, Any]:
        slots = self._learnt()
        learnt = Known(
            self._sources[slots],
            self._times[slots],
            self._classes[slots],
            self._members.leaves(slots),
            self._signatures[slots],
        )
        return {"cursors": self._cursors, "places": slots - self._first_ring, "learnt": learnt}

    def load(self, cursors: NDArray[np.int64], places: NDArray[np.int64], learnt: Known) -> None:
        """Take over a dump, having learnt nothing yet."""
        require(places.shape == learnt.classes.shape and len(np.unique(places)) == len(places), "places")
        require((places // self._p.recent == learnt.classes).all() and (cursors >= 0).all(), "places")
        self._cursors[:] = cursors
        self._put(places, learnt)

    def _learnt(self) -> NDArray[np.int64]:
        return self._first_ring + np.flatnonzero(self._classes[self._first_ring :] >= 0)

    def _put(self, places: NDArray[np.int64], samples: Known) -> None:
        slots, self._profiles, self._episodes = self._first_ring + places, None, {}
        _tally(self._moments, self._signatures[slots], self._classes[slots], -1)
        _tally(self._moments, samples.signatures, samples.classes, 1)
        self._members.put(slots, samples.leaves, 2 * samples.classes + 1)
        self._sources[slots], self._times[slots] = samples.sources, samples.times
        self._classes[slots], self._signatures[slots] = samples.classes, samples.signatures

    def _episode(self, slot: int) -> Any:
        """In time order, the members of this one's class and source that no long gap parts from it."""
        slots = np.flatnonzero(self._classes == self._classes[slot])
        slots = slots[self._sources[slots] == self._sources[slot]]
        slots = slots[np.argsort(self._times[slots], kind="stable")]
        gaps = np.diff(self._times[slots])
        if not len(gaps):
            return slots
        ordered = np.sort(gaps)
        usual = (ordered[(len(gaps) - 1) // 2] + ordered[len(gaps) // 2]) / 2
        ends = np.concatenate([[0], np.flatnonzero(gaps > _EPISODE_GAP * usual) + 1, [len(slots)]])
        after = ends.searchsorted((slots == slot).argmax(), "right")
        return slots[ends[after - 1] : ends[after]]


@kernel
def _take_turns(
    p: Parameters, cursors: NDArray[np.int64], classes: NDArray[np.int64], trained: int
) -> NDArray[np.int64]:
    """Each sample's place in the rings, or -1 if it is passed over or a later one takes the place.

    A class that labels brought has no T. Its samples are thinned here, after the first few, and the first
    half of its ring is kept for good, so that the start of the fault is not forgotten.
    """
    places, holders = np.full(len(classes), -1), np.full(len(cursors) * p.recent, -1)
    for row, label in enumerate(classes):
        turn = cursors[label]
        cursors[label] += 1
        if label >= trained and turn > p.first_few:
            if (turn - p.first_few) % p.thinning:
                continue
            turn = p.first_few + (turn - p.first_few) // p.thinning
            turn = min(turn, p.recent // 2 + turn % max(p.recent // 2, 1))
        place = label * p.recent + turn % p.recent
        if holders[place] >= 0:
            places[holders[place]] = -1
        places[row], holders[place] = place, row
    return places


@kernel
def _tally(moments: NDArray[np.int64], signatures: Signatures, classes: NDArray[np.int64], sign: int) -> None:
    for row, label in enumerate(classes):
        if label >= 0:
            for j in range(signatures.shape[1]):
                x = np.int64(signatures[row, j])
                moments[label, 0, j] += sign
                moments[label, 1, j] += sign * x
                moments[label, 2, j] += sign * x * x


@kernel
def _profiles(moments: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """No fault counts as steadier than normal running, of which far more has been seen."""
    means = np.empty((len(moments), moments.shape[2]), np.float32)
    deviations = np.empty_like(means)
    for label in range(len(moments)):
        share = 1 / max(moments[label, 0, 0], 1)
        for j in range(moments.shape[2]):
            mean = moments[label, 1, j] * share
            deviation = np.sqrt(max(moments[label, 2, j] * share - mean * mean, 1.0))
            means[label, j], deviations[label, j] = mean, deviation
        for j in range(moments.shape[2]):
            deviations[label, j] = max(deviations[label, j], deviations[0, j])
    return means, deviations
