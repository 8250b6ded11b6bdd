"""TLS, mutual TLS, SCRAM and OAuth against the real broker."""

import base64
import json
import logging
import os
import ssl
import threading
import uuid
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.commands import error_line, hccp, wait_until
from support.secure_kafka import PASSWORD, pkcs8, secure_kafka

from consumers.tools.doctor import examine
from hccp_bus import clients
from hccp_bus.errors import Refused, Unreachable
from hccp_bus.messages import Label
from hccp_bus.reader import Reader
from hccp_bus.settings import Settings
from hccp_bus.topics import LABELS, create_topics
from hccp_cli.commands.topics import all_topics
from hccp_engine.errors import InputError
from producers.publisher import Publisher

pytestmark = pytest.mark.kafka
FACTORIES = [clients.admin, clients.consumer, clients.producer]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with secure_kafka(tmp_path_factory.mktemp("certificates")) as secure:
        secure.add_user("plant")
        secure.allow("plant", [("TOPIC", "test-*", "ALL")])
        wait_until(lambda: signs_in(settings_for(secure, "SCRAM")))
        yield secure


def signs_in(settings):
    try:
        clients.admin(settings).close()
    except Refused:
        return False
    return True


def settings_for(secure, listener):
    folder = secure.folder
    extra = {
        "TLS": {},
        "MTLS": {"tls_cert": folder / "client.pem", "tls_key": folder / "client.key"},
        "SCRAM": {"sasl_username": "plant", "sasl_password": PASSWORD},
    }[listener]
    prefix = f"test-{uuid.uuid4().hex}"
    return Settings(
        bootstrap_servers=secure.kafka.address(listener), prefix=prefix, tls_ca=folder / "ca.pem", **extra
    )


@pytest.mark.parametrize(
    ("listener", "change"), [("TLS", {}), ("MTLS", {}), ("SCRAM", {}), ("SCRAM", {"sasl_mechanism": "PLAIN"})]
)
def test_a_label_goes_through_and_no_log_holds_the_password(secure, listener, change, caplog):
    caplog.set_level(logging.DEBUG)
    settings = replace(settings_for(secure, listener), **change)
    create_topics(settings, [LABELS])
    with Publisher(settings, LABELS) as publisher:
        publisher.send(Label("pump", 1, 2, "normal"))
    with Reader(settings, LABELS) as reader:
        assert [record.key for record in reader.catch_up()] == [b"pump"]
    assert "bootstrap_servers" in caplog.text, "the client's settings are logged, so the next check can fail"
    assert PASSWORD not in caplog.text + repr(settings) + repr(settings.connection())


@pytest.mark.parametrize("factory", FACTORIES)
@pytest.mark.parametrize(
    ("listener", "change", "words"),
    [
        ("TLS", {"tls_ca": "stranger-ca.pem"}, "not trusted.*--tls-ca .*stranger-ca.pem holds"),
        ("TLS", {"tls_ca": None, "tls": True}, "not trusted.*--tls-ca"),
        ("TLS", {"bootstrap_servers": "localhost"}, "another host name"),
        ("MTLS", {"tls_cert": None, "tls_key": None}, "client certificate.*--tls-cert"),
        ("MTLS", {"tls_cert": "stranger.pem", "tls_key": None}, "client certificate.*--tls-cert"),
        ("SCRAM", {"sasl_password": "wrong"}, "refused the password of 'plant'"),
        ("SCRAM", {"sasl_username": "nobody"}, "refused the password of 'nobody'"),
        ("SCRAM", {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256|and --sasl-mechanism"),
    ],
)
def test_wrong_credentials_are_refused_with_the_cause(secure, factory, listener, change, words):
    settings = settings_for(secure, listener)
    change = {name: secure.folder / v if str(v).endswith(".pem") else v for name, v in change.items()}
    if "bootstrap_servers" in change:
        change["bootstrap_servers"] = settings.bootstrap_servers.replace("127.0.0.1", "localhost")
    threads = set(threading.enumerate())
    with pytest.raises(Refused, match=words):
        factory(replace(settings, **change), bootstrap_timeout_ms=30_000)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("listener", ["TLS", "PLAINTEXT"])
def test_the_wrong_protocol_for_a_port_points_at_the_tls_options(secure, listener):
    settings = Settings(bootstrap_servers=secure.kafka.address(listener), tls=listener == "PLAINTEXT")
    with pytest.raises(Unreachable, match="TLS"):
        clients.admin(settings, bootstrap_timeout_ms=500)


def test_the_command_takes_a_password_from_a_variable_or_a_file_and_never_shows_it(secure, tmp_path):
    settings = settings_for(secure, "SCRAM")
    create_topics(settings)
    (tmp_path / "password").write_text(PASSWORD + "\n")
    command = ["tail", "--no-follow", "--tls-ca", settings.tls_ca, "--sasl-username", "plant"]

    assert hccp(*command, bus=settings, env={"HCCP_SASL_PASSWORD": PASSWORD}).returncode == 0
    assert hccp(*command, "--sasl-password-file", tmp_path / "password", bus=settings).returncode == 0
    wrong = hccp(*command, bus=settings, env={"HCCP_SASL_PASSWORD": PASSWORD + "!"})
    assert "refused the password" in error_line(wrong)
    assert PASSWORD not in wrong.stdout + wrong.stderr


def test_an_encrypted_key_needs_its_password(secure, tmp_path):
    (tmp_path / "key").write_bytes(pkcs8((secure.folder / "client.key").read_bytes(), PASSWORD))
    settings = replace(settings_for(secure, "MTLS"), tls_key=tmp_path / "key")
    with pytest.raises(InputError, match="HCCP_TLS_KEY_PASSWORD"):
        clients.admin(settings)
    with closing(clients.admin(replace(settings, tls_key_password=PASSWORD))) as admin:
        assert admin.describe_cluster()["brokers"]


def test_a_user_without_acls_is_told_so(secure):
    settings = replace(settings_for(secure, "SCRAM"), prefix="private")
    with pytest.raises(Refused, match="Create ACL"):
        create_topics(settings)
    create_topics(secure.root(prefix="private"))
    with pytest.raises(Refused, match="ACLs"):
        Reader(settings, LABELS)


@pytest.fixture
def oauth(secure):
    """Settings for a token server on loopback, and the tokens that it has issued, each good for 3 s."""
    issued = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            known = (
                self.headers["Authorization"]
                == "Basic " + base64.b64encode(f"plant:{PASSWORD}".encode()).decode()
            )
            reply = {"error": "invalid_client"}
            if known and "grant_type=client_credentials" in form:
                issued.append(secure.token("plant", 3, "kafka" if "scope=kafka" in form else "other"))
                reply = {"access_token": issued[-1], "token_type": "Bearer", "expires_in": 2}
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url, servers = f"http://127.0.0.1:{server.server_port}/token", secure.kafka.address("OAUTH")
        yield (
            replace(
                settings_for(secure, "SCRAM"),
                bootstrap_servers=servers,
                oauth_token_url=url,
                oauth_scope="kafka",
            ),
            issued,
        )
        server.shutdown()


def test_oauth_tokens_are_fetched_shared_renewed_and_never_logged(oauth, caplog):
    caplog.set_level(logging.DEBUG, "kafka")
    settings, issued = oauth
    create_topics(settings, [LABELS])
    with Publisher(settings, LABELS) as publisher, Reader(settings, LABELS) as reader:
        wait_until(lambda: reader.poll(0.1) or len(issued) >= 4)  # The first token has expired by now.
        publisher.send(Label("pump", 1, 2, "normal"))
        assert [record.key for record in wait_until(lambda: reader.poll(0.1))] == [b"pump"]
    assert not any(secret in caplog.text for secret in (PASSWORD, *issued))


def test_what_is_wrong_with_an_oauth_sign_in_is_named(oauth, secure, tmp_path):
    settings, _ = oauth
    with pytest.raises(Refused, match="OAuth server refused 'plant'"):
        clients.admin(replace(settings, sasl_password="wrong"))
    with pytest.raises(Refused, match="refused the OAUTHBEARER token"):
        clients.admin(replace(settings, oauth_scope="other"))
    with pytest.raises(InputError, match="https://"):
        replace(settings, oauth_token_url="http://login.example/token")
    (tmp_path / "token").write_text(secure.token("plant") + "\n")
    options = "--tls-ca", settings.tls_ca, "--oauth-token-file", tmp_path / "token"
    assert hccp("topics", "create", *options, bus=settings).returncode == 0


def test_the_token_for_msk_is_signed_for_the_brokers_region(monkeypatch, tmp_path):
    """No connection is made: MSK's brokers check the signature with Amazon's own service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "EC2_METADATA_DISABLED": "true"}
    for name, value in (made_up | {"CONFIG_FILE": tmp_path / "none"}).items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    servers = "b-1.plant.c2.kafka.eu-west-1.amazonaws.com:9098"
    config = Settings(bootstrap_servers=servers, sasl_mechanism="AWS_MSK_IAM").connection()
    assert (config["security_protocol"], config["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    signed = base64.urlsafe_b64decode(config["sasl_oauth_token_provider"].token() + "==").decode()
    assert "Credential=MADEUP" in signed and "eu-west-1%2Fkafka-cluster" in signed
    with pytest.raises(InputError, match="AWS_DEFAULT_REGION"):
        Settings(bootstrap_servers="127.0.0.1:9098", sasl_mechanism="AWS_MSK_IAM").connection()


def test_authorities_are_not_held_to_the_strict_rules_of_python_3_13(monkeypatch):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda **_: strict)
    context = Settings(tls=True).connection()["ssl_context"]
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED


def test_the_doctor_names_the_acls_that_a_member_lacks(secure):
    settings = settings_for(secure, "SCRAM")
    secure.allow("plant", [("TOPIC", "ward.*", "READ")])
    create_topics(secure.root(prefix="ward"), all_topics())
    findings = [
        each for each in examine(replace(settings, prefix="ward"), all_topics()) if each.level != "ok"
    ]
    text = "\n".join(map(" ".join, findings))
    for words in (
        "fault this user lacks Write on ward.journal",
        "warning this user lacks Delete on ward.catalog",
    ):
        assert words in text
    assert "ward.scorers-*" in text and "join the group ward.scorers" in text and "ward.sensors" not in text
