"""The peers' virtual environments, built on first use in the user's cache folder."""

import hashlib
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

VERSIONS = {
    "crepes": "0.9.1",
    "MAPIE": "1.6.0",
    "online-cp": "0.4.0",
    "confluent-kafka": "2.16.2",
    "quixstreams": "3.28.2",
    # Peers get the forests that are fitted here, and the same libraries under them as hccp.
    **{name: version(name) for name in ("scikit-learn", "numpy", "scipy", "msgpack")},
}
_COMMON = ("crepes", "scikit-learn", "numpy", "scipy", "msgpack")
# Quix Streams needs an older confluent-kafka.
_PACKAGES = {"conformal": ("MAPIE", "online-cp", "confluent-kafka"), "quix": ("quixstreams",)}


def named(package: str) -> str:
    return f"{package} {VERSIONS[package]}"


def python(environment: str) -> Path:
    pins = [f"{name}=={VERSIONS[name]}" for name in _COMMON + _PACKAGES[environment]]
    key = hashlib.sha256(repr((pins, sys.version)).encode()).hexdigest()[:12]
    folder = user_cache_path("hccp") / "benchmarks" / f"{environment}-{key}"
    program, complete = folder / "bin" / "python", folder / "complete"
    if not (complete.exists() and program.exists()):
        print(f"Installing {', '.join(_PACKAGES[environment])} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run(
            [program, "-m", "pip", "install", "-q", "--disable-pip-version-check", *pins], check=True
        )
        complete.touch()
    return program
