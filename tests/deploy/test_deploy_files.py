"""What can be checked of the deployment files without running them."""

import enum
import importlib
import itertools
import json
import os
import re
import shutil
import typing
from fnmatch import fnmatch

import kubernetes_validate
import pytest
import yaml
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import alerting, dashboard, prometheus
from support.commands import hccp
from support.monitoring import DEPLOY, dashboards, load, output_of, program, rules

from hccp_bus.local.jars import KAFKA_VERSION

ALERTS = {rule["alert"]: rule for rule in rules("prometheus/alerts.yml")}
RULE_TESTS = sorted(DEPLOY.glob("prometheus/*.test.yml"))
MANIFESTS = [
    manifest
    for name in load("kubernetes/kustomization.yaml")["resources"]
    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]


def conform(value, kind, where="$"):
    """Hold JSON to a type of the Foundation SDK, which Grafana generates from its published schemas."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        failures = []
        for choice in arguments:
            try:
                return conform(value, choice, where)
            except AssertionError as failure:
                failures.append(str(failure))
        raise AssertionError(max(failures, key=len))
    if origin in (list, dict):
        assert isinstance(value, origin), where
        for key, item in enumerate(value) if origin is list else value.items():
            conform(item, arguments[-1], f"{where}[{key}]")
    elif origin is typing.Literal:
        assert value in arguments, where
    elif issubclass(kind, enum.Enum):
        assert value in [member.value for member in kind], where
    elif kind.__module__ == "builtins":
        assert isinstance(value, (int, float) if kind is float else kind), where
    else:
        assert isinstance(value, dict), where
        hints = typing.get_type_hints(prometheus.Dataquery if kind is Dataquery else kind)
        fields = {name.removesuffix("_val").replace("_", ""): hint for name, hint in hints.items()}
        for key, item in value.items():
            assert key.lower() in fields, f"{where}.{key} is not a field of {kind.__name__}"
            conform(item, fields[key.lower()], f"{where}.{key}")
    return None


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_dashboards_fit_grafanas_schema(board):
    conform(board, dashboard.Dashboard)
    cells = []
    for panel in board["panels"]:
        plugin = importlib.import_module(f"grafana_foundation_sdk.models.{panel['type']}")
        conform(panel["options"], plugin.Options)
        custom = panel["fieldConfig"]["defaults"].get("custom", {})
        for override in panel["fieldConfig"]["overrides"]:
            properties = {each["id"]: each["value"] for each in override["properties"]}
            standard = {
                name: properties.pop(name) for name in list(properties) if not name.startswith("custom.")
            }
            conform(standard, dashboard.FieldConfig)
            custom = custom | {name.removeprefix("custom."): value for name, value in properties.items()}
        if custom:
            conform(custom, plugin.FieldConfig)
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        cells += itertools.product(range(x, x + w), range(y, y + h))
    assert len(set(cells)) == len(cells), "panels overlap"


@pytest.mark.parametrize("panel", [{"titel": "a"}, {"gridPos": {"x": "0"}}, {"targets": [{"format": "pie"}]}])
def test_the_schema_check_finds_mistakes(panel):
    with pytest.raises(AssertionError):
        conform({"panels": [panel]}, dashboard.Dashboard)


def test_grafana_relays_every_audience_from_the_provisioned_source():
    (source,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    relayed = set()
    for rule in rules("grafana/provisioning/alerting/hccp.yml"):
        conform(rule, alerting.Rule)
        assert rule["data"][0]["datasourceUid"] == source["uid"]
        relayed.add(re.search(r'audience="(\w+)"', rule["data"][0]["model"]["expr"])[1])
    assert relayed == {rule["labels"]["audience"] for rule in ALERTS.values()}


def test_every_alert_has_a_runbook_entry_and_is_tested_firing_and_quiet():
    headings = re.findall(r"^## (\w+)$", (DEPLOY / "runbook.md").read_text(), re.MULTILINE)
    assert headings == list(ALERTS) == [rule["annotations"]["runbook"] for rule in ALERTS.values()]
    checks = [
        check for file in RULE_TESTS for test in load(file)["tests"] for check in test["alert_rule_test"]
    ]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == set(itertools.product(ALERTS, (True, False)))


def test_promtool_passes_the_rules():
    output_of(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert "SUCCESS" in output_of(program("promtool"), "test", "rules", *RULE_TESTS)


@pytest.mark.parametrize(
    ("alert", "receivers"),
    [
        ("HccpIncidentOpen", "control-room"),
        ("HccpErrorAboveEpsilon", "model-owner"),
        ("HccpLag", "service"),
        ("HccpNoMembers", "control-room,service"),
    ],
)
def test_alertmanager_routes(alert, receivers):
    labels = [f"{name}={value}" for name, value in ({"alertname": alert} | ALERTS[alert]["labels"]).items()]
    config = f"--config.file={DEPLOY / 'prometheus/alertmanager.yml'}"
    assert output_of(program("amtool"), "config", "routes", "test", config, *labels).strip() == receivers


def test_compose_publishes_only_on_loopback_and_nothing_runs_as_root():
    ports = [
        port for service in load("compose.yaml")["services"].values() for port in service.get("ports", ())
    ]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert int(re.findall(r"^USER (.+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[-1]) > 0


def test_docker_compose_accepts_both_files_and_demands_a_password():
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("left out, since docker-compose is not installed")
    files = "-f", DEPLOY / "compose.yaml", "-f", DEPLOY / "compose.own-model.yaml"
    bare = {"PATH": os.environ["PATH"], "MODEL": "/data/plant.hccp"}
    with pytest.raises(AssertionError, match="choose a password"):
        output_of(compose, *files[:2], "config", env=bare)
    whole, own = (
        json.loads(
            output_of(compose, *given, "config", "--format=json", env=bare | {"GRAFANA_PASSWORD": "x"})
        )
        for given in (files[:2], files)
    )
    assert whole["services"].keys() - own["services"].keys() == {"train", "replay"}
    given = bare | {"GRAFANA_PASSWORD": "x", "HCCP_TOPIC": "raw"}
    ingest = json.loads(output_of(compose, *files, "--profile=ingest", "config", "--format=json", env=given))[
        "services"
    ]["ingest"]
    assert (ingest["environment"]["HCCP_TOPIC"], ingest["read_only"]) == ("raw", True)
    assert ingest["volumes"] == own["services"]["member"]["volumes"]
    assert [volume["source"] for volume in own["services"]["member"]["volumes"]] == ["/data/plant.hccp"]


def test_compose_runs_the_kafka_that_the_tests_do():
    assert load("compose.yaml")["services"]["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"


def test_the_image_gets_every_package():
    allowed = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    packages = {path.parent.name for path in DEPLOY.parent.glob("*/__init__.py")} - {"benchmarks"}
    assert {name for name in packages if any(fnmatch(name, each) for each in allowed)} == packages


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']} {each['metadata']['name']}")
def test_manifests_fit_the_kubernetes_schemas(manifest):
    kubernetes_validate.validate(manifest, "1.34", strict=True)


@pytest.mark.parametrize("command", ["ingest", "console"])
def test_a_deployment_uses_only_options_that_its_command_has(command):
    (deployment,) = [
        m for m in MANIFESTS if (m["kind"], m["metadata"]["name"]) == ("Deployment", f"hccp-{command}")
    ]
    (settings,) = [
        m
        for m in load("kubernetes/kustomization.yaml")["configMapGenerator"]
        if m["name"] == f"hccp-{command}"
    ]
    service = (load("compose.yaml")["services"] | {"ingest": own_model()["services"]["ingest"]})[command]
    variables = [*(each.partition("=")[0] for each in settings["literals"]), *service["environment"]]
    words = [*deployment["spec"]["template"]["spec"]["containers"][0]["args"], *service["command"]]
    used = {word for word in words if word.startswith("--")}
    used |= {"--" + name.removeprefix("HCCP_").lower().replace("_", "-") for name in variables}
    assert used <= set(re.findall(r"--[\w-]+", hccp(command, "--help", env={"COLUMNS": "200"}).stdout))


def own_model():
    return yaml.safe_load((DEPLOY / "compose.own-model.yaml").read_text().replace("!override", ""))
