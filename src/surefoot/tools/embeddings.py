"""Comparing texts by meaning. Nothing heavy is imported until an embedder is used."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.faults import clipped
from surefoot.util.extras import require

Embedder = Callable[[list[str]], Iterable[Any]]  # One vector, a list or an array of floats, for each text.

_ONNX_FILE = "onnx/model.onnx"


def embedder_named(name: str) -> Embedder:
    """A model that fastembed lists; else a mean-pooled one, from a Hugging Face repository or a folder, in ONNX."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Each library reads its setting as it loads.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    require("embeddings", "fastembed", purpose="Searching by embeddings", otherwise="Search by words, the default.")
    try:
        model = _load(name)
    except Exception as error:
        raise SurefootError(
            f"Cannot load the embedding model {name!r} ({clipped(' '.join(str(error).split()), 200)}). Name one that "
            f"fastembed lists, or a Hugging Face repository or folder that holds {_ONNX_FILE}."
        ) from error
    return lambda texts: list(model.embed(texts, batch_size=32))


def _load(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    listed = next(
        (each for each in TextEmbedding.list_supported_models() if each["model"].lower() == name.lower()), None
    )
    if not os.path.isdir(folder := os.path.expanduser(name)):
        files = [listed["model_file"], *listed["additional_files"]] if listed else [_ONNX_FILE]
        folder = _fetch(listed["sources"]["hf"] if listed else name, files)
    if not listed:
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0, model_file=_ONNX_FILE)
    return TextEmbedding(name, specific_model_path=folder)


def _fetch(repository: str, files: list[str]) -> str:
    """Left to itself, fastembed would keep the model in the temporary folder, and sleep and log over a wrong name."""
    from huggingface_hub import snapshot_download

    patterns = ["*.json", *files]
    with suppress(OSError):
        folder = snapshot_download(repository, allow_patterns=patterns, local_files_only=True)
        if all(os.path.exists(os.path.join(folder, file)) for file in ["tokenizer.json", *files]):
            return folder
    return snapshot_download(repository, allow_patterns=patterns)


class Vectors:
    """Some texts, to be ranked by their cosine with others."""

    def __init__(self, embedder: Embedder, texts: list[str]) -> None:
        self._embedder = embedder
        self._lock = threading.Lock()  # The embedder is the user's, and need not be safe for threads.
        self._matrix = self._unit_vectors(texts)

    def scores(self, queries: list[str], count: int) -> list[dict[int, float]]:
        """For each query, its `count` nearest texts, with how much nearer each is than the first that is left out."""
        found = []
        for cosines in self._unit_vectors(queries) @ self._matrix.T:
            nearest = (-cosines).argsort(kind="stable")[: count + 1]
            margins = cosines[nearest] - cosines[nearest[-1]]
            found.append({int(place): float(margin) for place, margin in zip(nearest, margins, strict=True) if margin})
        return found

    def _unit_vectors(self, texts: list[str]) -> Any:
        import numpy

        with self._lock:
            vectors = list(self._embedder([text.encode(errors="replace").decode() for text in texts]))
        try:
            matrix = numpy.array(vectors, dtype=numpy.float32)
        except (TypeError, ValueError):
            matrix = numpy.empty(0, dtype=numpy.float32)
        if matrix.ndim != 2 or len(matrix) != len(texts) or not numpy.isfinite(matrix).all():
            raise SurefootError("An embedder must give one vector of numbers for each text, all of one length.")
        return matrix / numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-12)
