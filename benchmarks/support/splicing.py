"""Any number of distinct notes with a natural vocabulary: three runs of words from real texts each."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import regex

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import Encoded
from agent_memory.memory.write import indexing, save
from agent_memory.records import OWNER
from agent_memory.schemas.write import IngestRequest
from agent_memory.store.queries import memories
from benchmarks.support.scratch import cached_embedder, settings_in

_RUNS, _RUN_WORDS = 3, 8
_SESSION_LENGTH = 20
_BATCH = 1000


def spliced(texts: Sequence[str], seed: int) -> Iterator[tuple[str, list[tuple[str, int, int]]]]:
    """Each note, with the texts that its runs are from and their offsets there."""
    chance = random.Random(seed)
    words = {text: [word.span() for word in regex.finditer(r"\S+", text)] for text in texts}
    while True:
        runs = []
        for text in chance.sample(texts, _RUNS):
            spans = words[text][chance.randrange(max(1, len(words[text]) - _RUN_WORDS)) :][:_RUN_WORDS]
            runs.append((text, spans[0][0], spans[-1][1]))
        yield " ".join(text[start:end] for text, start, end in runs), runs


def with_vectors(texts: Sequence[str], size: int) -> Iterator[tuple[str, Encoded]]:
    """Each note's vectors are put together from those of its runs.

    Embedding 100,000 notes would take a quarter of an hour, and how long a search takes does not depend on it.
    """
    embedder = cached_embedder()
    for text, runs in islice(spliced(texts, seed=0), size):
        yield text, _joined([(embedder.encode_query(whole), start, end) for whole, start, end in runs])
    embedder.save()


def fill(folder: Path, texts: Sequence[str], size: int) -> None:
    """Indexed as an import is, but not linked to each other, which would take most of the time."""
    notes = enumerate(with_vectors(texts, size))
    with App(load_settings(settings_in(folder))) as app:
        while batch := list(islice(notes, _BATCH)):
            drafts = []
            for number, (text, encoded) in batch:
                request = IngestRequest.of(text=text, session=f"s{number // _SESSION_LENGTH}")
                draft, embedding = save.draft(request, OWNER, "agent"), encoded.stored(app.context.embedder.name)
                passages = tuple(replace(one, embedding=embedding) for one in indexing.passages_of(draft.memory.text))
                drafts.append(replace(draft, passages=passages))
            with app.context.write() as tx:
                stored = memories.insert_many(tx, [draft.memory for draft in drafts])
                indexing.attach_many(tx, [(one, draft.passages) for one, draft in zip(stored, drafts, strict=True)])


def _joined(runs: Sequence[tuple[Encoded, int, int]]) -> Encoded:
    tokens = np.concatenate([whole.tokens[slice(*np.searchsorted(whole.token_ends, span))] for whole, *span in runs])
    mean = tokens.mean(axis=0)
    return Encoded(mean / np.linalg.norm(mean), tokens, (), ())
