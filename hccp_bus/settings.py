"""Where Kafka is, how to sign in to it, and what our topics are called."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hccp_engine.errors import InputError

Format = Literal["msgpack", "json"]
Mechanism = Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER", "AWS_MSK_IAM"]

_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_SERVER = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?")
_TOKEN_URL = re.compile(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?/")


class Secret(str):
    """Text with no repr. kafka-python logs the repr of its settings at debug level."""

    def __repr__(self) -> str:
        return "<secret>"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every Kafka command needs.

    Attributes:
        bootstrap_servers: `host:port`, several joined by commas.
        tls: None turns TLS on when there is a certificate or a sign-in.
        tls_ca: the authorities to trust, in PEM; by default the system's.
        tls_cert: this client's certificate, for mutual TLS. It holds the key too unless `tls_key` does.
        sasl_username, sasl_password: with `oauth_token_url`, the OAuth client's id and secret.
        oauth_extensions: `name=value`, for the broker.
    """

    bootstrap_servers: str = "localhost:9092"
    prefix: str = "hccp"
    format: Format = "msgpack"
    tls: bool | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_key_password: str | None = None
    sasl_mechanism: Mechanism = "SCRAM-SHA-512"
    sasl_username: str | None = None
    sasl_password: str | None = None
    oauth_token_url: str | None = None
    oauth_token_file: Path | None = None
    oauth_scope: str | None = None
    oauth_ca: Path | None = None
    oauth_extensions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("tls_key_password", "sasl_password"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, Secret(value))
        if not _PREFIX.fullmatch(self.prefix):
            raise InputError(
                f"--prefix takes up to 200 letters, digits, '.', '_' or '-', not {self.prefix!r}"
            )
        for server in self.servers:
            match = _SERVER.fullmatch(server)
            if not match or int(match["port"] or 0) > 65535:
                # The text is not echoed, because a URL may hold a password.
                raise InputError(
                    "--bootstrap-servers takes host:port, several joined by commas, with no scheme"
                )
        if self.tls is False and (self.tls_ca or self.tls_cert):
            raise InputError("--no-tls contradicts --tls-ca and --tls-cert; drop one or the other")
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs the certificate that goes with it; add --tls-cert")
        if self.sasl_username and not self.sasl_password:
            raise InputError(
                "--sasl-username needs a password; set HCCP_SASL_PASSWORD or --sasl-password-file"
            )
        if self.sasl_password and not self.sasl_username:
            raise InputError("a SASL password is set but no user name; add --sasl-username")
        self._check_oauth()

    def _check_oauth(self) -> None:
        if self.oauth_token_url or self.oauth_token_file:
            object.__setattr__(self, "sasl_mechanism", "OAUTHBEARER")
        if self.sasl_mechanism == "OAUTHBEARER" and bool(self.oauth_token_url) == bool(self.oauth_token_file):
            raise InputError("OAuth takes one of --oauth-token-url and --oauth-token-file")
        if self.oauth_token_url and not _TOKEN_URL.match(self.oauth_token_url):
            raise InputError("--oauth-token-url must start with https://, since the secret is sent there")
        if self.oauth_token_url and not self.sasl_username:
            raise InputError(
                "--oauth-token-url needs the client's id in --sasl-username, and its secret as the password"
            )
        if not all("=" in pair for pair in self.oauth_extensions):
            raise InputError("--oauth-extension takes NAME=VALUE")

    @property
    def uses_token(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @property
    def uses_tls(self) -> bool:
        wanted = self.tls_ca or self.tls_cert or self.sasl_username or self.uses_token
        return bool(wanted) if self.tls is None else self.tls

    def topic(self, name: str) -> str:
        """The full name of a topic, group or transactional id: `topic("alarms")` is `hccp.alarms`."""
        return f"{self.prefix}.{name}"

    def connection(self) -> dict[str, Any]:
        """The part of kafka-python's settings that every kind of client shares."""
        config: dict[str, Any] = {"bootstrap_servers": self.servers}
        protocol = "PLAINTEXT"
        if self.uses_tls:
            protocol = "SSL"
            config["ssl_context"] = self._tls_context()
        if self.uses_token:
            protocol = f"SASL_{protocol}"
            config["sasl_mechanism"] = "OAUTHBEARER"
            config["sasl_oauth_token_provider"] = tokens = self._tokens()
            tokens.token()  # Within the client, a failure would show only as a timeout.
        elif self.sasl_username:
            protocol = f"SASL_{protocol}"
            config["sasl_mechanism"] = self.sasl_mechanism
            config["sasl_plain_username"] = self.sasl_username
            config["sasl_plain_password"] = self.sasl_password
        return config | {"security_protocol": protocol}

    def _tokens(self) -> Any:
        from hccp_bus import tokens  # It loads the Kafka client, which `hccp --help` doesn't need.

        if self.oauth_token_file:
            return tokens.from_file(self.oauth_token_file, self.oauth_extensions)
        if self.oauth_token_url:
            client = self.sasl_username, self.sasl_password, self.oauth_scope
            return tokens.from_server(self.oauth_token_url, *client, self.oauth_ca, self.oauth_extensions)
        return tokens.for_msk(self.bootstrap_servers)

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise InputError(
                f"can't read --tls-ca {self.tls_ca} as PEM certificates: {error.strerror}"
            ) from None
        # Python's strict mode refuses authorities that Kafka's other clients take, such as Strimzi's.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.tls_cert:
            try:
                # With no password at all, OpenSSL would stop and ask for one on the terminal.
                context.load_cert_chain(self.tls_cert, self.tls_key, self.tls_key_password or "")
            except OSError as error:
                raise InputError(
                    f"can't load --tls-cert {self.tls_cert} and its key: {error.strerror}; both must be PEM, "
                    "and an encrypted key needs HCCP_TLS_KEY_PASSWORD or --tls-key-password-file"
                ) from None
        return context
