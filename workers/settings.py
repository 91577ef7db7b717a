"""The operator's settings: `trialyard.toml`, and the keys in the environment."""

import os
import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import httpx2
from pydantic import Field, StrictInt, ValidationError, field_validator, model_validator

from orchestrator.access.settings import OidcSettings, SignIn
from orchestrator.errors import BadInputError, choices, problems_of
from orchestrator.lifecycle.views import Notice
from orchestrator.providers.catalogue import REPLAY, TARGET
from orchestrator.providers.kinds import APIS, Api, Kind
from orchestrator.providers.model_traits import Traits, traits_of
from orchestrator.providers.price_list import list_provider_at, list_providers
from orchestrator.providers.prices import PriceOverride
from orchestrator.shapes import Input, Name
from workers.hosts.settings import HostPattern, HostSettings
from workers.sandbox.settings import SandboxSettings
from workers.targets.settings import HeaderName, TargetSettings
from workers.webhooks_settings import Alerting, Variable

DEFAULT_FILE = Path("trialyard.toml")

_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_CLOUD_PRICES = {"azure": "azure", "bedrock": "aws", "vertex": "google"}
_KINDS_WITH = {
    "identity": tuple(_CLOUD_PRICES),
    "region": ("bedrock", "vertex"),
    "project": ("vertex",),
    "api_version": ("azure",),
    "list_models": tuple(_VENDOR_URLS),
}
_REGION = r"[a-z0-9-]{1,40}"
_HEADER_SAFE = re.compile(r"[!-~]+")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_OWN_HEADERS = re.compile(
    r"host|accept(-encoding)?|content-.*|transfer-encoding|connection|user-agent|anthropic-version|x-trialyard-.*"
)

Allowance = Annotated[StrictInt, Field(ge=1, le=10**12)]


class ProviderSettings(Input):
    kind: Kind
    base_url: str
    api: Api | None = None
    """Left out, OpenAI's two APIs are chosen between by the host and the model."""
    api_key_env: str | None = None
    headers: dict[HeaderName, str] = {}
    headers_env: dict[HeaderName, Variable] = {}
    """Headers whose values are secret, each with the variable that holds it."""
    identity: Literal["environment", "machine"] | None = None
    """In place of a key: credentials from variables and files, or from the cloud's metadata service."""
    region: str | None = Field(default=None, pattern=f"^{_REGION}$")
    project: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}$")
    api_version: str | None = Field(default=None, pattern=r"^[A-Za-z0-9.-]{1,40}$")
    """With it, Azure's deployment paths are used in place of its v1 API."""
    deployments: dict[str, str] = {}
    """The priced model behind each name that stands for one."""
    models: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The only models that a job may name."""
    prices: dict[str, PriceOverride] = {}
    price_list: str | None = None
    lifecycle: dict[str, Notice] = {}
    list_models: bool | None = None
    """Whether to ask it which models are retiring. Left out, only the vendors' own hosts are asked."""
    requests_per_minute: Allowance | None = None
    tokens_per_minute: Allowance | None = None
    max_concurrency: Allowance | None = None
    timeout_seconds: float = Field(default=600, gt=0, le=86_400)
    """For the whole of one call."""
    max_outage_seconds: float = Field(default=3600, ge=0, le=7 * 86_400)
    """How long a job waits through an outage before it stops. With 0, its trials are errors instead."""
    max_retries: StrictInt = Field(default=5, ge=0, le=100)
    retry_seconds: float = Field(default=0.5, ge=0, le=600)
    """The first backoff."""
    output_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    send_store: bool | None = None
    """Whether a Chat Completions request says `store: false`."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_url(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("kind") not in _KINDS_WITH["region"]:
            return table
        region = table.get("region")
        if not isinstance(region, str) or not re.fullmatch(_REGION, region):
            raise ValueError(f"kind {table['kind']} needs a region, such as us-east-1 or europe-west1")
        return {"base_url": _regional_url(table["kind"], region)} | table

    @model_validator(mode="after")
    def _check_kind(self) -> "ProviderSettings":
        for name, kinds in _KINDS_WITH.items():
            if getattr(self, name) and self.kind not in kinds:
                raise ValueError(f"{name} is only for kind {' or '.join(kinds)}")
        if self.wire not in APIS[self.kind]:
            raise ValueError(f"api must be {' or '.join(APIS[self.kind])} for kind {self.kind}")
        if self.api_version and self.wire == "messages":
            raise ValueError("api_version is not for the messages API")
        if self.kind == "vertex" and self.project is None:
            raise ValueError("kind vertex needs a project")
        ways_in = (self.api_key_env is not None) + (self.identity is not None)
        if self.kind in _CLOUD_PRICES and ways_in != 1 and (ways_in or not self.headers_env):
            raise ValueError(f"kind {self.kind} needs either api_key_env or identity")
        return self

    @model_validator(mode="after")
    def _check_headers(self) -> "ProviderSettings":
        names = [name.lower() for name in (*self.headers, *self.headers_env)]
        for name in names:
            if _OWN_HEADERS.fullmatch(name):
                raise ValueError(f"the header {name} is set by the gateway")
            if names.count(name) > 1:
                raise ValueError(f"the header {name} is given twice")
        for name, value in self.headers.items():
            if not _HEADER_VALUE.fullmatch(value):
                raise ValueError(f"the header {name} must be one line of ASCII")
        return self

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.port != 0 and httpx2.URL(url).host
        except (ValueError, httpx2.InvalidURL):
            usable = False
        if not usable or not _HEADER_SAFE.fullmatch(url):
            raise ValueError("must be an http or https URL, such as http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no password or query; name the key's variable in api_key_env")
        return url

    @field_validator("price_list")
    @classmethod
    def _check_price_list(cls, name: str | None) -> str | None:
        if name is not None and name not in list_providers():
            raise ValueError(f"is not a provider in the built-in list; {choices(name, list_providers())}")
        return name

    @property
    def wire(self) -> Api:
        """The API that the operator chose, or the kind's default."""
        return self.api or APIS[self.kind][0]

    def traits(self, name: str) -> Traits:
        return traits_of(self.deployments.get(name, name))

    @property
    def azure_endpoint(self) -> str:
        """The portal shows the address with or without an API's path."""
        return re.sub(r"(/(openai|anthropic)(/v1)?)?/*$", "", self.base_url, count=1)

    @property
    def list_provider(self) -> str | None:
        """Whose prices in the built-in list apply."""
        return self.price_list or _CLOUD_PRICES.get(self.kind) or list_provider_at(self.base_url)

    def read_key(self) -> str | None:
        """The key is never a field, so no dump or repr of the settings can hold it."""
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if _HEADER_SAFE.fullmatch(key):
            return key
        # What does not look like a variable's name may be a key, pasted in its place.
        named = re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_env)
        variable = f"the variable {self.api_key_env}" if named else "the environment variable that it names"
        fault = "holds a space or a character that no key has" if key else "is not set"
        raise BadInputError.at(f"{variable} {fault}", field="api_key_env")

    def read_secret_headers(self) -> dict[str, str]:
        headers = {name: os.environ.get(variable, "").strip() for name, variable in self.headers_env.items()}
        for name, value in headers.items():
            if not _HEADER_VALUE.fullmatch(value):
                fault = "holds a character that no header can" if value else "is not set"
                message = f"the variable {self.headers_env[name]} {fault}"
                raise BadInputError.at(message, field=f"headers_env.{name}")
        return headers

    def read_credentials(self) -> tuple[str | None, dict[str, str]]:
        return self.read_key(), self.read_secret_headers()


class Settings(Alerting):
    providers: dict[Name, ProviderSettings] = {}
    targets: dict[Name, TargetSettings] = {}
    hosts: dict[HostPattern, HostSettings] = {}
    sandbox: SandboxSettings = SandboxSettings()
    oidc: OidcSettings | None = None

    @field_validator("providers")
    @classmethod
    def _check_names(cls, providers: dict[str, ProviderSettings]) -> dict[str, ProviderSettings]:
        if REPLAY in providers:
            raise ValueError(f"the name {REPLAY!r} is reserved for the provider that plays recordings")
        if TARGET in providers:
            raise ValueError(f"the name {TARGET!r} is reserved; deployed services go under [targets]")
        return providers


def load_settings(path: Path | None = None) -> Settings:
    """Read `path`, else `TRIALYARD_CONFIG`, else `./trialyard.toml` if there is one."""
    file, document = _find(path)
    tables = document.setdefault("providers", {})
    keyless = [vendor for vendor in _VENDOR_URLS if isinstance(tables, dict) and _fill_in(vendor, tables)]
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        raise BadInputError(*problems_of(error, file=file)) from None
    providers = {name: provider for name, provider in settings.providers.items() if name not in keyless}
    readers = {f"providers.{name}": provider.read_credentials for name, provider in providers.items()}
    of_targets = {f"targets.{name}": target.read_credentials for name, target in settings.targets.items()}
    for table, read in (*readers.items(), *of_targets.items()):
        try:
            read()
        except BadInputError as error:
            (problem,) = error.problems
            raise BadInputError.at(problem.message, file=file, field=f"{table}.{problem.field}") from None
    return settings.model_copy(update={"providers": providers})


def load_alerting(path: Path | None = None) -> Alerting:
    """The scheduler's part of the same file, which needs no provider's key."""
    file, document = _find(path)
    others = Settings.model_fields.keys() - Alerting.model_fields.keys()
    try:
        alerting = Alerting.model_validate({key: part for key, part in document.items() if key not in others})
    except ValidationError as error:
        raise BadInputError(*problems_of(error, file=file)) from None
    alerting.require_variables(file)
    return alerting


def load_sign_in(path: Path | None = None) -> SignIn:
    """The API's part of the same file."""
    file, document = _find(path)
    try:
        sign_in = SignIn.model_validate(
            {key: document[key] for key in SignIn.model_fields if key in document}
        )
    except ValidationError as error:
        raise BadInputError(*problems_of(error, file=file)) from None
    if sign_in.oidc:
        sign_in.oidc.read_secret(file)
    return sign_in


def _regional_url(kind: str, region: str) -> str:
    if kind == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com/v1"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com/v1"


def _find(path: Path | None) -> tuple[str | None, dict[str, Any]]:
    if path is None and (named := os.environ.get("TRIALYARD_CONFIG")):
        path = Path(named)
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    return (str(path), _read(path)) if path else (None, {})


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise BadInputError.at(f"cannot be read: {error.strerror}", file=str(path)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInputError.at("is not UTF-8", file=str(path), line=line) from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at line (\d+), column \d+\)$", str(error))
        message = f"is not valid TOML: {str(error)[: place.start() if place else None]}"
        raise BadInputError.at(message, file=str(path), line=int(place[1]) if place else None) from None


def _fill_in(vendor: str, tables: dict[str, Any]) -> bool:
    """Complete a vendor's table from its usual variables. True if that leaves it with no way in."""
    table = tables.setdefault(vendor, {})
    if not isinstance(table, dict) or table.setdefault("kind", vendor) != vendor:
        return False
    key_variable, url_variable = f"{vendor.upper()}_API_KEY", f"{vendor.upper()}_BASE_URL"
    if os.environ.get(key_variable, "").strip():
        table.setdefault("api_key_env", key_variable)
    if "base_url" in table:
        return False
    table["base_url"] = _VENDOR_URLS[vendor]
    if "api_key_env" not in table:
        return True
    if url := os.environ.get(url_variable, "").strip():
        try:
            table["base_url"] = ProviderSettings._check_url(url)
        except ValueError as error:
            raise BadInputError.at(str(error), field=url_variable) from None
    return False
