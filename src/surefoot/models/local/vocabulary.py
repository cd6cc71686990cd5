"""A model's tokenizer and chat template, as a GGUF file states them. It runs in the worker."""

import json
import re
from pathlib import Path

import gguf

# llama.cpp knows the ways of splitting text by name. Each is told here by a part of its pattern, or of its settings.
_SPLITTERS = {
    r"\\p{Lm}.*\\p{N}\{1,3}": "gpt-4o",
    r"\\p{Lm}": "tekken",
    r"\\p{N}\{1,3}": "llama-bpe",
    r"\\p{N}\|": "qwen2",
    r"individual_digits': True": "smollm",
    r"ByteLevel": "gpt-2",
}


def add_to(writer: gguf.GGUFWriter, original: Path, size: int) -> None:
    """Describe the tokenizer in the folder `original`, for a model that has `size` embeddings."""
    tokenizer = json.loads((original / "tokenizer.json").read_bytes())
    if tokenizer["model"]["type"] != "BPE":
        raise ValueError(f"its tokenizer is {tokenizer['model']['type']}, and not BPE")
    by_pieces = bool(tokenizer["model"].get("byte_fallback"))  # As SentencePiece does it.
    tokens = {number: (f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)}
    for text, number in tokenizer["model"]["vocab"].items():
        is_byte = by_pieces and re.fullmatch("<0x[0-9A-F]{2}>", text)
        tokens[number] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"].replace("▁", " ") if by_pieces else added["content"], kind
    writer.add_token_list([tokens[number][0] for number in range(size)])
    writer.add_token_types([tokens[number][1] for number in range(size)])
    if by_pieces:
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(number) for number in range(size)])  # The commoner piece has the lower id.
        writer.add_add_space_prefix(
            bool(re.search("Prepend|'(first|always)'", f"{tokenizer['normalizer']}{tokenizer['pre_tokenizer']}"))
        )
    else:
        splitting = str(tokenizer["pre_tokenizer"])
        found = (name for mark, name in _SPLITTERS.items() if re.search(mark, splitting))
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(next(found, "default"))
    special = gguf.SpecialVocab(original, load_merges=not by_pieces, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)
