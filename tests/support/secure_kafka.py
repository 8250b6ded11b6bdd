"""A real broker with TLS, mutual TLS, SCRAM and OAuth listeners, Kafka's authorizer, and certificates."""

import json
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from joserfc import jwt
from joserfc.jwk import RSAKey
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from hccp_bus import clients
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.settings import Settings

PASSWORD = "correct-horse-4711"
_OAUTH = "org.apache.kafka.common.security.oauthbearer"


@dataclass
class SecureKafka:
    """`folder` holds ca.pem, client.pem, client.key, and another CA's stranger-ca.pem and stranger.pem."""

    kafka: LocalKafka
    folder: Path
    key: RSAKey

    def token(self, user, seconds=60, audience="kafka"):
        claims = {
            "sub": user,
            "aud": audience,
            "iss": "plant",
            "iat": int(time.time()),
            "exp": int(time.time()) + seconds,
        }
        return jwt.encode({"alg": "RS256", "kid": "test"}, claims, self.key)

    def root(self, **details):
        return Settings(bootstrap_servers=self.kafka.bootstrap_servers, **details)

    def add_user(self, name, mechanism=ScramMechanism.SCRAM_SHA_512):
        with closing(clients.admin(self.root())) as admin:
            admin.alter_user_scram_credentials([UserScramCredentialUpsertion(name, mechanism, PASSWORD)])

    def allow(self, user, rules):
        """Each rule is (resource type, name, operation). A name that ends in * is a prefix."""
        acls = [
            ACL(
                f"User:{user}",
                "*",
                ACLOperation[operation],
                ACLPermissionType.ALLOW,
                ResourcePattern(
                    ResourceType[kind],
                    name.removesuffix("*"),
                    ACLResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
                ),
            )
            for kind, name, operation in rules
        ]
        with closing(clients.admin(self.root())) as admin:
            assert not admin.create_acls(acls)["failed"]


@contextmanager
def secure_kafka(folder):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "stranger-ca.pem")
    stranger.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(folder / "stranger.pem")
    client = authority.issue_cert("client.test", common_name="client")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    # The certificate names the address and not "localhost", which gives the tests a wrong host name to try.
    server = authority.issue_cert("127.0.0.1")
    (folder / "broker.pem").write_bytes(
        pkcs8(server.private_key_pem.bytes()) + server.cert_chain_pems[0].bytes()
    )
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]+).*$/$1/",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.scram.sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.scram.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_plant="{PASSWORD}";'
        ),
        "listener.name.scram.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": f"{_OAUTH}.OAuthBearerLoginModule required;",
        "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": (
            f"{_OAUTH}.OAuthBearerValidatorCallbackHandler"
        ),
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": "2000",
        "sasl.oauthbearer.jwks.endpoint.url": (folder / "jwks.json").as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "plant",
        "sasl.oauthbearer.clock.skew.seconds": "0",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client",
    }
    listeners = {"TLS": "SSL", "MTLS": "SSL", "SCRAM": "SASL_SSL", "OAUTH": "SASL_SSL"}
    key = RSAKey.generate_key(2048, {"kid": "test", "alg": "RS256", "use": "sig"})
    (folder / "jwks.json").write_text(json.dumps({"keys": [key.as_dict(private=False)]}))
    allowed = {"org.apache.kafka.sasl.oauthbearer.allowed.urls": (folder / "jwks.json").as_uri()}
    with LocalKafka(listeners=listeners, properties=properties, java_properties=allowed) as kafka:
        yield SecureKafka(kafka, folder, key)


def pkcs8(key, password=None):
    from cryptography.hazmat.primitives import serialization as s

    encryption = s.BestAvailableEncryption(password.encode()) if password else s.NoEncryption()
    return s.load_pem_private_key(key, None).private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, encryption)
