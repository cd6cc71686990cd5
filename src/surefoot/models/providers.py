"""The table of providers: what each needs before it can be called, known without importing its SDK."""

import difflib
import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from surefoot.errors import SurefootError


@dataclass(frozen=True)
class Provider:
    """A provider's variables, default model and SDK."""

    keys: tuple[str, ...] = ()  # The variables that may hold its key, the usual one first.
    default_model: str | None = None
    module: str = "openai"  # Its SDK, and the extra of pydantic-ai-slim that installs it.
    extra: str = "openai"
    url_variable: str | None = None  # A server named here may do without a key.
    default_url: str | None = None
    self_hosted: bool = False

    @property
    def installed(self) -> bool:
        try:
            return importlib.util.find_spec(self.module) is not None
        except ImportError:
            return False


# In the order in which a default is chosen. Pydantic AI's other providers work too, and look for their own keys.
PROVIDERS = {
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),  # Its SDK sends either one as a bearer token.
        "claude-sonnet-5-5",
        "anthropic",
        "anthropic",
        "ANTHROPIC_BASE_URL",
    ),
    "openai": Provider(("OPENAI_API_KEY",), "gpt-6.2-sol", url_variable="OPENAI_BASE_URL"),
    "openai-chat": Provider(("OPENAI_API_KEY",), url_variable="OPENAI_BASE_URL"),
    "openai-responses": Provider(("OPENAI_API_KEY",), url_variable="OPENAI_BASE_URL"),
    "ollama": Provider(
        ("OLLAMA_API_KEY",), url_variable="OLLAMA_BASE_URL", default_url="http://localhost:11434/v1", self_hosted=True
    ),
    "vllm": Provider(("VLLM_API_KEY",), url_variable="VLLM_BASE_URL", self_hosted=True),
    "google": Provider(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"), "gemini-3.8-flash", "google.genai", "google", "GOOGLE_GEMINI_BASE_URL"
    ),
    "mistral": Provider(("MISTRAL_API_KEY",), "mistral-large-latest", "mistralai", "mistral"),
    "groq": Provider(("GROQ_API_KEY",), "openai/gpt-oss-120b", "groq", "groq"),
    "xai": Provider(("XAI_API_KEY",), "grok-4.7", "xai_sdk", "xai"),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "deepseek-v4-pro"),
    "cerebras": Provider(("CEREBRAS_API_KEY",), "gpt-oss-120b"),
    "moonshotai": Provider(("MOONSHOTAI_API_KEY",), "kimi-k3"),
    "cohere": Provider(("CO_API_KEY",), module="cohere", extra="cohere"),
    "huggingface": Provider(("HF_TOKEN",), module="huggingface_hub", extra="huggingface"),
    "bedrock": Provider(module="boto3", extra="bedrock"),
    "google-cloud": Provider(module="google.genai", extra="google"),
    "alibaba": Provider(("ALIBABA_API_KEY", "DASHSCOPE_API_KEY")),
    "azure": Provider(("AZURE_OPENAI_API_KEY",)),
    "fireworks": Provider(("FIREWORKS_API_KEY",)),
    "nebius": Provider(("NEBIUS_API_KEY",)),
    "openrouter": Provider(("OPENROUTER_API_KEY",)),
    "ovhcloud": Provider(("OVHCLOUD_API_KEY",)),
    "sambanova": Provider(("SAMBANOVA_API_KEY",)),
    "together": Provider(("TOGETHER_API_KEY",)),
    "vercel": Provider(("VERCEL_AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN")),
    "zai": Provider(("ZAI_API_KEY",)),
}

KEY_VARIABLES = frozenset(key for provider in PROVIDERS.values() for key in provider.keys) | {
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CLOUDFLARE_API_TOKEN",
    "COPILOT_GITHUB_TOKEN",
    "CRUSOE_API_KEY",
    "GITHUB_API_KEY",
    "GITHUB_COPILOT_API_KEY",
    "GITHUB_COPILOT_API_TOKEN",
    "HEROKU_INFERENCE_KEY",
    "META_API_KEY",
    "OTARI_API_KEY",
    "PAIG_API_KEY",
    "PYDANTIC_AI_GATEWAY_API_KEY",
    "SNOWFLAKE_TOKEN",
    "STAV_API_KEY",
    "SYSTEM_ONE_API_KEY",
    "TYPESAFE_API_KEY",
}


@dataclass(frozen=True)
class Access:
    """How to reach a provider. What is None is left to Pydantic AI."""

    key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    url: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def setting(variable: str, secrets: Mapping[str, str] | None) -> str | None:
    """A variable's value, without the line break that a key read from a file tends to have."""
    return (secrets or {}).get(variable, "").strip() or os.environ.get(variable, "").strip() or None


def access_to(model: str, secrets: Mapping[str, str] | None) -> Access:
    """Check that "provider:name" can be called, as far as that is known without calling it."""
    prefix, _, name = model.partition(":")
    if not prefix or not name.strip():
        raise SurefootError(f"The model {model!r} needs a provider and a name. {_spelling_hint(model)}")
    provider = PROVIDERS.get(prefix)
    if provider is None:
        _check_unlisted(prefix, model)
        return Access()
    if not provider.installed:
        raise SurefootError(f"{model} needs a package: pip install 'pydantic-ai-slim[{provider.extra}]'")
    url = _url(model, provider, secrets)
    for variable in sorted(provider.keys, key=lambda each: each not in (secrets or {})):
        if key := setting(variable, secrets):
            if not (key.isascii() and key.isprintable()):
                raise SurefootError(f"{variable} holds a character that no key has: copy the key again.")
            return Access(key, variable, url)
    if provider.keys and not url:
        raise SurefootError(f"{model} needs a key: set {provider.keys[0]}, or use the model 'local', which needs none.")
    return Access(None, next(iter(provider.keys), None), url)


def _url(model: str, provider: Provider, secrets: Mapping[str, str] | None) -> str | None:
    if not provider.url_variable:
        return None
    url = setting(provider.url_variable, secrets) or provider.default_url
    if url is None and not provider.self_hosted:
        return None
    if url is None or not _is_web_address(url):
        raise SurefootError(
            f"{model} needs its server's address: set {provider.url_variable} to one like http://HOST:PORT/v1"
        )
    # These servers print their address without the /v1 under which they answer.
    return url.rstrip("/") + "/v1" if provider.self_hosted and not urlsplit(url).path.strip("/") else url


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_unlisted(prefix: str, model: str) -> None:
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.providers import infer_provider_class

    try:
        infer_provider_class(prefix)
    except ImportError as error:
        raise SurefootError(f"{model} needs a package: {' '.join(str(error).split())}") from None
    except (ValueError, UserError):
        raise SurefootError(f"No provider is named {prefix!r}. {_spelling_hint(model)}") from None


def _spelling_hint(model: str) -> str:
    prefix, _, name = model.replace("/", ":", ":" not in model).partition(":")
    for near in difflib.get_close_matches(prefix.strip().lower(), [*PROVIDERS, "local"], n=1, cutoff=0.75):
        meant = near if near == "local" and not name else f"{near}:{name.strip() or 'NAME'}"
        return f"Did you mean {meant!r}?"
    for family, owner in {"claude": "anthropic", "gpt": "openai", "gemini": "google", "grok": "xai"}.items():
        if model.lower().startswith(family):
            return f"Did you mean {f'{owner}:{name or model}'!r}?"
    return "Write 'anthropic:NAME', 'openai:NAME', 'openai-chat:NAME', 'ollama:NAME', 'vllm:NAME' or 'local'."
