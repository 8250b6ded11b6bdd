"""Reads files damaged at random, under caps on memory and time: `fuzz_reader.py SEED COUNT FILE...`."""

import gzip
import random
import resource
import signal
import sys
import tempfile
from pathlib import Path

from hccp_engine import InputError, read_table

MOST_BYTES, MOST_SECONDS = 1 << 30, 20
PIECES = [
    *(",", ";", "\t", "|", "\n", "\r", '"', " ", "-", ":", ".", "/", "#", "(", "[", "\0", "\x1b", "٣", "°"),
    *("time", "tag", "value", "source", "label", "Status", "quality", "anomaly", "Bad", "On", " kW", "192"),
    *("9" * 20, "1e999", "-1", "9999-12-31 23:59:59", "0001-01-01", "GMT-99", "Time zone: ", "(UTC)", "(s)"),
]


def damaged(data, pick):
    data = bytearray(data)
    for _ in range(pick.choice([1, 1, 1, 2, 4])):
        # The header decides the most, so half of the damage is near the start.
        at = pick.randrange(min(len(data), pick.choice([120, 10**9])) + 1)
        piece = pick.choice([pick.choice(PIECES).encode(), pick.randbytes(2), data[at : at + 30], b""])
        data[at : at + pick.choice([0, 0, 1, 5, 40])] = piece * pick.choice([1] * 12 + [2, 300, 20_000])
    return gzip.compress(data) if pick.random() < 0.05 else data


def main(seed, count, *files):
    resource.setrlimit(resource.RLIMIT_DATA, (4 * MOST_BYTES,) * 2)
    originals = [Path(file).read_bytes() for file in files]
    with tempfile.TemporaryDirectory() as folder:
        path, read = Path(folder) / "file", 0
        for case in range(int(seed), int(seed) + int(count)):
            pick = random.Random(case)
            path.write_bytes(damaged(pick.choice(originals), pick))
            options = pick.choice([{}, {}, {"every": "1min"}, {"sensors": ["airflow"]}, {"labels": path}])
            print(case, flush=True)
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS * (3 if not read else 1))
            try:
                table = read_table(path, **options)
            except InputError as error:
                assert str(error).isprintable(), repr(error)
            else:
                read += 1
                assert len(set(zip(table.sources, table.times, strict=True))) == len(table) > 0
                assert all(note.isprintable() for note in table.notes), table.notes
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            assert peak * (1 if sys.platform == "darwin" else 1024) < MOST_BYTES
    print(f"read {read}")


if __name__ == "__main__":
    main(*sys.argv[1:])
