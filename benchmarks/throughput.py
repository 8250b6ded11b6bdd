"""Kafka to Kafka, exactly once, on one core."""

from benchmarks.environments import named
from benchmarks.rig import LABEL_DELAY, Rig
from benchmarks.timing import duration, figure, one_core, other_cores, print_table
from benchmarks.workbench import Command, Workbench, peer

QUIX = f"{named('quixstreams')} calling {named('crepes')} on each message"
LOOP = f"{named('confluent-kafka')} calling {named('MAPIE')} on batches"
FULL_LOOP = "the same loop, writing hccp's alarm"


def backlog(bench: Workbench) -> int:
    return 2_000 if bench.quick else 40_000


def quix(rig: Rig, commit_seconds: float) -> Command:
    return peer("quix_app", rig.bench.tep_peer_model, rig.bench.broker, rig.prefix, str(commit_seconds))


def run(bench: Workbench) -> None:
    plant, peer_model = bench.tep, bench.tep_peer_model

    def measure(program: str, count: int, label_span: int | None = None) -> tuple[float, float]:
        with Rig(bench, plant.live) as rig:
            with one_core():
                if program == QUIX:
                    rig.start(quix(rig, commit_seconds=0.25))
                elif program in (LOOP, FULL_LOOP):
                    in_full = ["in full"] * (program == FULL_LOOP)
                    rig.start(peer("batch_loop", peer_model, bench.broker, rig.prefix, *in_full))
                else:
                    rig.start_member()
            with other_cores():
                rate, (cost,) = rig.sustained(count, label_span)
        return rate, cost

    count = backlog(bench)
    results = {
        "hccp, a label message for each sample": measure("hccp", count, 1),
        "hccp, a label message for 20 samples": measure("hccp", count, 20),
        "hccp, no labels": measure("hccp", count),
        QUIX: measure(QUIX, count // 100),
        LOOP: measure(LOOP, count),
        FULL_LOOP: measure(FULL_LOOP, count),
    }
    print_table(
        "Throughput",
        f"The 22 TEP test runs side by side on 6 partitions, MessagePack, {plant.model.forest.n_trees} "
        f"trees. The median of {bench.runs} backlogs of {count:,} samples ({count // 100:,} for Quix "
        "Streams), timed until the last alarm is committed and the last label learnt. Labels are sent "
        f"{LABEL_DELAY} alarms late. The scorer has one core, and the broker and the load share the rest. "
        "The peers get no labels, keep no state and, but for the last, write smaller alarms.",
        (
            "Scorer",
            "Samples a second",
            "Processor time a sample",
            "Against Quix Streams",
            "Against the batch loop",
        ),
        [
            (
                name,
                figure(rate),
                duration(cost),
                *(f"{figure(rate / results[other][0])}×" for other in (QUIX, LOOP)),
            )
            for name, (rate, cost) in results.items()
        ],
    )
