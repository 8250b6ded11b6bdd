import contextlib
from hashlib import sha256

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plants import campaign, plant_model, score

from hccp_engine import InputError, Model, Monitor, load_model, save_model
from hccp_engine.io.atomic import written_atomically

LIVE = campaign(1, seed=2).take(np.arange(110, 140))
SIGNATURE = b"HCCP-MODEL\n"


@pytest.mark.parametrize("method", ["live", "paper"])
def test_a_saved_model_answers_alike(method, tmp_path):
    save_model(plant_model(method), tmp_path / "m.hccp")
    loaded = load_model(tmp_path / "m.hccp")
    assert loaded.id == plant_model(method).id
    assert np.array_equal(
        score(Monitor(loaded), LIVE).p_values, score(Monitor(plant_model(method)), LIVE).p_values
    )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(OSError, match="full"), written_atomically(tmp_path / "m") as file:
        file.write(b"half")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m": "old"}


def newer(content):
    kind, version, fields = msgpack.unpackb(content[len(SIGNATURE) + 32 :])
    body = msgpack.packb([kind, version + 1, fields])
    return SIGNATURE + sha256(body).digest() + body


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"", "not an hccp model"),
        (lambda content: b"source,time\n" * 9, "not an hccp model"),
        (lambda content: content[:-1], "damaged"),
        (lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:], "damaged"),
        (newer, "upgrade hccp"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained(change, message, tmp_path):
    path = tmp_path / "m.hccp"
    save_model(plant_model(), path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(path)


def places(node):
    """Every (container, key) of unpacked content."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        if isinstance(key, str) or key < 8:
            yield node, key
            yield from places(node[key])


@settings(max_examples=400)
@given(st.data())
def test_a_forged_model_is_refused_or_is_safe_to_score_with(data):
    content = msgpack.unpackb(plant_model().to_bytes())
    found = list(places(content))
    (node, key), (other, other_key) = (found[data.draw(st.integers(0, len(found) - 1))] for _ in range(2))
    value = data.draw(st.sampled_from([None, -1, 2**40, 0.5, "x", [], {}, "swap", "noise"]))
    if value == "swap":
        value = msgpack.unpackb(msgpack.packb(other[other_key]))
    elif value == "noise" and isinstance(node[key], msgpack.ExtType):
        dtype, shape, raw = msgpack.unpackb(node[key].data)
        value = msgpack.ExtType(1, msgpack.packb([dtype, shape, np.random.default_rng(0).bytes(len(raw))]))
    node[key] = value
    with contextlib.suppress(InputError):
        answers = score(Monitor(Model.from_bytes(msgpack.packb(content))), LIVE)
        assert ((answers.p_values >= 0) & (answers.p_values <= 1)).all()
