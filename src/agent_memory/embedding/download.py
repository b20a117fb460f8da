"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them once."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_memory.errors import EmbedderError

# Quantised first: a quarter of the download, and faster on a CPU.
_ONNX_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"


@dataclass(frozen=True, slots=True)
class ModelFiles:
    network: Path
    tokenizer: Path
    pools_first_token: bool = False
    # What the model was trained to see before a question, and before a stored text.
    query_prefix: str = ""
    passage_prefix: str = ""


def is_folder(name: str) -> bool:
    """Hub names are `owner/model`; anything else, or anything that exists on disk, is a path."""
    return name.count("/") != 1 or name.startswith((".", "~", "/")) or "\\" in name or Path(name).is_dir()


def locate(name: str, *, force: bool = False) -> ModelFiles:
    """Downloads only if the cache lacks a file, or with `force` if the cached ones are damaged."""
    if is_folder(name):
        folder = Path(name).expanduser()
        files = _find_files(name, lambda file: folder / file if (folder / file).is_file() else None)
    else:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        files = (None if force else _find_files(name, lambda file: _cached(name, file))) or _download(name, force)
    if files is None:
        raise EmbedderError(f"it needs {_TOKENIZER} and an ONNX file such as {_ONNX_FILES[2]}, and lacks one of them")
    return files


def _find_files(name: str, find: Callable[[str], Path | None]) -> ModelFiles | None:
    if not (tokenizer := find(_TOKENIZER)):
        return None
    # The small files come first, so that a cache that has the ONNX file has them too.
    pooling, prompts = _read_json(find(_POOLING)), _read_json(find(_PROMPTS)).get("prompts") or {}
    if not (network := next(filter(None, map(find, _ONNX_FILES)), None)):
        return None
    # E5 models need these, and say so only in their model cards.
    if not prompts and "e5" in Path(name).name.lower().split("-"):
        prompts = {"query": "query: ", "passage": "passage: "}
    return ModelFiles(
        network,
        tokenizer,
        bool(pooling.get("pooling_mode_cls_token")),
        prompts.get("query", ""),
        prompts.get("passage") or prompts.get("document", ""),
    )


def _read_json(path: Path | None) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path else {}


def _cached(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, file)
    return Path(found) if isinstance(found, str) else None


def _download(name: str, force: bool) -> ModelFiles | None:
    from huggingface_hub import hf_hub_download, list_repo_files

    available = set(list_repo_files(name))
    if available.isdisjoint(_ONNX_FILES):
        return None
    print(f"Downloading the model {name}, once.", file=sys.stderr, flush=True)

    def fetch(file: str) -> Path | None:
        if file not in available:
            return None
        path = Path(hf_hub_download(name, file, force_download=force))
        # The library draws its own bar, but only on a terminal.
        print(f"  {file}: {path.stat().st_size / 1e6:.1f} MB done", file=sys.stderr, flush=True)
        return path

    return _find_files(name, fetch)
