"""oidc-provider-mock on loopback. It ignores PKCE, so that is enforced here, in front of it."""

import base64
import hashlib
import threading
import warnings

import flask
import httpx2
from werkzeug.serving import make_server

with warnings.catch_warnings(record=True):
    import oidc_provider_mock


class IdentityProvider:
    def __init__(self):
        self.rewrite = {}
        """For a path, a function that changes the JSON served there."""
        self._challenge = None
        app = oidc_provider_mock.app(require_nonce=True)
        app.before_request(self._enforce_pkce)
        app.after_request(self._rewrite)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()

    def register(self, redirect_uri, method="client_secret_basic"):
        asked = {"redirect_uris": [redirect_uri], "token_endpoint_auth_method": method}
        return httpx2.post(f"{self.url}/oauth2/clients", json=asked).raise_for_status().json()

    def approve(self, authorization_url, **claims):
        """Where the provider sends the browser once a person with these claims has signed in."""
        httpx2.put(f"{self.url}/users/u1", json=claims).raise_for_status()
        return httpx2.post(authorization_url, data={"sub": "u1"}).headers["location"]

    def _enforce_pkce(self):
        request = flask.request
        if request.path == "/oauth2/authorize":
            assert request.args["code_challenge_method"] == "S256"
            self._challenge = request.args["code_challenge"]
        elif request.path == "/oauth2/token":
            hashed = hashlib.sha256(request.form["code_verifier"].encode()).digest()
            if base64.urlsafe_b64encode(hashed).decode() != f"{self._challenge}=":
                return {"error": "invalid_grant"}, 400
        return None

    def _rewrite(self, response):
        if change := self.rewrite.get(flask.request.path):
            return flask.make_response(change(response.json))
        return response
