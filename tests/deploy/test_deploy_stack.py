"""The deployment's own command lines on real Kafka, with a real Prometheus scraping two members.

Only what a container supplies is replaced: the folder of the model, and the address and port to listen on.
Variables make the model and the replay small.
"""

import json
import os
import re
import time
import urllib.error
import urllib.request
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from support.commands import HCCP, wait_until
from support.monitoring import DEPLOY, dashboards, load, manifests, output_of, program, rules

from hccp_bus import clients
from hccp_bus.codecs import codec
from hccp_bus.local.processes import Children, free_port
from hccp_bus.messages import Alarm, Label
from hccp_bus.reader import Reader
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, LABELS

LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))
VARIABLES = {"$job": "hccp", "$window": "1h", "$__rate_interval": "5s", "$__range": "10m"}
SAMPLES = 3 * 960


def fetch(port, path):
    try:
        with LOCAL.open(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
            return reply.read()
    except urllib.error.HTTPError as refusal:
        assert refusal.code == 503, refusal.read()
    except OSError:
        pass
    return None


class Prometheus:
    def __init__(self, children, members):
        config = load("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"] = [c for c in config["scrape_configs"] if c["job_name"] == "hccp"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in members]}]
        (children.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.port, self.started = free_port(), time.time()
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"]
        children.start(command, children.folder / "prometheus.log", cwd=children.folder)
        wait_until(lambda: fetch(self.port, "/-/ready"), what="Prometheus")

    def ask(self, path, **parameters):
        return json.loads(fetch(self.port, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def now(self, query):
        return [float(series["value"][1]) for series in self.ask("query", query=query)["result"]]

    def ever(self, query):
        found = self.ask("query_range", query=query, start=self.started, end=time.time(), step=0.5)
        return [value for series in found["result"] for _, value in series["values"] if value != "NaN"]


def answer_a_spot_check(env):
    (check, *_) = wait_until(
        lambda: json.loads(output_of(*HCCP, "checks", "show", "--json", env=env))["checks"]
    )
    output_of(*HCCP, "checks", "answer", check["id"], "normal", env=env)


@pytest.fixture(scope="module")
def stack(broker):
    program("prometheus")
    bus = Settings(bootstrap_servers=broker, prefix=f"deploy-{time.time_ns()}")
    services, kinds = load("compose.yaml")["services"], manifests()
    job, pod = (kinds[kind]["spec"]["template"]["spec"]["containers"][0] for kind in ("Job", "Deployment"))
    small = {"HCCP_TREES": "20", "HCCP_JOBS": "1", "HCCP_FAULTS": "0,4,6", "HCCP_RATE": "600"}
    small |= {"HCCP_SPOT_CHECKS": "40000"}
    here = os.environ | small | {"HCCP_BOOTSTRAP_SERVERS": broker, "HCCP_PREFIX": bus.prefix}
    with Children() as children:

        def command(arguments, port=None):
            swaps = {"/models/model.hccp": children.folder / "model", "0.0.0.0": "127.0.0.1", "9464": port}
            swaps["8464"] = port
            return [*HCCP, *(str(swaps.get(word, word)) for word in arguments)]

        for arguments in (services["topics"]["command"], job["args"], services["train"]["command"]):
            output_of(*command(arguments), env=here)
        ports = free_port(), free_port()
        for port, arguments in zip(ports, (services["member"]["command"], pod["args"]), strict=True):
            children.start(command(arguments, port), children.folder / "members.log", env=here)
        console = free_port()
        children.start(
            command(services["console"]["command"], console), children.folder / "console.log", env=here
        )
        prometheus = Prometheus(children, ports)
        wait_until(lambda: prometheus.now("count(hccp_partitions == 3 and hccp_ready == 1)") == [2], 120)
        output_of(*command(services["replay"]["command"]), env=here)
        with closing(clients.producer(bus)) as producer:
            producer.send(bus.topic("sensors"), b"not a sample", b"test_00").get(30)
        wait_until(lambda: prometheus.now("sum(hccp_labelled_total)") == [SAMPLES], what="all labels")
        wait_until(lambda: prometheus.now('ALERTS{alertname="HccpRejections"}'), what="the rejection")
        answer_a_spot_check(here)
        wait_until(lambda: prometheus.now("hccp_spot_check_error_rate"), what="the spot check's answer")
        yield SimpleNamespace(
            console=console, bus=bus, prometheus=prometheus, ports=ports, pod=pod, member=services["member"]
        )


def test_every_dashboard_query_has_data(stack):
    for panel in (panel for board in dashboards() for panel in board["panels"]):
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])
            read = stack.prometheus.now if target.get("instant") else stack.prometheus.ever
            wait_until(partial(read, query), 10, f"data in {panel['title']!r} for {query}")


def test_every_rule_evaluates_on_series_that_exist(stack):
    loaded = [rule for group in stack.prometheus.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in loaded} == {"ok"}
    for rule in rules("prometheus/recording.yml"):
        assert stack.prometheus.now(rule["expr"]), rule["record"]
    # A quiet alert returns nothing, so it is each series in its condition that must have data.
    for rule in rules("prometheus/alerts.yml"):
        if rule["alert"].startswith("HccpIngest"):  # This stack runs no ingest.
            continue
        selectors = re.findall(r"\b(?:[\w:]*hccp_[\w:]+|up)(?:\{.*?\})?", rule["expr"])
        assert selectors
        for selector in selectors:
            if selector.startswith("hccp_incident_raised"):  # Not every state and fault occurs.
                selector = re.sub(r'(=|=~|!~)"[^"]*"', '!=""', selector)
            assert stack.prometheus.now(selector), (rule["alert"], selector)


def test_the_faults_and_the_bad_record_reach_grafanas_rules_and_nothing_else_does(stack):
    relayed = {
        series["metric"]["alert"]
        for rule in rules("grafana/provisioning/alerting/hccp.yml")
        for series in stack.prometheus.ask("query", query=rule["data"][0]["model"]["expr"])["result"]
    }
    assert relayed - {"HccpUnknownFault"} == {"HccpIncidentOpen", "HccpRejections"}


def test_the_error_rate_is_that_of_the_topics(stack):
    def read(topic, kind):
        with Reader(stack.bus, topic) as reader:
            return [codec.decode(record.value, kind, stack.bus.format) for record in reader.catch_up()]

    labels = read(LABELS, Label)
    missed = [
        next(x.label for x in reversed(labels) if x.source == alarm.source and x.start <= alarm.time <= x.end)
        not in alarm.set
        for alarm in read(ALARMS, Alarm)
    ]
    prometheus = stack.prometheus
    assert len(missed) == SAMPLES
    assert prometheus.now("count(sum by (instance) (hccp_labelled_total) > 0)") == [2]
    wait_until(
        lambda: prometheus.now("sum(hccp_errors_total - hccp_retracted_errors_total)") == [sum(missed)], 10
    )
    rate = pytest.approx([sum(missed) / SAMPLES], rel=0.03)  # increase() extrapolates a little
    wait_until(lambda: prometheus.now('job:hccp_errors:ratio{window="1h"}') == rate, 10, "the recorded rate")


def test_the_probes_pass(stack):
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert fetch(stack.ports[1], stack.pod[probe]["httpGet"]["path"]) is not None
    *_, code = stack.member["healthcheck"]["test"]
    output_of(HCCP[0], "-c", code.replace("9464", str(stack.ports[0])), env={})


def test_an_alert_names_its_source_and_links_to_a_page_of_the_console(stack):
    (alert, *_) = stack.prometheus.ask("query", query='ALERTS{alertname="HccpIncidentOpen", source!=""}')[
        "result"
    ]
    source, link = alert["metric"]["source"], alert["metric"]["link"]
    assert source in fetch(stack.console, link.removeprefix("http://localhost:8464")).decode()
