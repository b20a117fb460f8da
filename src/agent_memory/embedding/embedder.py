"""The embedding model: turns text into vectors, or says why it is not ready."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding.onnx import Loader, ModelFiles, OnnxModel, encodable, is_folder
from agent_memory.embedding.vectors import Encoded, QueryTokens, best_matches, cosines, normalize
from agent_memory.errors import EmbedderError
from agent_memory.records import Embedding

# The network's output for each window of a text.
Outputs = list[NDArray[np.float32]]
# Takes the running of the network, and returns what waits for it.
Begin = Callable[[Callable[[], Outputs]], Callable[[], Outputs]]
# Attention is quadratic in this, and small encoders were trained on no more. A longer text is read in windows.
_WINDOW_TOKENS = 256
_PASSAGE_WINDOWS = 8
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# More threads do not pay off for fewer texts than this, and more than four would slow a laptop down.
_TEXTS_PER_THREAD = 8
_MAX_THREADS = min(os.cpu_count() or 1, 4)
# Each question is compared with the other questions' answers, which are in its field but off its topic.
_PROBES = {
    "which port does the server listen on?": "The API is served on 8443, behind the proxy.",
    "how do we undo a bad release?": "Roll back by deploying the previous image tag.",
    "why are the tests slow?": "Each test case starts its own browser, which takes seconds.",
    "who may delete an account?": "Only administrators can remove users.",
    "where are uploads kept?": "Attachments are stored in an S3 bucket in Ireland.",
    "what font does the site use?": "Headings are set in Inter, and body text in Georgia.",
}
# The similarity of such pairs on the scale that the ranking's weights and thresholds were tuned on.
_REFERENCE_SENTENCE, _REFERENCE_TOKEN = 0.027, 0.047


@dataclass(frozen=True, slots=True)
class Baseline:
    """The similarities that count as 0, for whole texts and for tokens. Some models give unrelated texts 0.7."""

    sentence: float
    token: float


def _when_asked(work: Callable[[], Outputs]) -> Callable[[], Outputs]:
    return work


class Encoder:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._model = OnnxModel(files)
        self._model.tokenizer.enable_truncation(_WINDOW_TOKENS)
        self._unknown = {self._model.tokenizer.token_to_id(token) for token in _UNKNOWN_TOKENS}
        # Also a smoke test, so that a model of the wrong kind fails now.
        self.baseline = _measure_baseline(self)

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to have a token of its own, and so is not a typo."""
        return len(self._model.tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def query(self, text: str, begin: Begin = _when_asked) -> Callable[[], Encoded]:
        return self._begin(self._files.query_prefix, text, 1, begin)

    def passage(self, text: str, begin: Begin = _when_asked) -> Callable[[], Encoded]:
        return self._begin(self._files.passage_prefix, text, _PASSAGE_WINDOWS, begin)

    def _begin(self, prefix: str, text: str, most_windows: int, begin: Begin) -> Callable[[], Encoded]:
        """Only the network goes to `begin`. Python code on another thread would take turns with the caller's."""
        windows = list(islice(self._windows(prefix, encodable(text)), most_windows))
        runs = [self._model.ready_to_run(window.ids, window.type_ids) for window, _ in windows]
        outputs = begin(lambda: [run() for run in runs])
        return lambda: self._pool(prefix, windows, outputs())

    def _pool(self, prefix: str, windows: Sequence[tuple[Any, int]], outputs: Outputs) -> Encoded:
        pooled, tokens, ends, known = [], [], [], []
        for (window, start), states in zip(windows, outputs, strict=True):
            ids = window.ids
            if states.ndim != 2:
                raise EmbedderError("its network gives no vector for each token, so it is not a text encoder")
            pooled.append(states[0] * len(states) if self._files.pools_first_token else states.sum(axis=0))
            offsets = window.offsets
            kept = [index for index, (_, end) in enumerate(offsets) if end > len(prefix)]
            tokens.append(states[kept])
            # Some tokenisers count the space before a word as part of it; its last character is always inside.
            ends += [start + offsets[index][1] - 1 - len(prefix) for index in kept]
            known += [ids[index] not in self._unknown for index in kept]
        return Encoded(normalize(np.sum(pooled, axis=0)), normalize(np.concatenate(tokens)), tuple(ends), tuple(known))

    def _windows(self, prefix: str, text: str) -> Iterator[tuple[Any, int]]:
        """Each window's encoding, and what to add to its offsets. The model expects the prefix in every one."""
        start = 0
        while True:
            window = self._model.tokenizer.encode(prefix + text[start:])
            yield window, start
            if not prefix:
                yield from ((later, 0) for later in window.overflowing)
            read = max((end for _, end in window.offsets), default=0) - len(prefix)
            if not (prefix and window.overflowing and read > 0):
                return
            start += read


class Embedder(Loader[Encoder]):
    def __init__(self, name: str | None = None) -> None:
        name = name or DEFAULT_MODEL
        # The identity that is recorded with each vector.
        self.name = str(Path(name).expanduser().absolute()) if is_folder(name) else name
        super().__init__(self.name, Encoder, purpose="embedding model", setting="MEMORY_EMBEDDING_MODEL")
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "embedder")

    @property
    def baseline(self) -> Baseline:
        return self._encoder().baseline

    def knows(self, word: str) -> bool:
        return self._encoder().knows(word)

    def embed(
        self,
        texts: Sequence[str],
        before_each: Callable[[], None] = lambda: None,
        pooled: Sequence[bool] | None = None,
        *,
        on_one_core: bool = False,
    ) -> list[Embedding]:
        """`pooled` says for each text whether its token vectors are pooled. By default all are."""
        encoder, pooled = self._encoder(), [True] * len(texts) if pooled is None else pooled

        def embed_one(text: str, is_pooled: bool) -> Embedding:
            before_each()
            return encoder.passage(text)().stored(self.name, pooled=is_pooled)

        threads = min(len(texts) // _TEXTS_PER_THREAD, _MAX_THREADS)
        if on_one_core or threads < 2:
            return list(map(embed_one, texts, pooled))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(embed_one, texts, pooled))

    def encode_query(self, text: str) -> Encoded:
        return self._encoder().query(text)()

    def encode_query_soon(self, text: str) -> Callable[[], Encoded]:
        """The caller can work until it calls the result, since ONNX Runtime releases the GIL."""
        return cache(self._encoder().query(text, self._on_another_thread))

    def embed_soon(self, text: str, *, pooled: bool) -> Callable[[], Embedding]:
        encoded = self._encoder().passage(text, self._on_another_thread)
        return lambda: encoded().stored(self.name, pooled=pooled)

    def _on_another_thread(self, work: Callable[[], Outputs]) -> Callable[[], Outputs]:
        try:
            return self._threads.submit(work).result
        except RuntimeError:
            # An executor refuses work once the main thread has ended, though other threads and `atexit` may still run.
            return work

    def _encoder(self) -> Encoder:
        if (encoder := self.model) is None:
            self.start()
            raise EmbedderError(self.problem or "The embedding model has only just loaded. Try again.")
        return encoder


def _measure_baseline(encoder: Encoder) -> Baseline:
    questions = [encoder.query(text)() for text in _PROBES]
    answers = [encoder.passage(text)().stored("") for text in _PROBES.values()]
    sentences = cosines([answer.sentence for answer in answers], *(question.sentence for question in questions))
    stored = [answer.tokens for answer in answers]
    tokens = np.array([best_matches(QueryTokens.of(one.tokens), stored).mean(0) for one in questions])
    off_topic = ~np.eye(len(_PROBES), dtype=bool)
    return Baseline(
        _zero_point(float(sentences[off_topic].mean()), _REFERENCE_SENTENCE),
        _zero_point(float(tokens[off_topic].mean()), _REFERENCE_TOKEN),
    )


def _zero_point(measured: float, reference: float) -> float:
    """The zero of the linear map that keeps 1 at 1, and takes the measured similarity to the reference one."""
    return (measured - reference) / (1 - reference)
