"""Finding or downloading an ONNX model and its tokeniser, and loading it in the background, once for each process."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding.download import ModelFiles, is_folder, locate
from agent_memory.errors import EmbedderError

# A folder is cheap to check again. Downloads are retried with exponential backoff.
_FIRST_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 300.0

log = logging.getLogger(__name__)
Model = TypeVar("Model")
_loaded: dict[tuple[object, ModelFiles, int], Any] = {}
_building = threading.Lock()


class OnnxModel:
    """Safe to call from several threads. Each call runs on its caller's thread, so nothing spins when idle."""

    def __init__(self, files: ModelFiles) -> None:
        # Read once, as the runtime is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(files.network), options, providers=["CPUExecutionProvider"])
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
        row = np.array([ids], np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.array([type_ids], np.int64)}
        (output,) = self._session.run([self._output], {name: feed[name] for name in self._inputs})
        return np.asarray(output[0], np.float32)


def encodable(text: str) -> str:
    """Without lone surrogates, which the tokeniser refuses. Offsets stay as they are."""
    return text.encode(errors="replace").decode()


@atexit.register
def _finish_building() -> None:
    # The runtime aborts the process if the interpreter ends while a thread is inside it.
    _building.acquire(timeout=30)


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
    def problem(self) -> str | None:
        if self.model is not None:
            return None
        return self._failure or f"The {self._purpose} {self._name} is still being downloaded or loaded."

    def start(self) -> None:
        with self._lock:
            if not self._started:
                self._started = True
                threading.Thread(target=self._load_with_retries, name=self._purpose, daemon=True).start()

    def wait(self, seconds: float | None) -> bool:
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
        key = (self._build, files, files.network.stat().st_mtime_ns)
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
            f"The {self._purpose} {self._name} cannot be loaded ({cause}). It is tried again by itself; "
            f"{self._setting} takes a Hugging Face name or a folder."
        )
        if self._failure is None:
            log.warning("%s", failure)
        self._failure = failure
