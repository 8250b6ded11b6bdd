"""What the board adds up to, for the commands, the metrics and the console alike."""

from consumers.desk.incidents import diagnosis
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import IncidentState, SpotCheck
from hccp_engine.evaluation.spot_checks import Estimate, estimate
from hccp_engine.names import fold

OPEN_STATES = ("new", "acknowledged", "shelved", "maintenance")
CHECKS_COUNTED = 200


def urgency(incident: IncidentState) -> tuple[int, bool, bool, int]:
    """Sorts the worst first: unseen before seen, the plant before a sensor, unknown before known, latest."""
    state = (*OPEN_STATES, "closed").index(incident.state)
    return state, incident.kind == "sensor", diagnosis(incident) != "unknown", -incident.raised


def miss_share(check: SpotCheck) -> float:
    """The share of an answered check's sets that lacked its label."""
    held = sum(count for name, count in check.held.items() if fold(name) == fold(check.label or ""))
    return max(1 - held / check.samples, 0)


def spot_check_error(board: Board) -> Estimate | None:
    answered = [check for check in board.all(SpotCheck) if check.state == "answered"]
    latest = sorted(answered, key=lambda check: check.drawn)[-CHECKS_COUNTED:]
    return estimate(list(map(miss_share, latest)), [check.weight for check in latest])
