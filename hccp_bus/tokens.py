"""Tokens for signing in to Kafka: from an OAuth server, from a file, or signed for Amazon MSK's IAM.

Each is kept until shortly before it expires, and shared by all the clients of a process.
"""

import functools
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from kafka.net.sasl.oauth import AbstractTokenProvider

from hccp_bus.errors import Refused, Unreachable
from hccp_engine.errors import InputError

Token = tuple[str, float]
"""A token, and for how many seconds it is good."""

_REQUEST_SECONDS = 5
_USED_SHARE = 0.5  # of its life, after which a token is renewed
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], Token], extensions: tuple[str, ...] = ()) -> None:
        self._fetch, self._extensions = fetch, dict(pair.split("=", 1) for pair in extensions)
        self._lock = threading.Lock()
        self._token, self._renew_at = "", float("-inf")

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                self._token, seconds = self._fetch()
                self._renew_at = now + seconds * _USED_SHARE
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


@functools.cache
def from_file(path: Path, extensions: tuple[str, ...]) -> Tokens:
    """Whoever writes the file renews it, so it is read for each sign-in."""
    return Tokens(lambda: (path.read_text().strip(), 0), extensions)


@functools.cache
def from_server(
    url: str, client: str, secret: str, scope: str | None, authority: Path | None, extensions: tuple[str, ...]
) -> Tokens:
    """OAuth's client credentials grant."""
    import requests
    from authlib.integrations.requests_client import OAuth2Session, OAuthError

    def fetch() -> Token:
        try:
            with OAuth2Session(client, secret, scope=scope) as session:
                reply = session.fetch_token(
                    url,
                    grant_type="client_credentials",
                    timeout=_REQUEST_SECONDS,
                    verify=str(authority) if authority else True,
                )
            return reply["access_token"], float(reply.get("expires_in", 60))
        except OAuthError as error:
            raise Refused(
                f"the OAuth server refused {client!r} ({error.error}); check its secret and --oauth-scope"
            ) from None
        except requests.exceptions.SSLError:
            raise Refused(
                "the OAuth server's certificate is not trusted; give its authority with --oauth-ca"
            ) from None
        except (requests.RequestException, LookupError, ValueError, TypeError) as error:
            raise Unreachable(
                f"the OAuth server gave no token ({type(error).__name__}); check --oauth-token-url"
            ) from None

    return Tokens(fetch, extensions)


@functools.cache
def for_msk(servers: str) -> Tokens:
    """Signed with the credentials that the AWS SDK finds, for the brokers' region or else the SDK's."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped, unused-ignore]
        from botocore import exceptions, session  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InputError('MSK IAM needs its extra: in the checkout, pip install ".[msk]"') from None
    named = _MSK_REGION.search(servers)
    region = named[1] if named else session.Session().get_config_variable("region")
    if not region:
        raise InputError("the brokers' names don't show their AWS region; set AWS_DEFAULT_REGION")

    def fetch() -> Token:
        try:
            token, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise Refused(f"can't sign in to MSK ({error}); check the AWS credentials") from None
        # The role's own credentials may expire sooner than the token says, and signing is cheap.
        return token, min(expiry_ms / 1000 - time.time(), 60)

    return Tokens(fetch)
