"""One real broker for each process of the run, and topics of its own for each test.

HCCP_TEST_BROKER chooses the broker: `docker`, `local`, or the `host:port` of one that is running. By default
it is a container where a Docker engine answers, and otherwise the local broker. Tests never skip.
"""

import os
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import hypothesis
import pytest

from hccp_bus.settings import Settings

hypothesis.settings.register_profile(
    "hccp",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("hccp")

# The developer's own settings must not steer the commands under test, least of all to a real cluster.
for name in list(os.environ):
    if name.startswith("HCCP_") and not name.startswith(("HCCP_TEST_", "HCCP_MAVEN_", "HCCP_CHAOS_")):
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)


def docker_answers():
    if not os.environ.get("DOCKER_HOST") and not Path("/var/run/docker.sock").exists():
        return False
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except docker.errors.DockerException, OSError:
        return False


@contextmanager
def kafka_container():
    """Apache's own image, in the version of the local broker and of Compose."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    from hccp_bus.local.jars import KAFKA_VERSION
    from hccp_bus.local.processes import LOOPBACK, free_port

    port = free_port()
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}").with_bind_ports(9092, port)
    settings = {
        "NODE_ID": "1",
        "PROCESS_ROLES": "broker,controller",
        "CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
        "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "INTER_BROKER_LISTENER_NAME": "INSIDE",
        "LISTENERS": "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
        "ADVERTISED_LISTENERS": f"OUTSIDE://{LOOPBACK}:{port},INSIDE://localhost:9094",
        "LISTENER_SECURITY_PROTOCOL_MAP": "OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
        "AUTO_CREATE_TOPICS_ENABLE": "false",
        "GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
        "GROUP_MIN_SESSION_TIMEOUT_MS": "1000",
        "OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
        "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
        "TRANSACTION_STATE_LOG_MIN_ISR": "1",
        "TRANSACTION_STATE_LOG_NUM_PARTITIONS": "3",
    }
    for name, value in settings.items():
        container.with_env(f"KAFKA_{name}", value)
    with container.waiting_for(LogMessageWaitStrategy("Kafka Server started")):
        yield f"{LOOPBACK}:{port}"


@pytest.fixture(scope="session")
def broker():
    """The bootstrap servers of the shared broker. A test that stops a broker starts its own `LocalKafka`."""
    choice = os.environ.get("HCCP_TEST_BROKER") or ("docker" if docker_answers() else "local")
    if choice == "docker":
        with kafka_container() as servers:
            yield servers
    elif choice == "local":
        from hccp_bus.local.cluster import LocalKafka

        with LocalKafka() as kafka:
            yield kafka.bootstrap_servers
    else:
        yield choice


@pytest.fixture
def bus(broker):
    """Settings with a fresh prefix. No topic exists yet."""
    return Settings(bootstrap_servers=broker, prefix=f"test-{uuid.uuid4().hex[:12]}")
