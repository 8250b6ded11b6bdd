"""How much a member takes on in one step, and how long it waits for more. It knows nothing of Kafka."""

from consumers.clock import Clock

_MOST_SAMPLES, _MOST_READINGS = 6_000, 600_000
_FIRST_SAMPLES, _FEWEST_SAMPLES = 64, 4
_MOST_LABELS, _FEWEST_LABELS = 20_000, 1_000
STEP_SECONDS = 2
STEP_BYTES = 16 << 20
OVERLAP_SECONDS = 0.3
"""For how long one batch may follow another with no poll between them."""
_GROWTH = 1.5

_IDLE_SECONDS, _BRIEF_SECONDS = 0.05, 0.005
# Labels are taken and learnt in lumps, because each lump is a record that every member must apply.
_LABELS_EVERY_SECONDS = 0.1
_LABELS_GRACE_SECONDS = 0.03
_JOIN_SECONDS, _CHORE_SECONDS, _BRIEF_CHORE_SECONDS = 0.025, 0.02, 0.001
_FIRST_SNAPSHOT_REST, _LONGEST_SNAPSHOT_REST = 60, 3_600


class Pacer:
    """Sizes batches so that a step stays under STEP_SECONDS and STEP_BYTES, whatever makes it slow or large.

    It outlives each member, so that the next one doesn't repeat the batch that failed.

    Attributes:
        samples: the most that the next step may score.
        poll_seconds: how long the next poll may wait for records.
    """

    def __init__(self, clock: Clock, sensors: int) -> None:
        self._clock = clock
        self._most = min(_MOST_SAMPLES, _MOST_READINGS // sensors)
        self._budget: float = _FIRST_SAMPLES
        self.poll_seconds = 0.0
        self._labels_turn: float | None = None  # None for at once
        self._scoring_seconds = self._trickle_until = 0.0
        self._snapshot_rest = self._next_snapshot = 0.0

    @property
    def samples(self) -> int:
        return int(self._budget)

    @property
    def labels(self) -> int:
        """The most records that the next step may take from a labels partition."""
        return max(int(_MOST_LABELS * self._budget / self._most), _FEWEST_LABELS)

    @property
    def example_bytes(self) -> float:
        """How much the next step may add to the calibration log."""
        return STEP_BYTES / 4 * self._budget / self._most

    def samples_each(self, partitions: int) -> int:
        """A partition's part of a batch. With many waiting they take turns, since small parts cost more."""
        return max(self.samples // min(partitions, 16), 1)

    def note_batch(self, samples: int, seconds: float, size: int) -> None:
        """A step has scored and committed this many samples, in this time and this many bytes."""
        self._trickle_until = self._clock.monotonic() + _IDLE_SECONDS * (samples < _FIRST_SAMPLES)
        room = min(STEP_SECONDS / max(seconds, 1e-6), STEP_BYTES / max(size, 1))
        fitting = samples * room
        wanted = fitting if room < 1 else max(self._budget, min(fitting, self._budget * _GROWTH))
        self._budget = min(max(wanted, _FEWEST_SAMPLES), self._most)

    def note_failure(self) -> None:
        self._budget = max(self._budget / 4, _FEWEST_SAMPLES)

    def is_labels_turn(self, *, samples_wait: bool) -> bool:
        """Labels wait a little for a sample's transaction, rather than hold a sample up with their own."""
        grace = 0 if samples_wait else _LABELS_GRACE_SECONDS
        return self._labels_turn is None or self._clock.monotonic() > self._labels_turn + grace

    def note_labels(self, *, hurry: bool) -> None:
        self._labels_turn = None if hurry else self._clock.monotonic() + _LABELS_EVERY_SECONDS

    def note_scoring(self, seconds: float) -> None:
        self._scoring_seconds += seconds

    @property
    def is_trickle(self) -> bool:
        """Samples come one by one, so each would notice a chore that took long or had its own transaction."""
        return self._clock.monotonic() < self._trickle_until

    @property
    def chore_seconds(self) -> float:
        return _BRIEF_CHORE_SECONDS if self.is_trickle else _CHORE_SECONDS

    def take_join_seconds(self) -> float:
        """Labels get as much time as scoring has had since their last turn, so neither starves the other."""
        seconds, self._scoring_seconds = self._scoring_seconds, 0
        return min(max(seconds, _JOIN_SECONDS), STEP_SECONDS / 2)

    def may_snapshot(self) -> bool:
        return self._clock.monotonic() >= self._next_snapshot

    def note_snapshot(self, *, committed: bool) -> None:
        """Call it before and after the commit. One that keeps failing is put off, so scoring goes on."""
        longer = min(max(2 * self._snapshot_rest, _FIRST_SNAPSHOT_REST), _LONGEST_SNAPSHOT_REST)
        self._snapshot_rest = 0 if committed else longer
        self._next_snapshot = self._clock.monotonic() + self._snapshot_rest

    def plan_poll(self, *, wrote: bool, waiting: bool, chores: bool) -> None:
        """`waiting` is for work that may be held up, and `chores` for work that can go on at once."""
        if waiting or self._labels_turn is None:
            self.poll_seconds = 0 if wrote else _BRIEF_SECONDS
        else:
            self.poll_seconds = 0 if chores else _IDLE_SECONDS
