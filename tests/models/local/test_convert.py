"""A converted model, under llama.cpp, against the original under Transformers. The models are tiny and random."""

import importlib.util

import pytest
from support import unavailable

TEXT = "The 12345 quick brown foxes, they're naïve.\n    Indented: yes?" * 3
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "max_position_embeddings": 512,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "vocab_size": 384,
    "pad_token_id": 0,
    "initializer_range": 0.12,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
STRETCHED = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
LONG = {"rope_type": "longrope", "long_factor": [3.0] * 16, "short_factor": [3.0] * 16}
GEMMA = {"query_pre_attn_scalar": 32, "sliding_window": 16}
FAMILIES = {
    "llama": {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **STRETCHED}},
    "mistral": {},
    "smollm3": {},
    "granite": {
        "attention_multiplier": 0.1,
        "embedding_multiplier": 3,
        "residual_multiplier": 0.5,
        "logits_scaling": 2,
    },
    "qwen2": {},
    "qwen3": {},
    "gemma2": GEMMA,
    "gemma3_text": GEMMA | {"num_hidden_layers": 6},
    "phi3": {"rope_parameters": LONG, "original_max_position_embeddings": 128},
}


def trained_tokenizer(by_pieces):
    import tokenizers
    from tokenizers import normalizers, pre_tokenizers

    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=by_pieces))
    if by_pieces:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        first = {"special_tokens": ["<end>", *(f"<0x{byte:02X}>" for byte in range(256))]}
    else:
        steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        first = {"special_tokens": ["<end>"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train_from_iterator([TEXT], tokenizers.trainers.BpeTrainer(vocab_size=320, show_progress=False, **first))
    return tokenizer


@pytest.mark.parametrize("family", FAMILIES)
def test_a_converted_model_gives_the_probabilities_of_the_original(family, tmp_path):
    if not all(map(importlib.util.find_spec, ("xllamacpp", "transformers", "torch"))):
        unavailable("install the extra 'train'")
    import torch
    import transformers
    import xllamacpp

    from surefoot.models.local.convert import convert

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SHAPE | FAMILIES[family])
    original = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    original.save_pretrained(tmp_path)
    tokenizer = trained_tokenizer(by_pieces=family in ("mistral", "phi3"))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    convert(tmp_path, tmp_path)

    options = xllamacpp.CommonParams()
    options.model.path, options.verbosity, options.api_keys = str(tmp_path / "model.gguf"), 1, ["unused"]
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = options.n_threads_http = 1
    reply = xllamacpp.Server(options).handle_completions(
        {"prompt": TEXT, "n_predict": 1, "n_probs": 20, "logit_bias": [[tokenizer.token_to_id("e"), 100]]}
    )

    tokens = tokenizer.encode(TEXT).ids
    expected = original(torch.tensor([tokens])).logits[0, -1].log_softmax(0).tolist()
    found = {each["id"]: each["logprob"] for each in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]}
    assert reply["usage"]["prompt_tokens"] == len(tokens)
    assert found == pytest.approx({token: expected[token] for token in found}, abs=0.15)
