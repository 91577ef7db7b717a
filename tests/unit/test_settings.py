import subprocess
import sys
from decimal import Decimal

import pytest

from orchestrator.errors import BadInputError
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.unsupported import unsupported_settings
from workers.settings import load_settings

LOCAL = '[providers.local]\nkind = "openai"\nbase_url = "http://127.0.0.1:8080/v1"\n'
KEY = "gsk_0123456789abcdef"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "given.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path)

    return load


def test_without_a_file_or_a_key_there_are_no_providers():
    assert load_settings(None).providers == {}


def test_a_path_comes_before_the_variable_and_that_before_the_default_file(tmp_path, monkeypatch, load):
    (tmp_path / "trialyard.toml").write_text(LOCAL)
    assert list(load_settings(None).providers) == ["local"]
    (tmp_path / "named.toml").write_text(LOCAL.replace("local", "named"))
    monkeypatch.setenv("TRIALYARD_CONFIG", "named.toml")
    assert list(load_settings(None).providers) == ["named"]
    assert load("[sandbox]\nmemory_mb = 512").sandbox.memory_mb == 512


def test_a_named_file_that_is_missing_is_an_error(monkeypatch):
    monkeypatch.setenv("TRIALYARD_CONFIG", "absent.toml")
    with pytest.raises(BadInputError, match=r"absent\.toml: cannot be read"):
        load_settings(None)


def test_prices_are_read_as_decimals(load):
    settings = load(LOCAL + 'timeout_seconds = 1.5\n[providers.local.prices."a.b"]\ninput = 0.1\noutput = 2')
    assert settings.providers["local"].prices["a.b"].input == Decimal("0.1")
    assert settings.providers["local"].timeout_seconds == 1.5


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_a_vendor_exists_when_its_key_is_set_and_takes_limits_from_the_file(vendor, monkeypatch, load):
    table = f"[providers.{vendor}]\nmax_concurrency = 3"
    assert load(table).providers == {}
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", KEY + "\n")
    assert list(load("").providers) == [vendor]
    provider = load(table).providers[vendor]
    assert (provider.kind, provider.list_provider, provider.max_concurrency) == (vendor, vendor, 3)
    assert provider.read_key() == KEY
    assert KEY not in repr(provider) + provider.model_dump_json()


def test_a_vendors_variables_reach_no_other_provider(monkeypatch, load):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    providers = load(LOCAL).providers
    assert providers["openai"].base_url == "http://127.0.0.1:1/v1"
    assert (providers["local"].base_url, providers["local"].read_key()) == ("http://127.0.0.1:8080/v1", None)


def test_a_bad_address_in_a_variable_names_the_variable(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:1")
    with pytest.raises(BadInputError, match="OPENAI_BASE_URL: must be an http"):
        load_settings(None)


def test_the_price_list_follows_the_host_unless_it_is_named(load):
    groq = LOCAL.replace("http://127.0.0.1:8080", "https://api.groq.com/openai")
    assert load(LOCAL).providers["local"].list_provider is None
    assert load(groq).providers["local"].list_provider == "groq"
    assert load(groq + 'price_list = "azure"').providers["local"].list_provider == "azure"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOCAL + f"api_key_env = {KEY}", "given.toml:4: is not valid TOML"),
        (LOCAL + "kind = 1\n", "given.toml:4: is not valid TOML"),
        (b"\n# \xff", "given.toml:2: is not UTF-8"),
        (LOCAL + f'api_key = "{KEY}"', "providers.local.api_key: unknown key"),
        (
            LOCAL + f'api_key_env = "{KEY}"',
            "providers.local.api_key_env: the environment variable .* not set",
        ),
        (
            LOCAL + 'api_key_env = "LOCAL_KEY"',
            "given.toml: providers.local.api_key_env: .*LOCAL_KEY is not set",
        ),
        (LOCAL.replace("//", f"//me:{KEY}@"), "providers.local.base_url: must hold no password"),
        (LOCAL.replace("/v1", f"/v1?key={KEY}"), "providers.local.base_url: must hold no password"),
        (LOCAL.replace("8080", KEY), "providers.local.base_url: must be an http"),
        (LOCAL.replace("127.0.0.1", "127.0.0.999"), "providers.local.base_url: must be an http"),
        (LOCAL.replace("openai", "gemini"), "providers.local.kind"),
        ('[providers.local]\nkind = "openai"', "providers.local.base_url: is required"),
        (LOCAL.replace("local", "replay"), "'replay' is reserved"),
        (LOCAL.replace("local", '"a/b"'), "providers.a/b"),
        (LOCAL + "max_concurrency = 0", "providers.local.max_concurrency"),
        (LOCAL + 'price_list = "opnai"', "did you mean 'openai'"),
        (LOCAL + "prices.m = {input = -1, output = 1}", "prices.m.input"),
        (LOCAL + "prices.m = {input = nan, output = 1}", "prices.m.input"),
        (LOCAL + "prices.m = {input = 1}", "prices.m.output: is required"),
        ("providers = 3", "given.toml: providers"),
        ("[providers.openai]\nmax_concurency = 3", "providers.openai.max_concurency: unknown key"),
    ],
)
def test_a_mistake_is_named_by_its_place_and_no_key_is_echoed(load, text, message):
    with pytest.raises(BadInputError, match=message) as raised:
        load(text)
    assert KEY not in str(raised.value)


def test_a_key_that_cannot_go_in_a_header_is_refused_at_start_up(monkeypatch, load):
    monkeypatch.setenv("LOCAL_KEY", f"{KEY}\nsecond line")
    with pytest.raises(BadInputError, match="LOCAL_KEY holds a space") as raised:
        load(LOCAL + 'api_key_env = "LOCAL_KEY"')
    assert KEY not in str(raised.value)


def test_settings_that_a_kind_would_drop_are_named():
    settings = ModelSettings(model="p/m", seed=0, thinking="adaptive", cache="5m", temperature=0)
    assert list(unsupported_settings("anthropic", settings)) == ["seed"]
    assert list(unsupported_settings("openai", settings)) == ["thinking", "cache"]
    assert unsupported_settings("openai", ModelSettings(model="p/m")) == {}


def test_reading_settings_loads_no_sdk():
    code = "import sys, workers.providers.registry; print({'openai', 'anthropic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_cluster_is_described_in_its_own_table(load):
    sandbox = load(
        '[sandbox]\nbackend = "kubernetes"\ncpus = 0.5\nallowed_images = ["reg.example/team/"]\n'
        '[sandbox.kubernetes]\nnamespace = "trials"\ntolerations = [{key = "pool", operator = "Exists"}]'
    ).sandbox
    assert (sandbox.cpus, sandbox.allowed_images) == (0.5, ("reg.example/team/",))
    assert (sandbox.kubernetes.namespace, sandbox.kubernetes.tolerations[0].key) == ("trials", "pool")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('backend = "podman"', r"sandbox\.backend: .*'docker'"),
        ('runtime_class = "gvisor"', 'sandbox: runtime_class needs backend = "docker" or "kubernetes"'),
        ('backend = "bubblewrap"\nimage = "python"', "sandbox: bubblewrap runs no image"),
        ('backend = "docker"\nkubernetes.namespace = "a"', 'needs backend = "kubernetes"'),
        ('backend = "docker"\nfork = false', "sandbox: fork is a setting of bubblewrap's"),
        ('image = "Python 3"', r"sandbox\.image: must name an image"),
        ('backend = "docker"\nallowed_images = ["python*"]', r"sandbox\.allowed_images\.0: must start"),
        ('backend = "docker"\nallowed_images = "python"', r"sandbox\.allowed_images: must be a list"),
        ('backend = "kubernetes"\nkubernetes.kubeconfig = "~/config"', "kubeconfig: must be an absolute"),
        ('backend = "docker"\ncpus = 0', r"sandbox\.cpus"),
        ('backend = "kubernetes"\nkubernetes.namespace = "../nodes"', r"sandbox\.kubernetes\.namespace"),
    ],
)
def test_a_sandbox_setting_that_is_wrong_or_would_be_ignored_is_named(load, table, complaint):
    with pytest.raises(BadInputError, match=complaint):
        load(f"[sandbox]\n{table}")


def test_a_worker_loads_no_container_library_until_one_is_chosen():
    check = "import sys, workers.worker; sys.exit('docker' in sys.modules or 'kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
