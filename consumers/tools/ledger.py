"""The ledger as it stands now, for commands that run beside the members."""

from consumers.state.replica import Snapshot
from consumers.storage.connection import Connection
from consumers.storage.records import decode
from hccp_engine.errors import InputError


def read_ledger(connection: Connection) -> Snapshot:
    """The last snapshot, with its ledger alone brought up to the end of the log."""
    catalog = connection.catalog
    found = catalog.first_readable(catalog.latest()[::-1]) or catalog.first_readable(catalog.unlisted()[::-1])
    if not found:
        raise InputError("no member has run on these topics yet; check --prefix")
    saved, data = found
    snapshot: Snapshot = decode(data, Snapshot)
    for raw, record in catalog.read_log(saved.position):
        snapshot.ledger.apply(raw.offset, record)
    return snapshot
