"""How many tokens an agent reads to answer a question about a 50,000-token document.

The document holds the notes of the data sets, and a generated handbook makes up the rest. Each question is one call of
search_memories. It counts as answered when the reply holds the answer's words whole, which no LLM is needed to judge.
Tokens are those of the whole reply, by cl100k_base.
"""

import argparse
import itertools
import json
import os
import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from agent_memory.memory.context import Context
from agent_memory.memory.documents.load import load_document
from agent_memory.memory.recall.search import search
from agent_memory.memory.write.reindex import reindex
from agent_memory.schemas.documents import LoadRequest
from agent_memory.schemas.search import SearchRequest
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened

# A heading, a fact, and a question about it in other words. Every service has all of them.
_TOPICS = [
    ("Retention", "Records are purged after {} days.", "How long does {} keep its data?"),
    ("Paging", "The engineer on call is reached at extension {}.", "Who do I ring when {} is down at night?"),
    ("Limits", "A client may send {} requests a minute.", "What is the rate limit of {}?"),
    ("Network", "The service listens on port {}.", "Which port do I connect to for {}?"),
    ("Rollback", "A bad release is undone with pipeline {}.", "How do I revert a broken deploy of {}?"),
    ("Budget", "Hosting may cost {} euros a month.", "How much can we spend on {}?"),
]
_FILLER = [
    "Changes to this are agreed in the weekly review and announced a day ahead.",
    "The dashboard shows the present value, and an alert fires when it drifts.",
    "Staging follows the same rule, so that surprises show up before a release.",
    "Exceptions need a ticket that names an owner and an end date.",
    "This was last checked during the spring audit, which found nothing to correct.",
    "Older clients may behave differently; the migration notes cover them.",
    "When in doubt, ask in the team's channel before touching production.",
    "The setting lives in the shared configuration and is read at start.",
]
_REGIONS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "indigo", "juniper"]
_SERVICES = ["ledger", "mailer", "gateway", "catalog", "checkout", "indexer", "scheduler", "uploader", "notifier"]


@dataclass(frozen=True)
class Question:
    family: str
    text: str
    # Any one of these.
    answers: Sequence[str]


def handbook() -> Iterator[tuple[str, list[Question]]]:
    """Chapters that differ only in a name and their figures, so a hit must be the right topic of the right one."""
    chance = random.Random(0)
    figures = iter(chance.sample(range(1000, 99_999), 50_000))
    for number in itertools.count():
        for service, region in itertools.product(_SERVICES, _REGIONS):
            name = f"{region}-{service}{number or ''}"
            chapter, questions = f"# {name}\n\n", []
            for heading, fact, question in _TOPICS:
                answer = fact.format(next(figures))
                sentences = [answer, *chance.sample(_FILLER, chance.randint(3, 7))]
                chance.shuffle(sentences)
                chapter += f"## {heading}\n\n{' '.join(sentences)}\n\n"
                questions.append(Question("handbook", question.format(name), [answer]))
            yield chapter, questions


def as_chapter(data: datasets.DataSet) -> tuple[str, list[Question]]:
    texts = {key: memory["text"] for key, memory in data.memories.items()}
    chapter = f"# {data.name}\n\n" + "".join(f"{text}\n\n" for text in texts.values())
    return chapter, [
        Question(item.family, item.question, [texts[key].strip() for key in item.evidence]) for item in data.questions
    ]


def measure(
    ctx: Context, questions: Sequence[Question], count: Callable[[str], int], limit: int
) -> dict[str, float | str]:
    answered, as_text, as_json = [], [], []
    for question in questions:
        reply = search(ctx, SearchRequest.of(query=question.text, limit=limit))
        answered.append(any(answer in hit.text for hit in reply.results for answer in question.answers))
        as_text.append(count(reply.readable()))
        as_json.append(count(json.dumps(reply.structured(), ensure_ascii=False, separators=(",", ":"))))
    return {
        "count": str(len(questions)),
        "answered": statistics.mean(answered),
        "text tokens, median / most": f"{statistics.median(as_text):.0f} / {max(as_text)}",
        "JSON tokens": f"{statistics.median(as_json):.0f} / {max(as_json)}",
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument("--tokens", type=int, default=50_000, help="the least size of the document")
    parser.add_argument("--chunk-size", type=int, help="in bytes")


def run(options: argparse.Namespace) -> None:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from litellm import encode

    def count(text: str) -> int:
        return len(encode(model="gpt-4", text=text))

    chapters = list(map(as_chapter, datasets.from_arguments(options)))
    size, more = sum(count(text) for text, _ in chapters), handbook()
    while size < options.tokens:
        chapters.append(next(more))
        size += count(chapters[-1][0])
    families = defaultdict(list)
    for question in itertools.chain.from_iterable(questions for _, questions in chapters):
        families[question.family].append(question)
    if generated := families.get("handbook"):
        families["handbook"] = random.Random(0).sample(generated, min(len(generated), options.questions or 100))

    with opened() as ctx:
        text = "".join(text for text, _ in chapters)
        loaded = load_document(ctx, LoadRequest.of(name="handbook.md", text=text, chunk_size=options.chunk_size))
        reindex(ctx)
        print(
            f"{size:,} tokens in {loaded.chunks} chunks. The reply to the load has {count(loaded.readable())} tokens."
        )
        rows = {f"{name}, limit={k}": measure(ctx, own, count, k) for name, own in families.items() for k in (1, 3)}
    print_table("Questions", rows, digits=2)
