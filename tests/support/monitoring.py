"""The files in deploy/, and the outside programs that check them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    """Where an outside program is. Without it a test is left out, except in CI."""
    if path := shutil.which(name):
        return path
    message = (
        f"left out, since {name} is not installed (Debian: prometheus, prometheus-alertmanager, chromium)"
    )
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"in CI nothing may be {message}")
    pytest.skip(message)


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def rules(name):
    return [rule for group in load(name)["groups"] for rule in group["rules"]]


def dashboards():
    return [json.loads(path.read_bytes()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))]


def manifests():
    files = (DEPLOY / "kubernetes" / name for name in load("kubernetes/kustomization.yaml")["resources"])
    return {manifest["kind"]: manifest for file in files for manifest in yaml.safe_load_all(file.read_text())}
