import asyncio
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
from mock_provider import MockProvider
from support import unavailable

from surefoot.errors import SurefootError
from surefoot.models.base import Message, Request
from surefoot.models.choose import default_name
from surefoot.models.providers import KEY_VARIABLES, PROVIDERS, access_to
from surefoot.models.roles import resolve

HELLO = Request("", [Message("user", "Hello")])


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    urls = [provider.url_variable for provider in PROVIDERS.values() if provider.url_variable]
    for variable in [*KEY_VARIABLES, *urls, "SUREFOOT_MODEL", "SUREFOOT_MODEL_TIMEOUT"]:
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def no_groq(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "groq", replace(PROVIDERS["groq"], module="not_installed.sdk"))


def test_a_model_resolves_to_itself():
    model = resolve(" ollama:qwen3:8b\n")
    assert model.name == "ollama:qwen3:8b"
    assert resolve(model) is model


def test_local_models():
    from surefoot.models.local import LocalModel

    if not find_spec("xllamacpp"):
        unavailable("install the extra `local`")
    assert isinstance(resolve("local"), LocalModel)
    assert resolve("local:some/repo").name == LocalModel("some/repo").name


@pytest.mark.parametrize(
    ("model", "secrets", "fix"),
    [
        ("antropic:claude", {}, "No provider is named 'antropic'. Did you mean 'anthropic:claude'?"),
        ("OpenAI:gpt", {}, "Did you mean 'openai:gpt'?"),
        ("openai/gpt", {}, "Did you mean 'openai:gpt'?"),
        ("claude-sonnet-5-5", {}, "Did you mean 'anthropic:claude-sonnet-5-5'?"),
        ("Local", {}, "Did you mean 'local'?"),
        ("openai:", {}, "Did you mean 'openai:NAME'?"),
        ("qwen3:8b", {}, "'ollama:NAME'"),
        ("gateway/nowhere:x", {}, "No provider is named"),
        ("", {}, "needs a provider and a name"),
        (42, {}, "not int"),
        ("anthropic:x", {}, "set ANTHROPIC_API_KEY"),
        ("openai:x", {"OPENAI_API_KEY": " "}, "set OPENAI_API_KEY"),
        ("openai:x", {"OPENAI_API_KEY": "sk-…abc"}, "copy the key again"),
        ("vllm:x", {}, "set VLLM_BASE_URL"),
        ("ollama:x", {"OLLAMA_BASE_URL": "myhost:11434"}, "http://HOST:PORT/v1"),
        ("ollama:x", {"SUREFOOT_MODEL_TIMEOUT": "long"}, "a number of seconds"),
        ("ollama:x", {"SUREFOOT_MODEL_WINDOW": "32k"}, "a number of tokens"),
        *(("ollama:x", {"SUREFOOT_MODEL_PRICE": text}, "such as 3,15") for text in ("3", "$3,$15", "-1,2", "1,nan")),
        ("groq:x", {"GROQ_API_KEY": "key"}, "pip install 'pydantic-ai-slim[groq]'"),
    ],
)
def test_a_mistake_is_one_line_with_the_fix(no_groq, model, secrets, fix):
    with pytest.raises(SurefootError) as caught:
        resolve(model, secrets)
    assert fix in str(caught.value)
    assert str(caught.value).isprintable()


def test_secrets_beat_the_environment_and_a_server_of_ones_own_needs_no_key(monkeypatch):
    with MockProvider("openai-chat", ["ok"] * 3) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        asyncio.run(resolve(provider.model).complete(HELLO))
        monkeypatch.setenv("OPENAI_API_KEY", "from-environment\n")
        asyncio.run(resolve(provider.model).complete(HELLO))
        asyncio.run(resolve(provider.model, {"OPENAI_API_KEY": "from-secrets"}).complete(HELLO))
    keys = [request.headers["authorization"].removeprefix("Bearer ") for request in provider.requests]
    assert keys == ["no-key", "from-environment", "from-secrets"]


def test_ollamas_address():
    assert access_to("ollama:x", {}).url == "http://localhost:11434/v1"
    assert access_to("ollama:x", {"OLLAMA_BASE_URL": "http://box:11434/"}).url == "http://box:11434/v1"


def test_the_default_model_and_why(monkeypatch, no_groq):
    assert default_name()[0] == "local"
    assert default_name({"HF_TOKEN": "for downloads"})[0] == "local"
    monkeypatch.setenv("GROQ_API_KEY", "key")
    assert default_name()[0].startswith("groq:")
    assert default_name({"DEEPSEEK_API_KEY": "key"}) == ("deepseek:deepseek-v4-pro", "DEEPSEEK_API_KEY is set")
    assert default_name({"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"})[0].startswith("anthropic:")
    assert default_name({"SUREFOOT_MODEL": "ollama:x"}) == ("ollama:x", "SUREFOOT_MODEL names it")


def test_the_table_of_providers_agrees_with_pydantic_ai():
    from pydantic_ai.models import known_model_names
    from pydantic_ai.providers import infer_provider_class

    for prefix, provider in PROVIDERS.items():
        if provider.default_model:
            assert f"{prefix}:{provider.default_model}" in known_model_names()
        if provider.extra in ("openai", "anthropic"):
            assert set(infer_provider_class(prefix).credential_env_vars) <= set(provider.keys)


def test_resolving_loads_no_sdk():
    code = "import sys, surefoot.models.roles as c; c.resolve('ollama:x'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic_ai", "openai", "anthropic", "xllamacpp"} & set(loaded)
