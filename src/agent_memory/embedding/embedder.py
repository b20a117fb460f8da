"""The embedding model: from a text to its vectors, or the reason why it is not ready."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding.baseline import Baseline, measure_baseline
from agent_memory.embedding.download import ModelFiles, is_folder
from agent_memory.embedding.onnx import Loader, OnnxModel, encodable
from agent_memory.embedding.vectors import Encoded
from agent_memory.errors import EmbedderError
from agent_memory.records import Embedding

# Attention costs the square of this, and small encoders were trained on no more. A longer text is read in windows.
WINDOW_TOKENS = 256
PASSAGE_WINDOWS = 8
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# Fewer texts than this are done before more threads would pay; more threads than this starve the rest of a laptop.
_TEXTS_PER_THREAD = 8
_THREADS = 4


class Encoder:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._network = OnnxModel(files)
        self._network.tokenizer.enable_truncation(WINDOW_TOKENS)
        self._unknown = {self._network.tokenizer.token_to_id(token) for token in _UNKNOWN_TOKENS}
        # Also a trial, so that a network of the wrong kind fails now.
        self.baseline = measure_baseline(self.query, self.passage)

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to have a token of its own, and so is no slip of the finger."""
        return len(self._network.tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def query(self, text: str) -> Encoded:
        return self._encode(self._files.query_prefix, text, 1)

    def passage(self, text: str) -> Encoded:
        return self._encode(self._files.passage_prefix, text, PASSAGE_WINDOWS)

    def _encode(self, prefix: str, text: str, windows: int) -> Encoded:
        first = self._network.tokenizer.encode(prefix + encodable(text))
        pooled, tokens, places, known = [], [], [], []
        for window in [first, *first.overflowing][:windows]:
            ids = window.ids
            states = self._network.run(ids, window.type_ids)
            if states.ndim != 2:
                raise EmbedderError("its network gives no vector for each token, so it is not a text encoder")
            pooled.append(states[0] * len(states) if self._files.pools_first_token else states.sum(axis=0))
            offsets = window.offsets
            kept = [index for index, (_, end) in enumerate(offsets) if end > len(prefix)]
            tokens.append(states[kept])
            # Some tokenisers count the space before a word as part of it; its last character is always inside.
            places += [offsets[index][1] - 1 - len(prefix) for index in kept]
            known += [ids[index] not in self._unknown for index in kept]
        return Encoded(_unit(np.sum(pooled, axis=0)), _unit(np.concatenate(tokens)), tuple(places), tuple(known))


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)


class Embedder:
    def __init__(self, name: str | None = None) -> None:
        name = name or DEFAULT_MODEL
        # The identity that is recorded with each vector.
        self.name = str(Path(name).expanduser().absolute()) if is_folder(name) else name
        self._loader = Loader(self.name, Encoder, purpose="embedding model", setting="MEMORY_EMBEDDING_MODEL")

    @property
    def ready(self) -> bool:
        return self._loader.model is not None

    @property
    def problem(self) -> str | None:
        """Why the model is not ready."""
        return self._loader.problem

    @property
    def baseline(self) -> Baseline:
        return self._encoder().baseline

    def knows(self, word: str) -> bool:
        return self._encoder().knows(word)

    def start(self) -> None:
        """Load or download in the background. After a failure it is tried again until `close`."""
        self._loader.start()

    def wait(self, seconds: float | None) -> bool:
        """Whether the model is ready within the time. False at once after a failure."""
        return self._loader.wait(seconds)

    def embed(self, texts: Sequence[str]) -> list[Embedding]:
        encoder = self._encoder()

        def embed_one(text: str) -> Embedding:
            return encoder.passage(text).stored(self.name)

        threads = min(len(texts) // _TEXTS_PER_THREAD, os.cpu_count() or 1, _THREADS)
        if threads < 2:
            return [embed_one(text) for text in texts]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(embed_one, texts))

    def encode_query(self, text: str) -> Encoded:
        return self._encoder().query(text)

    def close(self) -> None:
        self._loader.close()

    def _encoder(self) -> Encoder:
        if (encoder := self._loader.model) is None:
            self.start()
            raise EmbedderError(self.problem or "The embedding model has only just loaded. Try again.")
        return encoder
