"""The ACLs in docs/security.md are enough for each role, under Kafka's own authorizer."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from support.commands import error_line, hccp, wait_until
from support.pumps import member, pump_model, pumps, write_csv
from support.records import messages_of
from support.secure_kafka import PASSWORD, secure_kafka

from hccp_bus.settings import Settings
from hccp_engine import save_model

PAGE = Path(__file__).parents[2] / "docs" / "security.md"


def documented_rules():
    rules = defaultdict(list)
    for role, kind, names, operations in re.findall(
        r"^\| (\w+) \| (\w+) \| (`hccp.*`) \| (.*) \|$", PAGE.read_text(), re.M
    ):
        for name in re.findall("`(.*?)`", names):
            rules[role] += [
                (constant(kind), name, constant(operation)) for operation in operations.split(", ")
            ]
    return rules


def constant(word):
    return re.sub("(?<=.)(?=[A-Z])", "_", word).upper()


@pytest.mark.kafka
def test_each_role_can_do_its_work_and_a_watcher_cannot_label(tmp_path):
    rules = documented_rules()
    rules["replayer"] = rules["plant"] + rules["labeller"]
    rules["writer"] = [rule for rule in rules["labeller"] if rule[2] == "WRITE"]
    model, env = pump_model(), {"HCCP_SASL_PASSWORD": PASSWORD, "HCCP_TLS_CA": str(tmp_path / "ca.pem")}
    save_model(model, tmp_path / "pumps.hccp")
    with secure_kafka(tmp_path) as secure:
        for role, its_rules in rules.items():
            secure.add_user(role)
            secure.allow(role, its_rules)
        bus = Settings(bootstrap_servers=secure.kafka.address("SCRAM"))

        def run(role, *arguments):
            result = hccp(*arguments, "--sasl-username", role, bus=bus, env=env)
            assert result.returncode == 0, result.stderr
            return result

        run("admin", "topics", "create", "--partitions", 1)
        assert "warning" not in run("member", "doctor").stdout
        with member(bus, model, "--sasl-username", "member", env=env):
            run(
                "replayer",
                "replay",
                write_csv(tmp_path / "pumps.csv", pumps(["pump"])),
                "--label-delay",
                "end",
            )
            wait_until(lambda: len(messages_of(secure.root(), "alarms")) == 120)
            (incident, *_) = messages_of(secure.root(), "incidents")
            run("labeller", "label", "--incident", incident.incident, "leak")
            run("replayer", "replay", write_csv(tmp_path / "later.csv", pumps(["later"], rows=5)))
            assert messages_of(secure.root(), "alarms")[-1].position > 0, "the member learnt from the labels"
        assert run("watcher", "tail", "--no-follow").stdout
        run("auditor", "verify", tmp_path / "pumps.hccp")
        run("auditor", "export", "--out", tmp_path / "export.csv")
        run("auditor", "classes", "show")
        run("writer", "label", "pump", "leak", "--from=0", "--to=1")
        refused = hccp(
            "label", "pump", "leak", "--from=0", "--to=1", "--sasl-username=watcher", bus=bus, env=env
        )
        assert "ACLs" in error_line(refused)
