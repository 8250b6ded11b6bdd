"""How a member scores, and how patient its group is."""

from dataclasses import dataclass

from consumers.state.replica import Replica
from hccp_engine.live.calibration import Guarantee
from hccp_engine.model import Model
from hccp_engine.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class Options:
    """A member's settings. Times are in seconds.

    Attributes:
        false_incidents: how many a source may have a day; None for the model's own level.
        session_timeout: how long the group waits for a silent member.
        poll_interval: how long it waits for one that is alive but stuck.
        change_sensors: join although the group's model so far had other sensors.
    """

    epsilon: float = 0.05
    guarantee: Guarantee = "per-class"
    false_incidents: float | None = None
    session_timeout: float = 6
    poll_interval: float = 60
    change_sensors: bool = False

    def new_replica(self, model: Model) -> Replica:
        return Replica(
            Monitor(
                model, epsilon=self.epsilon, guarantee=self.guarantee, false_incidents=self.false_incidents
            )
        )
