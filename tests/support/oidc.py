"""The least of an OpenID Connect provider: the code flow with PKCE, for whoever `claims` describes."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from flask import Flask, redirect, request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server


@contextmanager
def provider(client, secret):
    """Gives an object with the `issuer`, and the `claims` and the `key` of the tokens to come."""
    app, published, asked = Flask(__name__), RSAKey.generate_key(2048), {}
    server = make_server("127.0.0.1", 0, app, threaded=True)
    issuer = f"http://localhost:{server.server_port}"
    state = SimpleNamespace(issuer=issuer, claims={}, key=published)

    @app.get("/.well-known/openid-configuration")
    def configuration():
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        return {"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in paths.items()}

    @app.get("/keys")
    def keys():
        return {"keys": [published.as_dict(private=False, kid="k")]}

    @app.get("/authorize")
    def authorize():
        asked.update(request.args)
        return redirect(f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")

    @app.post("/token")
    def token():
        assert (request.authorization.username, request.authorization.password) == (client, secret)
        assert create_s256_code_challenge(request.form["code_verifier"]) == asked["code_challenge"]
        now = int(time.time())
        claims = {"iss": issuer, "aud": client, "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        signed = jwt.encode({"alg": "RS256", "kid": "k"}, claims | state.claims, state.key)
        return {"access_token": "a", "token_type": "Bearer", "id_token": signed}

    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield state
    finally:
        server.shutdown()
        server.server_close()
