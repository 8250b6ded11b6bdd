"""`hccp`, with trouble on cue. The first argument is a file that holds the cue, as JSON.

{"at": "send" | "offsets" | "commit" | "committed", "signal": 9} signals this process at that point of its
next transaction with alarms. {"hang": true} blocks the scoring loop while the file says so.
{"replay_seconds": 0.1} slows each block of a restore, and {"study_seconds": 0.1} each block that is
compared with labels. {"snapshot_bytes": 1} makes snapshots frequent. {"set": {"module.NAME": 1}} changes
constants, and {"sample_seconds": 0.1} slows the scoring of each sample.
"""

import json
import os
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

from kafka import KafkaProducer

from consumers.labels.reconcile import Reconciler
from consumers.member import Member
from consumers.state import calibration_log, partition
from consumers.transport.transaction import Transactions
from hccp_cli.main import main

CUE = Path(sys.argv.pop(1))
writing_alarms = False


def cue():
    return json.loads(CUE.read_text()) if CUE.exists() else {}


def reach(point, producer):
    is_scorer = ".scorers-" in (producer.config["transactional_id"] or "")
    if is_scorer and writing_alarms and (wanted := cue()).get("at") == point:
        if point in ("offsets", "commit"):
            producer.flush(20)  # The broker holds the records, in an open transaction.
        CUE.unlink()
        os.kill(os.getpid(), wanted["signal"])


def around(owner, name, before=None, after=None):
    original = getattr(owner, name)

    def rigged(self, *arguments, **keywords):
        if before:
            before(self, *arguments)
        result = original(self, *arguments, **keywords)
        if after:
            after(self)
        return result

    setattr(owner, name, rigged)


def note_alarms(_, outbox, *__):
    global writing_alarms
    if threading.current_thread() is threading.main_thread():
        writing_alarms = bool(outbox.bundles)


def hang(_):
    while cue().get("hang"):
        time.sleep(0.05)


around(Transactions, "commit", note_alarms)
around(KafkaProducer, "send", after=lambda producer: reach("send", producer))
around(KafkaProducer, "send_offsets_to_transaction", lambda producer, *_: reach("offsets", producer))
around(
    KafkaProducer,
    "commit_transaction",
    lambda producer: reach("commit", producer),
    lambda producer: reach("committed", producer),
)
around(Member, "step", hang)
around(partition.Shard, "replay", lambda *_: time.sleep(cue().get("replay_seconds", 0)))
around(
    partition.Shard, "score", lambda _, names, *__: time.sleep(len(names) * cue().get("sample_seconds", 0))
)
around(Reconciler, "study", lambda *_: time.sleep(cue().get("study_seconds", 0)))
if size := cue().get("snapshot_bytes"):
    calibration_log._SNAPSHOT_AFTER_BYTES = partition._SNAPSHOT_AFTER_BYTES = size
for path, value in cue().get("set", {}).items():
    module, _, name = path.rpartition(".")
    assert hasattr(import_module(module), name), path
    setattr(import_module(module), name, value)
main()
