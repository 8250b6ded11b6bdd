from benchmarks.spot_checks import EPSILON, leaky_fleet, play
from hccp_engine import train


def test_spot_checks_hold_epsilon_where_labelling_incidents_alone_hides_the_errors():
    model, live = train(leaky_fleet(0, 3_000), n_trees=20), leaky_fleet(1, 15_000, seep=1)
    alone, checked = play(model, live, None), play(model, live, 200)
    assert alone.error > 2 * EPSILON > alone.labelled_error
    assert checked.error < 1.5 * EPSILON
    assert checked.estimate.low < checked.error < checked.estimate.high
