"""Who may look and who may act, and the guards against other sites."""

import ipaddress
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlsplit

from authlib.integrations.flask_client import OAuth
from flask import Flask, Response, abort, g, redirect, render_template, request, session, url_for

from hccp_engine.errors import InputError
from hccp_engine.limits import MAX_NAME_LENGTH

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_SESSION = timedelta(hours=12)
_OPEN_TO_ALL = ("static", "plotly", "signed_in", "signed_out")
_HEADERS = {
    # The chart library sets styles from its script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Person:
    name: str
    operates: bool


@dataclass(frozen=True, kw_only=True)
class Access:
    """The options of `hccp console` that have these names.

    Attributes:
        local_user: the author of all that is done when nobody signs in.
        operators, viewers: groups, `user:NAME`, or `*` for all who sign in.
    """

    local_user: str
    host: str = "127.0.0.1"
    url: str | None = None
    published_on_loopback: bool = False
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_scope: str = "openid email profile"
    groups_claim: str = "groups"
    session_secret: str | None = field(default=None, repr=False)
    trusted_proxies: tuple[str, ...] = ()
    user_header: str = "X-Forwarded-User"
    groups_header: str = "X-Forwarded-Groups"
    operators: tuple[str, ...] = ()
    viewers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        address = urlsplit(self.url or "http://localhost")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError("--url takes the address that people open, such as https://hccp.example.com")
        stays_here = is_loopback(self.host) or self.published_on_loopback
        if not self.signs_in and not (stays_here and is_loopback(address.hostname)):
            raise InputError(
                "beyond loopback the console needs sign-in; add --oidc-issuer or --trusted-proxy"
            )
        if not self.signs_in and (self.operators or self.viewers):
            raise InputError("--operators and --viewers need sign-in; add --oidc-issuer or --trusted-proxy")
        if not stays_here and not self.url:
            raise InputError("beyond loopback the console needs --url, the address that people open")
        if self.oidc_issuer:
            self._check_oidc(self.oidc_issuer)
        if self.session_secret is not None and len(self.session_secret) < 32:
            raise InputError("HCCP_SESSION_SECRET needs at least 32 random characters")
        try:
            self.is_proxy("127.0.0.1")
        except ValueError as error:
            raise InputError(f"--trusted-proxy takes an address or a network: {error}") from None

    @property
    def signs_in(self) -> bool:
        return bool(self.oidc_issuer or self.trusted_proxies)

    def is_proxy(self, address: str) -> bool:
        networks = [ipaddress.ip_network(each) for each in self.trusted_proxies]
        return any(ipaddress.ip_address(address) in network for network in networks)

    def admit(self, name: str, identities: set[str]) -> Person | None:
        """A proxy has already chosen whom to let in. A provider may sign in anyone in the world."""
        operates = bool({"*", *identities}.intersection(self.operators))
        viewers = self.viewers or (("*",) if self.trusted_proxies else ())
        if operates or {"*", *identities}.intersection(viewers):
            return Person(name[:MAX_NAME_LENGTH], operates)
        return None

    def _check_oidc(self, issuer: str) -> None:
        if self.trusted_proxies:
            raise InputError("choose one of --oidc-issuer and --trusted-proxy")
        if not self.oidc_client_id or not self.oidc_client_secret:
            raise InputError("--oidc-issuer needs --oidc-client-id, and HCCP_OIDC_CLIENT_SECRET set")
        if not self.operators and not self.viewers:
            raise InputError("--oidc-issuer needs --operators or --viewers, which say whom to let in")
        for option, url in (("--oidc-issuer", issuer), ("--url", self.url or "http://localhost")):
            if urlsplit(url).scheme != "https" and not is_loopback(urlsplit(url).hostname or ""):
                raise InputError(f"with OIDC, {option} must start with https://")


def guard(app: Flask, access: Access) -> None:
    """Check every request, and put its `Person` in `g.person`."""
    public = urlsplit(access.url or "")
    own = [access.host] * is_loopback(access.host)
    hosts = {*_LOOPBACK_NAMES, *own, public.hostname} - {None}
    app.config.update(
        SECRET_KEY=access.session_secret or secrets.token_hex(32),
        SESSION_COOKIE_NAME="hccp_session",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=public.scheme == "https",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=_SESSION,
    )
    provider = _provider(app, access) if access.oidc_issuer else None

    @app.before_request
    def check() -> Any:
        if request.endpoint == "healthz":
            return None
        # Another site's name that resolves to this machine would make its pages ours.
        if urlsplit(f"//{request.host}").hostname not in hosts:
            abort(400, "The console doesn't go by this host name. Start it with --url set to this address.")
        if request.method not in ("GET", "HEAD"):
            _check_origin(public.netloc)
        if request.endpoint in _OPEN_TO_ALL:
            return None
        if provider and "name" not in session:
            if "X-Hccp" in request.headers:
                abort(401, "You are signed out. Reload the page to sign in.")
            # Quoted and with one slash, so that no browser reads it as another site's address.
            path = quote(f"{request.script_root}/{request.path.lstrip('/')}")
            session["next"] = f"{path}?{request.query_string.decode('latin-1')}".removesuffix("?")
            origin = f"{public.scheme}://{public.netloc}" if access.url else request.host_url.rstrip("/")
            return _from_provider(lambda: provider.authorize_redirect(origin + url_for("signed_in")))
        g.person = _person(access)
        if request.method == "POST" and not g.person.operates and request.endpoint != "sign_out":
            abort(403, "You are a viewer. Only operators can act.")
        return None

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _check_origin(public_host: str) -> None:
    """No other site's form can set a header, and no script of theirs gets leave to."""
    origin = request.headers.get("Origin")
    is_own = origin is None or urlsplit(origin).netloc in {request.host, public_host} - {""}
    if "X-Hccp" not in request.headers or not is_own:
        abort(403, "This request did not come from the console's own pages.")


def _person(access: Access) -> Person:
    if not access.signs_in:
        return Person(access.local_user, True)
    if access.oidc_issuer:
        name, identities = session["name"], set(session["identities"])
    else:
        name, groups = (
            request.headers.get(header, "").encode("latin-1").decode(errors="replace").strip()
            for header in (access.user_header, access.groups_header)
        )
        if not access.is_proxy(request.remote_addr or "") or not name:
            abort(401, "Open the console through its sign-in proxy.")
        identities = _identities([name], groups.split(","))
    return access.admit(name, identities) or abort(403, f"{name} is neither a viewer nor an operator here.")


def _identities(users: list[str], groups: list[str]) -> set[str]:
    named = {group.strip() for group in groups}
    return {f"user:{user}" for user in users} | {each for each in named if not each.startswith("user:")}


def _from_provider(ask: Any) -> Any:
    try:
        return ask()
    except OSError:
        abort(502, "The sign-in provider does not answer. Try again, or check --oidc-issuer.")
    except Exception as error:  # Authlib and its token library have no base class in common.
        abort(401, f"Signing in failed ({error}). Open the console again to retry.")


def _provider(app: Flask, access: Access) -> Any:
    provider = OAuth(app).register(
        "provider",
        client_id=access.oidc_client_id,
        client_secret=access.oidc_client_secret,
        server_metadata_url=f"{(access.oidc_issuer or '').rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": access.oidc_scope, "code_challenge_method": "S256", "default_timeout": 10},
    )

    @app.get("/~signed-in")
    def signed_in() -> Any:
        claims = _from_provider(lambda: provider.authorize_access_token()["userinfo"])
        groups = claims.get(access.groups_claim) or []
        # Anyone may type another's address or user name into a profile.
        users = [claims["sub"], *([claims["email"]] if claims.get("email_verified") is True else [])]
        identities = _identities(users, [groups] if isinstance(groups, str) else list(map(str, groups)))
        destination = session.get("next") or url_for("plants")
        session.clear()
        session["name"] = str(claims.get("email") or claims.get("preferred_username") or claims["sub"])
        # A cookie has no room for all of a large company's groups.
        session["identities"] = sorted(identities.intersection(access.operators + access.viewers))
        return redirect(destination)

    @app.post("/~sign-out")
    def sign_out() -> dict[str, str]:
        session.clear()
        return {"message": "Signed out.", "go": url_for("signed_out")}

    @app.get("/~signed-out")
    def signed_out() -> str:
        return render_template("message.html", title="Signed out", text="You have left the console.")

    return provider
