"""The model file: a signature, the SHA-256 of the rest, and the model as versioned MessagePack. No pickle."""

from hashlib import sha256
from os import PathLike
from pathlib import Path

from hccp_engine.errors import InputError
from hccp_engine.io.atomic import written_atomically
from hccp_engine.model import Model

_SIGNATURE = b"HCCP-MODEL\n"
_DIGEST_SIZE = 32
MAX_BYTES = 1 << 30


def save_model(model: Model, path: str | PathLike[str]) -> None:
    content = model.to_bytes()
    with written_atomically(path) as file:
        file.writelines([_SIGNATURE, sha256(content).digest(), content])


def load_model(path: str | PathLike[str]) -> Model:
    with Path(path).open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise InputError(f"{path} is not an hccp model file. `hccp train` makes one.")
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit for a model, {MAX_BYTES >> 20} MB.")
        digest, content = file.read(_DIGEST_SIZE), file.read()
    if sha256(content).digest() != digest:
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again, or train a new model.")
    try:
        return Model.from_bytes(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
