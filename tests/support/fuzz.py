"""Feeds one of the project's parsers damaged input: `python -m support.fuzz TARGET CASES SEED`.

A case may succeed or be refused with the parser's own error. Anything else ends the process, and so does a
case that takes over a minute or the process's growing past the cap on memory.
"""

import faulthandler
import gzip
import hashlib
import random
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgpack
import numpy as np

FORMAT_1 = Path(__file__).parents[1] / "consumers" / "format_1"
MEMORY_BYTES = 3 << 30
ODD_VALUES = (None, True, -1, 0, 1, 2**31, 2**63 - 1, 1e308, float("nan"), "", "x", b"", [], {}, [[]])
ODD_BYTES = (
    b"\0",
    b"\xff" * 9,
    b"\x7f",
    b"\x80",
    b"\n",
    b"\r",
    b",",
    b";",
    b'"',
    b"\xdd\xff\xff\xff\xff",
    b"9" * 30,
)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 1, 4, 100, len(data)])
        other = rng.randrange(len(data) + 1)
        data[at : at + length] = rng.choice(
            [rng.randbytes(min(length, 8)), rng.choice(ODD_BYTES), data[other : other + 40]]
        )
    return bytes(data)


def reshaped(rng, value):
    """The same MessagePack content with one part changed, however deeply it is packed."""
    if isinstance(value, msgpack.ExtType):
        kind, shape, raw = msgpack.unpackb(value.data)
        array = np.frombuffer(raw, kind).reshape(shape).copy()
        if array.size and rng.random() < 0.6:
            array.view(np.uint8).reshape(-1)[rng.randrange(array.nbytes)] = rng.choice([0x7F, 0x80, 0xFF])
        else:
            array = rng.choice(
                [array[:-1], array[..., :-1], array.reshape(-1), array[:0], array.view(np.uint8)]
            )
        return msgpack.ExtType(value.code, msgpack.packb([array.dtype.str, array.shape, array.tobytes()]))
    if isinstance(value, list | dict) and value and rng.random() < 0.95:
        place = (
            rng.choice(list(value))
            if isinstance(value, dict)
            else rng.choice([-1, rng.randrange(len(value))])
        )
        copy = value.copy()
        copy[place] = reshaped(rng, value[place])
        return copy
    if isinstance(value, bytes) and value:
        if value[0] == 0x93:
            return msgpack.packb(reshaped(rng, msgpack.unpackb(value, strict_map_key=False)))
        return damaged(rng, value)
    return rng.choice(ODD_VALUES)


def mutated(rng, packed):
    if rng.random() < 0.3:
        return damaged(rng, packed)
    return msgpack.packb(reshaped(rng, msgpack.unpackb(packed, strict_map_key=False)))


def record_batches(folder):
    from kafka.errors import CorruptRecordError
    from kafka.record.default_records import DefaultRecordBatch
    from kafka.record.memory_records import MemoryRecordsBuilder

    from hccp_bus._kafka_python.record_batch import slices

    def case(rng):
        builder = MemoryRecordsBuilder(2, rng.choice([0, 0, 0, 1, 2, 3, 4]), 1 << 20)
        for _ in range(rng.randint(1, 30)):
            builder.append(
                rng.getrandbits(40), rng.choice([None, b"key"]), bytes(rng.randrange(300)), [("h", b"v")]
            )
        builder.close()
        data = bytes(builder.buffer())
        count = data[57:61] if rng.random() < 0.8 else rng.randbytes(4)
        list(slices(DefaultRecordBatch(data[:57] + count + damaged(rng, data[61:])), "topic", 0))

    return case, CorruptRecordError


def internal_records(folder):
    from consumers.state.source_index import Track
    from consumers.storage import records
    from consumers.storage.journal import Entry
    from hccp_engine import InputError, Monitor, load_model
    from hccp_engine.examples import Examples

    topics = msgpack.unpackb(gzip.decompress((FORMAT_1 / "topics.msgpack.gz").read_bytes()))["topics"]
    kinds = {"journal": records.JournalRecord, "calibration": records.LogRecord, "catalog": records.Saved}
    stored = [(kind, record[3]) for name, kind in kinds.items() for record in topics[name]]
    monitor = Monitor(load_model(FORMAT_1 / "model"))

    def case(rng):
        kind, data = rng.choice(stored)
        compressed = partial(records.encode, records.decode(data, kind))
        match records.decode(
            damaged(rng, compressed()) if rng.random() < 0.2 else data[:1] + mutated(rng, data[1:]), kind
        ):
            case records.Block() as block:
                Entry.of(block)
            case records.Parcel() as parcel:
                records.decode(parcel.tracks, dict[str, Track])
                monitor.new_states().load(parcel.states)
            case records.Learnt() as learnt:
                for examples in (*learnt.examples, *learnt.retracted):
                    Examples.from_bytes(examples)

    return case, InputError


def model_files(folder):
    from support.members import train_model

    from hccp_engine import InputError, Monitor, load_model

    files = [path.read_bytes() for path in (FORMAT_1 / "model", train_model(folder / "model"))]
    start = len(b"HCCP-MODEL\n")

    def case(rng):
        use(mutated(rng, rng.choice(files)[start + 32 :]))

    def use(content):
        (folder / "damaged").write_bytes(files[0][:start] + hashlib.sha256(content).digest() + content)
        monitor = Monitor(model := load_model(folder / "damaged"))
        answers = monitor.score(["unit"] * 20, np.arange(20) * 60_000, np.ones((20, len(model.sensors))))
        monitor.learn(answers, [model.normal] * 20)

    for whole in files:  # The kernels compile before any case is timed.
        use(whole[start + 32 :])
    return case, InputError


def main(target, cases, seed):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        case, refusal = globals()[target](Path(folder))
        refused = 0
        for number in range(int(cases)):
            print(number, end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                case(random.Random(f"{seed}/{number}"))
            except refusal:
                refused += 1
    print(refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
