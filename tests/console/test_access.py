"""Who gets in. The guards need no Kafka, so most cases use the application alone."""

import pytest
from joserfc.jwk import RSAKey
from playwright.sync_api import expect
from support import oidc

from hccp_bus.settings import Settings
from hccp_console.access import Access
from hccp_console.app import create_app
from hccp_console.plant import Plant
from hccp_engine.errors import InputError

OIDC = {"oidc_issuer": "https://id.example.com", "oidc_client_id": "c", "oidc_client_secret": "s"}
FORM = {"action": "acknowledge", "target": "i"}
# A request that passes every guard ends here, since these plants follow no Kafka.
PASSED = 503


def client(**options):
    plant = Plant(Settings(bootstrap_servers="127.0.0.1:1"))
    return create_app([plant], Access(local_user="me", **options)).test_client()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host": "0.0.0.0"}, "needs sign-in"),
        ({"host": ""}, "needs sign-in"),
        ({"url": "https://hccp.example.com"}, "needs sign-in"),
        ({"host": "0.0.0.0", "published_on_loopback": True, "url": "http://plant:8464"}, "needs sign-in"),
        ({"operators": ("ops",)}, "need sign-in"),
        ({"host": "0.0.0.0", "trusted_proxies": ("127.0.0.2",)}, "needs --url"),
        ({"trusted_proxies": ("proxy",)}, "an address or a network"),
        (OIDC, "whom to let in"),
        (OIDC | {"viewers": ("*",), "url": "http://hccp.example.com"}, "https://"),
        (OIDC | {"viewers": ("*",), "oidc_client_secret": None}, "HCCP_OIDC_CLIENT_SECRET"),
    ],
)
def test_settings_that_would_leave_it_open_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        Access(local_user="me", **options)


def test_foreign_hosts_and_other_sites_requests_are_refused():
    console = client()
    own = console.get("/hccp/", headers={"Host": "127.0.0.1:8464"})
    assert own.status_code == 200
    assert "frame-ancestors 'none'" in own.headers["Content-Security-Policy"]
    for host in ("other.example", "localhost.other.example", "localhost@other.example"):
        assert console.get("/hccp/", headers={"Host": host}).status_code == 400
    assert console.get("/healthz", headers={"Host": "a-pod"}).status_code == 200
    for headers, status in [
        ({}, 403),
        ({"Origin": "http://localhost"}, 403),
        ({"X-Hccp": "new", "Origin": "http://other.example"}, 403),
        ({"X-Hccp": "new", "Origin": "http://localhost:3000"}, 403),
        ({"X-Hccp": "new", "Origin": "null"}, 403),
        ({"X-Hccp": "new", "Origin": "http://localhost"}, PASSED),
    ]:
        assert console.post("/hccp/act", data=FORM, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("peer", "user", "groups", "looks", "acts"),
    [
        ("127.0.0.2", "ann", "staff, ops", 200, PASSED),
        ("127.0.0.2", "bo", "", 200, PASSED),
        ("127.0.0.2", "cy", "staff", 200, 403),
        ("127.0.0.2", "ops", "user:bo", 200, 403),
        ("127.0.0.2", "", "ops", 401, 401),
        ("127.0.0.3", "ann", "ops", 401, 401),
    ],
)
def test_a_trusted_proxy_tells_viewers_from_operators(peer, user, groups, looks, acts):
    console = client(trusted_proxies=("127.0.0.2/32",), operators=("ops", "user:bo"))
    headers = {"X-Forwarded-User": user, "X-Forwarded-Groups": groups, "X-Hccp": "new"}
    request = {"headers": headers, "environ_base": {"REMOTE_ADDR": peer}}
    assert console.get("/hccp/", **request).status_code == looks
    assert console.post("/hccp/act", data=FORM, **request).status_code == acts


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("act", {"action": "explode", "target": "i"}),
        ("act", FORM | {"until": "soon"}),
        ("act", FORM | {"for": "a while"}),
        ("act", FORM | {"text": "x" * 3_000}),
        ("label", {"source": "a", "start": "1", "end": "2"}),
    ],
)
def test_a_bad_form_is_explained(path, form):
    reply = client().post(f"/hccp/{path}", data=form, headers={"X-Hccp": "new", "Accept": "application/json"})
    assert reply.status_code == 400
    assert reply.json["message"]


def test_oidc_signs_in_operators_and_viewers_and_nobody_else(room, page):
    incident = room.incident("signed")
    with oidc.provider("hccp", "secret") as provider:
        options = ["--oidc-issuer", provider.issuer, "--oidc-client-id", "hccp", "--viewers", "staff"]
        options += ["--operators", "ops,user:boss@example.com"]
        address = room.console(*options, env={"HCCP_OIDC_CLIENT_SECRET": "secret"})

        def sign_in(name, *groups, **more):
            provider.claims = {"sub": name, "email": f"{name}@example.com", "groups": groups} | more
            page.context.clear_cookies()
            return page.goto(f"{address}/incidents?q={incident.source}")

        assert sign_in("stranger").status == 403
        page.context.clear_cookies()
        assert page.goto(address.replace(room.bus.prefix, "%09/127.0.0.1:1")).url.endswith(
            "/%09/127.0.0.1%3A1"
        )
        assert [sign_in("boss", email_verified=each).status for each in (False, True)] == [403, 200]
        for wrong in ({"aud": "another"}, {"iss": "http://localhost"}, {"nonce": "old"}, {"exp": 1}):
            assert sign_in("ann", "ops", **wrong).status == 401, wrong
        sign_in("cy", "staff")
        page.locator("a[data-row]").click()
        expect(page.locator("h1")).to_contain_text("signed")
        assert not page.locator("main form").count()
        form = {"action": "acknowledge", "target": incident.incident}
        assert page.request.post(f"{address}/act", form=form, headers={"X-Hccp": "new"}).status == 403
        sign_in("ann", "ops")
        page.locator("a[data-row]").click()
        page.get_by_role("button", name="Acknowledge").click()
        room.becomes(incident, acknowledged_by="ann@example.com")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Signed out")
        assert page.request.get(f"{address}/trends", headers={"X-Hccp": "new"}).status == 401
        provider.key = RSAKey.generate_key(2048)
        assert sign_in("ann", "ops").status == 401
