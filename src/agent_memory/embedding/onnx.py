"""Finding or downloading an ONNX model and its tokeniser, and loading it in the background, once for each process."""

import atexit
import json
import logging
import mmap
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from agent_memory.errors import EmbedderError

log = logging.getLogger(__name__)

# A folder is cheap to check again. Downloads are retried with exponential backoff.
_FIRST_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 300.0
Model = TypeVar("Model")
_building = threading.Lock()
# Quantised first: a quarter of the download, and faster on a CPU.
_ONNX_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
# In protobuf: the key "location", then the tag and the length of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@dataclass(frozen=True, slots=True)
class ModelFiles:
    onnx: Path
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
        needed = f"{_TOKENIZER} and an ONNX file such as {_ONNX_FILES[2]} with any weights that it names"
        raise EmbedderError(f"it needs {needed}, and lacks one of them")
    return files


class OnnxModel:
    """Safe to call from several threads. Each call runs on its caller's thread, so nothing spins when idle."""

    def __init__(self, files: ModelFiles) -> None:
        # ONNX Runtime reads this when it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Every text has a different length, so a memory plan for one shape is seldom reused.
        options.add_free_dimension_override_by_name("batch_size", 1)
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(str(files.onnx), options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self.tokenizer: Any = Tokenizer.from_file(str(files.tokenizer))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def run(self, ids: Sequence[int], type_ids: Sequence[int]) -> NDArray[np.float32]:
        """The first output for one sequence.

        Never batched: a quantised model scales its activations over the whole batch, so a text's vector would depend on
        the other texts.
        """
        return self.ready_to_run(ids, type_ids)()

    def ready_to_run(self, ids: Sequence[int], type_ids: Sequence[int]) -> Callable[[], NDArray[np.float32]]:
        """What is left of `run` hardly needs the GIL."""
        row = np.array([ids], np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.array([type_ids], np.int64)}
        inputs = {name: feed[name] for name in self._inputs}
        return lambda: np.asarray(self._session.run([self._output], inputs)[0][0], np.float32)


class Loader(Generic[Model]):
    def __init__(self, name: str, build: Callable[[ModelFiles], Model], *, purpose: str, setting: str) -> None:
        self._name, self._build, self._purpose, self._setting = name, build, purpose, setting
        self._lock = threading.Lock()
        self._attempted = threading.Event()
        self._closed = threading.Event()
        self._started = False
        self._failure: str | None = None
        self._damaged = False
        self.model: Model | None = None

    @property
    def ready(self) -> bool:
        return self.model is not None

    @property
    def problem(self) -> str | None:
        """Why the model is not ready."""
        if self.model is not None:
            return None
        return self._failure or f"The {self._purpose} {self._name} is still being downloaded or loaded."

    def start(self) -> None:
        """Load or download in the background. After a failure it is tried again until `close`."""
        with self._lock:
            if not self._started:
                self._started = True
                threading.Thread(target=self._load_with_retries, name=self._purpose, daemon=True).start()

    def wait(self, seconds: float | None) -> bool:
        """Whether the model is ready within the time. False at once after a failure."""
        if self.model is None:
            self.start()
            self._attempted.wait(seconds)
        return self.model is not None

    def close(self) -> None:
        self._closed.set()

    def _load_with_retries(self) -> None:
        backoff = _FIRST_RETRY_SECONDS
        while True:
            started = time.monotonic()
            try:
                self.model = self._load()
            except Exception as error:  # The hub, the runtime and the tokeniser share no base class.
                # A command gives up after one failure, so a damaged download is fetched again before that is reported.
                retry_now = self._damaged and self._failure is None and not is_folder(self._name)
                self._record_failure(error)
                if retry_now:
                    continue
            self._attempted.set()
            if self.model is not None or self._closed.wait(max(backoff, 10 * (time.monotonic() - started))):
                return
            backoff = backoff if is_folder(self._name) else min(2 * backoff, _MAX_RETRY_SECONDS)

    def _load(self) -> Model:
        files = locate(self._name, force=self._damaged)
        key = (self._build, files, files.onnx.stat().st_mtime_ns)
        with _building:
            if key not in _loaded:
                # A cached download that fails here is fetched again on the next attempt, once.
                self._damaged = self._failure is None
                _loaded[key] = self._build(files)
        model: Model = _loaded[key]
        return model

    def _record_failure(self, error: Exception) -> None:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        cause = cause if isinstance(error, EmbedderError) else f"{type(error).__name__}: {cause}"
        failure = (
            f"The {self._purpose} {self._name} cannot be loaded ({cause}). Loading is retried automatically. "
            f"{self._setting} takes a Hugging Face name or a folder."
        )
        if self._failure is None:
            log.warning("%s", failure)
        self._failure = failure


def encodable(text: str) -> str:
    """Without lone surrogates, which the tokeniser refuses. Offsets stay as they are."""
    return text.encode(errors="replace").decode()


_loaded: dict[tuple[object, ModelFiles, int], Any] = {}


@atexit.register
def _finish_building() -> None:
    # The runtime aborts the process if the interpreter ends while a thread is inside it.
    _building.acquire(timeout=30)


def _find_files(name: str, find: Callable[[str], Path | None]) -> ModelFiles | None:
    if not (tokenizer := find(_TOKENIZER)):
        return None
    # The small files come first, so that a cache that has the ONNX file has them too.
    pooling, prompts = _read_json(find(_POOLING)), _read_json(find(_PROMPTS)).get("prompts") or {}
    onnx_name, onnx = next(((file, path) for file in _ONNX_FILES if (path := find(file))), ("", None))
    if onnx is None:
        return None
    # A large network keeps its weights beside its graph, and the runtime looks for them there.
    status = onnx.stat()
    for weights in _weight_files(onnx, status.st_mtime_ns, status.st_size):
        if not find(f"{onnx_name.rpartition('/')[0]}/{weights}".lstrip("/")):
            return None
    # sentence-transformers saves an empty prompt for each that a model does not have.
    prompts = {role: prompt for role, prompt in prompts.items() if prompt}
    # E5 models need these, and say so only in their model cards.
    if not prompts and "e5" in Path(name).name.lower().split("-"):
        prompts = {"query": "query: ", "passage": "passage: "}
    return ModelFiles(
        onnx,
        tokenizer,
        bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") in ("cls", ["cls"]),
        prompts.get("query", ""),
        prompts.get("passage") or prompts.get("document") or prompts.get("corpus", ""),
    )


@lru_cache(maxsize=4)
def _weight_files(onnx: Path, _modified_at: int, size: int) -> list[str]:
    """The files that the graph names as the `location` of a tensor's data. Reading it whole would need `onnx`."""
    if not size:
        return []
    with onnx.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
        names = {graph[found.end() : found.end() + found[1][0]] for found in _LOCATION.finditer(graph)}
    return sorted(name.decode() for name in names if re.fullmatch(rb"\w[\w.-]*", name))


def _read_json(path: Path | None) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path else {}


def _cached(name: str, file: str) -> Path | None:
    """By the cache's documented layout. The library's own lookup imports an HTTP client, which slows every start."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    if not (head := repository / "refs" / "main").is_file():
        return None
    path = repository / "snapshots" / head.read_text("ascii", "replace") / file
    return path if path.is_file() else None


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
