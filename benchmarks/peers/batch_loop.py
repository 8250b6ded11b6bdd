"""A confluent-kafka loop that calls MAPIE on large batches, exactly once.

With a fourth argument it writes every field of hccp's alarm. MAPIE gives no p-values, so the loop then ranks
the forest's votes itself, which is what MAPIE's sets rest on.
"""

import sys
from collections.abc import Iterator
from itertools import compress
from typing import Any

import msgpack
import numpy as np
from confluent_kafka import Consumer, Producer

from benchmarks.peers.common import EPSILON, load, mapie

BATCH = 4000

model_file, servers, prefix, *in_full = sys.argv[1:]
model = load(model_file)
predictor, classes = mapie(model), model["forest"].classes_.tolist()
values, labels = model["calibration"]
votes = np.sort(
    model["forest"].predict_proba(values)[np.arange(len(labels)), np.searchsorted(classes, labels)]
)
thresholds = dict.fromkeys(classes, EPSILON)


def short_alarms(samples: list[Any], values: Any) -> Iterator[Any]:
    predictions, sets = predictor.predict_set(values)
    for sample, prediction, inside in zip(samples, predictions.tolist(), sets[:, :, 0].tolist(), strict=True):
        yield {
            "source": sample["source"],
            "time": sample["time"],
            "set": list(compress(classes, inside)),
            "prediction": prediction,
        }


def full_alarms(samples: list[Any], values: Any) -> Iterator[Any]:
    p_values = (votes.searchsorted(model["forest"].predict_proba(values), "right") + 1) / (len(votes) + 1)
    second, first = np.sort(p_values)[:, -2:].T
    columns = p_values, p_values > EPSILON, p_values.argmax(axis=1), 1 - second, first
    for sample, row, inside, best, confidence, credibility in zip(
        samples, *(column.tolist() for column in columns), strict=True
    ):
        names = list(compress(classes, inside))
        yield {
            "source": sample["source"],
            "time": sample["time"],
            "set": names,
            "p_values": dict(zip(classes, row, strict=True)),
            "thresholds": thresholds,
            "epsilon": EPSILON,
            "prediction": classes[best],
            "confidence": confidence,
            "credibility": credibility,
            "status": "normal" if names == ["normal"] else "uncertain" if "normal" in names else "fault",
            "missing": [],
            "model": "0" * 12,
            "position": 0,
        }


consumer: Any = Consumer(
    {
        "bootstrap.servers": servers,
        "group.id": f"{prefix}.loop",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        # By default a full queue stops fetching for a second.
        "fetch.queue.backoff.ms": 10,
    }
)
producer = Producer({"bootstrap.servers": servers, "transactional.id": f"{prefix}.loop"})
producer.init_transactions()
consumer.subscribe([f"{prefix}.sensors"])
while True:
    if records := [record for record in consumer.consume(BATCH, 0.02) if not record.error()]:
        samples = [msgpack.unpackb(record.value()) for record in records]
        values = np.array([sample["values"] for sample in samples])
        producer.begin_transaction()
        for record, alarm in zip(
            records, (full_alarms if in_full else short_alarms)(samples, values), strict=True
        ):
            producer.produce(f"{prefix}.alarms", msgpack.packb(alarm), record.key())
        producer.send_offsets_to_transaction(
            consumer.position(consumer.assignment()), consumer.consumer_group_metadata()
        )
        producer.commit_transaction()
