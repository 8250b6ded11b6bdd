"""Every tuning constant of the method. A model stores its own, so its answers don't change with the defaults.

Lengths of time are in ticks: one tick is the model's interval. Sizes are in deviations of normal running.
"""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, cast

import numpy as np

from hccp_engine.io.packing import require

Spans = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class Parameters:
    # Time. Training sets the first four from the history.
    interval: float = 0.0  # milliseconds; with 0, every sample is a tick
    least_readings: int = 1  # a sample with fewer is not scored
    settling: int = 30  # ticks after a start that open nothing
    fault_spans: Spans = (3, 10, 32, 100)  # of the running means of the source's and the mode's channels
    spans: Spans = (3, 10, 32, 100)  # of the other running means
    mean_span: float = 8.0  # of the mean in the context
    gap: float = 100.0  # a silence of this many usual intervals restarts the look-back
    lost: float = 1.5  # and one of this many means that a sample was lost

    # A reading that leaps from the last, or from what the others predict, is a glitch unless it comes again.
    leap: float = 7.0
    residual_leap: float = 8.0
    leap_memory: int = 10

    # Channels are softened past this limit. Long spans forget an upset once every channel has been quiet.
    soft_limit: float = 6.0
    upset_level: float = 16.0  # squared
    quiet_level: float = 12.0  # squared
    quiet_ticks: int = 24

    # A source's own baseline.
    warm_up: int = 100  # ticks from which a new source's is learnt; 0 where sources may start in a fault
    first_look: int = 10  # ticks in which it is decided whether the source is like a known one
    foreign: float = 5.0  # how far from every known source it must be to count as another kind of machine
    stray: float = 5.0  # how far from its own baseline a sample may be and still add to it
    least_scale: float = 0.3  # of the typical source's deviation, added to each source's
    mode_neighbours: int = 4  # the samples of normal running whose mean is a sample's mode

    # Neighbours.
    k: int = 16
    recent: int = 256  # labelled samples that each fault keeps
    thinning: int = 3  # consecutive samples are near twins, so one in this many is kept
    first_few: int = 32  # but all of a new class's first
    learnt_discount: float = 0.5  # of their closeness, in the doubt that opens an incident
    confirmed: int = 96  # samples confirmed as normal that a source keeps
    all_confirmed: int = 16_384  # and all sources together
    confirmed_k: int = 8
    confirmed_closeness: float = 0.4  # that a sample must have to them for their range to count
    confirmed_weight: float = 20.0  # of normal running, where only they explain a sample

    # The score. See `live/score.py`.
    floor: float = 1e-4
    no_class: float = 0.04
    normal_weight: float = 1.0
    sure: float = 0.22
    onset: float = 0.02
    plausible: float = 0.2
    certainty_discount: float = 0.6
    usual_deviations: int = 3
    free_novelty: float = 3.0
    novelty_cost: float = 12.0
    free_surprise: float = 2.6  # the soft limits make this of about 4.5 deviations
    surprise_cost: float = 200.0

    # Calibration. See `live/calibration.py` and `live/steering.py`.
    window: int = 4_000
    caution: float = 1.2
    few: float = 20.0
    episode_worth: float = 1.0
    label_worth: float = 0.15
    trial: float = 400.0
    enough_episodes: int = 3
    debt: float = 100.0
    debt_an_epsilon: float = 2_000.0
    credit_an_epsilon: float = 80.0
    least_threshold: float = 0.02  # as shares of ε
    least_shared: float = 0.4
    most_threshold: float = 1.8

    # Incidents. See `incidents/detector.py`. Training sets the levels and the delays.
    doubt_limit: float = 4.0
    novelty_limit: float = 5.0
    alarm_limit: float = 6.0
    doubt_span: float = 8.0
    most_doubt: float = 4.0
    calm: float = 0.8
    off_delay: int = 24
    first_hold: int = 4
    longest_hold: int = 64
    steady: int = 60  # ticks for which an incident must have stood still before another can be told from it
    abrupt: int = 20  # ticks within which a sensor must go from under `stirred` to `loud` to tell of one
    stirred: float = 2.0
    loud: float = 3.8

    # A sample fits no known fault when it is plainly abnormal and yet not close to its nearest one.
    plainly_abnormal: float = 5.0
    least_closeness: float = 0.25
    closeness_a_novelty: float = 0.15
    enough_closeness: float = 0.43
    wild_novelty: float = 20.0
    unknown_at: int = 6_000  # shortfalls of closeness, in thousandths, that make an incident unknown

    # Staleness. See `incidents/staleness.py`. Training sets the first.
    usual_novelty: float = 3.0
    stale_block: int = 100

    @cached_property
    def record(self) -> Parameters:
        """The same as one numpy record, which is how kernels take them."""
        kinds = {int: np.int64, float: np.float64, Spans: (np.float64, 4)}
        dtype = np.dtype([(field.name, kinds[field.type]) for field in fields(self)], align=True)
        return cast(Parameters, np.array([tuple(asdict(self).values())], dtype)[0])

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Parameters:
        """The inverse of `dataclasses.asdict`, inside `unpacked`. Kernels size and divide by these."""
        require(stored.keys() == {field.name for field in fields(cls)}, "parameters")
        for field in fields(cls):
            value = stored[field.name]
            require(np.shape(value) == ((4,) if field.type is Spans else ()), field.name)
            require(isinstance(value, int) or field.type is not int, field.name)
            least = 0 if field.name in _MAY_BE_ZERO else 1 if "span" in field.name else 1e-9
            most = _MOST.get(field.name, 1e15)
            require(all(least <= each <= most for each in np.ravel(value).tolist()), field.name)
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        require(values["caution"] * values["sure"] <= 1, "p-values over 1")
        return cls(**values)


_MAY_BE_ZERO = {"interval", "settling", "warm_up", "onset", "usual_novelty", "enough_episodes"}
_MOST = {"k": 100, "recent": 4_096, "window": 100_000, "mode_neighbours": 32, "sure": 1}
