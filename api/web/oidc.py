"""OpenID Connect's authorization code flow, with PKCE."""

import asyncio
import base64
import hashlib
import hmac
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import quote_plus

import httpx2
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet, KeySetSerialization
from joserfc.jws import JWSRegistry
from pydantic import ValidationError

from orchestrator.access.sessions import Person
from orchestrator.access.settings import OidcSettings, PrivateUrl
from orchestrator.errors import UnauthorizedError, UnavailableError, problems_of
from orchestrator.shapes import Value
from orchestrator.text import load_json, storable

_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_ALGORITHMS = (*(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")), "Ed25519")


class _Signatures(JWSRegistry):
    max_header_length = 16_384  # some providers put a chain of certificates there


class _Provider(Value):
    issuer: str
    authorization_endpoint: PrivateUrl
    token_endpoint: PrivateUrl
    jwks_uri: PrivateUrl
    userinfo_endpoint: PrivateUrl | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


@dataclass(frozen=True)
class Flow:
    """One attempt to sign in. Its secret is in the browser's cookie, so any API process can finish it."""

    settings: OidcSettings
    redirect_uri: str
    secret: str

    @property
    def state(self) -> str:
        return self._derived("state")

    async def begin(self) -> str:
        """Where to send the browser."""
        async with httpx2.AsyncClient() as http:
            provider = await self._discover(http)
        challenge = hashlib.sha256(self._derived("verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self.settings.client_id,
            "redirect_uri": self.redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", *self.settings.scopes])),
            "state": self.state,
            "nonce": self._derived("nonce"),
            "code_challenge": base64.urlsafe_b64encode(challenge).rstrip(b"=").decode(),
            "code_challenge_method": "S256",
        }
        return str(httpx2.URL(provider.authorization_endpoint).copy_merge_params(query))

    async def finish(self, code: str) -> Person:
        async with httpx2.AsyncClient() as http:
            provider = await self._discover(http)
            grant = await self._exchange(http, provider, code)
            # Never cached: people sign in rarely, and so a new key works, and an old one stops, at once.
            claims = self._verified(str(grant.get("id_token")), await _ask(http, "GET", provider.jwks_uri))
            if provider.userinfo_endpoint and _claim(claims, self.settings.groups_claim) is None:
                bearer = {"Authorization": f"Bearer {grant.get('access_token')}"}
                more = await _ask(http, "GET", provider.userinfo_endpoint, headers=bearer)
                if more.get("sub") != claims["sub"]:
                    raise UnauthorizedError("the identity provider's user info is about someone else")
                claims = more | claims
        return self._person(claims)

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()

    async def _discover(self, http: httpx2.AsyncClient) -> _Provider:
        url = self.settings.issuer.rstrip("/") + "/.well-known/openid-configuration"
        try:
            provider = _Provider.model_validate(await _ask(http, "GET", url))
        except ValidationError as error:
            raise UnavailableError(f"the identity provider's {problems_of(error, file=url)[0]}") from None
        if provider.issuer != self.settings.issuer:
            raise UnavailableError(f"oidc.issuer must be {provider.issuer!r}, as the provider spells it")
        return provider

    async def _exchange(self, http: httpx2.AsyncClient, provider: _Provider, code: str) -> dict[str, Any]:
        client_id, secret, auth = self.settings.client_id, self.settings.read_secret(), None
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self.redirect_uri,
            "code_verifier": self._derived("verifier"),
        }
        if secret and "client_secret_basic" in provider.token_endpoint_auth_methods_supported:
            auth = (quote_plus(client_id), quote_plus(secret))
        else:
            form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        return await _ask(http, "POST", provider.token_endpoint, data=form, auth=auth)

    def _verified(self, id_token: str, keys: dict[str, Any]) -> dict[str, Any]:
        client_id = self.settings.client_id
        required = jwt.JWTClaimsRegistry(
            leeway=_CLOCK_SKEW_SECONDS,
            iss={"essential": True, "value": self.settings.issuer},
            aud={"essential": True, "value": client_id},
            azp={"value": client_id},
            nonce={"essential": True, "value": self._derived("nonce")},
            sub={"essential": True},
            exp={"essential": True},
            iat={"essential": True},
        )
        registry = _Signatures(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            key_set = KeySet.import_key_set(cast(KeySetSerialization, keys))
            claims = jwt.decode(id_token, key_set, registry=registry).claims
            required.validate(claims)
        except (JoseError, ValueError, KeyError, TypeError) as error:
            raise UnauthorizedError(f"the identity provider's ID token is not valid: {error}") from None
        if claims["aud"] not in (client_id, [client_id]) and "azp" not in claims:
            raise UnauthorizedError("the identity provider's ID token has several audiences, and no azp")
        return claims

    def _person(self, claims: dict[str, Any]) -> Person:
        verified = claims.get("email_verified") not in (False, "false")
        name = storable(str((verified and claims.get("email")) or claims["sub"]), 200)
        if "@" not in name:  # which no token's name has, so the two are never confused
            name += f"@{httpx2.URL(self.settings.issuer).host}"
        groups = _claim(claims, self.settings.groups_claim)
        if groups is None:
            raise UnauthorizedError(
                f"the identity provider sent no claim {self.settings.groups_claim!r} for {name}; "
                "check the person's groups, oidc.groups_claim and oidc.scopes"
            )
        listed = groups if isinstance(groups, list) else [groups]
        mapped = tuple(group for group in self.settings.groups if group in listed)
        return Person(issuer=self.settings.issuer, subject=claims["sub"], name=name, groups=mapped)


def _claim(claims: dict[str, Any], name: str) -> object:
    """The dots in a name are part of it, as in a URL, or else lead into objects."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    return _claim(claims[outer], rest) if isinstance(claims.get(outer), dict) else None


async def _ask(http: httpx2.AsyncClient, method: str, url: str, **request: Any) -> dict[str, Any]:
    try:
        async with asyncio.timeout(_SECONDS):
            response = await http.request(method, url, timeout=None, **request)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        why = str(error) if isinstance(error, httpx2.ConnectError) else type(error).__name__
        raise UnavailableError(f"the identity provider cannot be reached at {url}: {why}") from None
    try:
        document = load_json(response.content)
    except ValueError:
        document = None
    match document:
        case dict() if response.is_success:
            return document
        case {"error": str(code)} if response.is_client_error:
            # Without the description, which might repeat the client's secret.
            raise UnauthorizedError(f"the identity provider refused: {code[:40]}")
    raise UnavailableError(f"the identity provider answered {response.status_code} at {url}, with no result")
