"""What does your model add? The same weeks of work are stored and asked about with it and without.

The provider's address and key come from the usual settings, and the stores are scratch ones. With --transcript, a run
that was interrupted goes on where it stopped.
"""

import argparse
import asyncio
import os
import random
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from statistics import mean, median
from typing import Any, TypeVar

from agent_memory.agents import ModelError, process
from agent_memory.agents.grounding import CITATION, content_stems
from agent_memory.agents.llm.catalog import check_choice
from agent_memory.app import App
from agent_memory.config import ChoiceFile, Settings, load_settings
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import consolidate
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.search import search
from agent_memory.memory.write.ingest import ingest
from agent_memory.memory.write.update import update
from agent_memory.records import CLIENT_PROVIDERS, Memory, now
from agent_memory.schemas.consolidate import ConsolidateRequest
from agent_memory.schemas.recall import QueryRequest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestRequest, UpdateRequest
from agent_memory.store.queries import memories
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet
from benchmarks.support.relay import Relay
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import hook_shows, scratch_folder

ReplyT = TypeVar("ReplyT")
_TURNS = 3


@dataclass
class Results:
    """Of one model, or of none, over all sets."""

    relay: Relay
    shares: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # By operation: the requests and the seconds of each call.
    costs: defaultdict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    fallbacks: Counter[str] = field(default_factory=Counter)
    # What the model wrote, for a person to read.
    texts: list[str] = field(default_factory=list)

    def add(self, name: str, value: float) -> None:
        self.shares[name].append(value)

    def timed(self, name: str, use_case: Callable[[Context, Any], ReplyT], ctx: Context, request: Any) -> ReplyT:
        before, started = len(self.relay.exchanges), time.perf_counter()
        reply = use_case(ctx, request)
        made = self.relay.exchanges[before:]
        replayed = sum(exchange.seconds for exchange in made if exchange.replayed)
        self.costs[name].append((len(made), time.perf_counter() - started + replayed))
        print("." * bool(made), end="", file=sys.stderr, flush=True)
        return reply

    def column(self) -> dict[str, str]:
        shares = {name: f"{mean(own):.2f} ({sum(own):.4g} of {len(own)})" for name, own in self.shares.items()}
        return shares | {
            f"{name}: calls, seconds": f"{mean(calls for calls, _ in own):.2f}, {median(took for _, took in own):.2f}"
            for name, own in self.costs.items()
        }


class Trial:
    """One set in one store."""

    def __init__(self, ctx: Context, data: DataSet, results: Results) -> None:
        self._ctx, self._data, self._results = ctx, data, results
        self._has_model = ctx.models.choice().provider != "none"
        self._ids: dict[str, int] = {}

    def run(self, batches: int) -> None:
        self._ids = {key: self._save(**memory) for key, memory in self._data.memories.items()}
        self._recall()
        self._changes()
        self._questions()
        if self._has_model:
            self._insights(batches)
        self._search(", after the changes and insights")
        if self._has_model:
            self._sessions(batches)

    def _save(self, **arguments: Any) -> int:
        reply = self._results.timed("ingest_memory", ingest, self._ctx, IngestRequest.of(**arguments))
        self._results.add("Notes kept exactly", self._stored(reply.id).text == arguments["text"])
        if self._has_model:
            self._judge("Notes enriched at the first try", reply.enriched, reply.note)
        return reply.id

    def _recall(self) -> None:
        self._search("")
        self._hook("")
        cues = {id_: own for id_ in self._ids.values() if (own := self._stored(id_).recall_when)}
        for id_ in cues:
            update(self._ctx, UpdateRequest.of(id=id_, recall_when=[]))
        self._search(", without the model's cues")
        self._hook(", without the model's cues")
        for id_, own in cues.items():
            update(self._ctx, UpdateRequest.of(id=id_, recall_when=own))

    def _search(self, condition: str) -> None:
        for item in self._data.questions:
            found = {hit.id for hit in search(self._ctx, SearchRequest(query=item.question)).results}
            self._results.add(f"Recall@5{condition}", mean(self._ids[key] in found for key in item.evidence))

    def _hook(self, condition: str) -> None:
        for item in self._data.questions + self._data.off_topic:
            shown = hook_shows(self._ctx, item.question)
            if item.evidence:
                needed = mean(self._ids[key] in shown for key in item.evidence)
                self._results.add(f"The hook shows the needed note{condition}", needed)
            else:
                self._results.add(f"The hook is silent where none is needed{condition}", not shown)

    def _changes(self) -> None:
        """Additions come first, so that a change cannot cover up a wrong mark."""
        added = [self._save_after(item["near"], item["text"]) for item in self._data.additions]
        wrong = {id_ for id_ in (*self._ids.values(), *added) if self._stored(id_).outdated_by}
        changed = {self._ids[item["old"]]: self._save_after(item["old"], item["text"]) for item in self._data.changes}
        for id_ in (*self._ids.values(), *added, *changed.values()):
            mark = self._stored(id_).outdated_by
            if id_ in changed:
                self._results.add("Changes marked", mark == changed[id_])
            self._results.add("True notes wrongly marked", id_ in wrong or mark not in (None, changed.get(id_)))

    def _save_after(self, key: str, text: str) -> int:
        earlier = self._data.memories[key]["occurred_at"]
        return self._save(text=text, occurred_at=earlier + timedelta(days=(now() - earlier).days // 2, hours=1))

    def _questions(self) -> None:
        for item in self._data.changes:
            question = item["question"]
            self._ask("a changed fact", question, item["new_value"], f"{question} {item['old_value']}")
            if question := item["kept_question"]:
                self._ask("an unchanged fact", question, item["kept_value"], question)

    def _ask(self, subject: str, question: str, value: str, given: str) -> None:
        reply = self._results.timed("query_memory", answer, self._ctx, QueryRequest.of(question=question))
        self._results.add(f"Answers on {subject} that hold the right value", holds(reply.answer, value, given))
        if self._has_model:
            self._judge("Answers written by the model", reply.mode == "model", reply.note)
        if reply.mode == "model":
            own = reply.answer.partition("\n[Memory ")[0]
            self._results.add(f"The model's own sentence on {subject} holds it", holds(own, value, given))
            self._results.texts.append(f"{question} {own}")

    def _insights(self, batches: int) -> None:
        for _ in range(batches):
            self._consolidate("consolidate_memories", "Batches that gave an insight", None)

    def _sessions(self, count: int) -> None:
        """Made-up sessions, in each of which a few prompts are answered by the notes that they need."""
        for number in range(count):
            project, asked = f"session-{number}", self._data.questions[number * _TURNS :][:_TURNS]
            for item in asked:
                text = f"Asked: {item.question}\nAnswer: {self._data.memories[min(item.evidence)]['text']}"
                turn = {"kind": "episode", "session": project, "occurred_at": now() - timedelta(days=1)}
                ingest(self._ctx, IngestRequest.of(text=text, project=project, **turn))
            self._consolidate("distilling", "Sessions that gave a note", project)

    def _consolidate(self, operation: str, name: str, project: str | None) -> None:
        reply = self._results.timed(operation, consolidate, self._ctx, ConsolidateRequest.of(project=project))
        self._judge(name, bool(reply.insights), reply.note)
        self._results.texts += [f"{operation}: {self._stored(id_).text}" for id_ in reply.insights or ()]

    def _judge(self, name: str, succeeded: bool, note: str | None) -> None:
        self._results.add(name, succeeded)
        if not succeeded:
            self._results.fallbacks[f"{name}: {re.sub(r' Memory [0-9]+ is .*', '', note or '')}"] += 1

    def _stored(self, memory_id: int) -> Memory:
        with self._ctx.read() as tx:
            return memories.require(tx, memory_id)


def holds(said: str, value: str, given: str) -> bool:
    """All of the value's figures, or else half of its words, leaving out those that are `given` anyway."""
    wanted = content_stems(value) - content_stems(given) or content_stems(value)
    found = content_stems(re.sub(r"\(\d{4}-\d\d-\d\d[^)]*\)", "", CITATION.sub("", said)))
    figures = {stem for stem in wanted if stem.isdigit()}
    return figures <= found if figures else 2 * len(wanted & found) >= len(wanted)


def sample(data: DataSet, options: argparse.Namespace) -> DataSet:
    notes = dict(list(data.memories.items())[: options.notes])

    def some(items: Sequence[dict[str, str]], key: str) -> tuple[dict[str, str], ...]:
        possible = [item for item in items if item[key] in notes]
        return tuple(random.Random(0).sample(possible, len(possible))[: options.changes])

    questions = tuple(item for item in data.questions if item.evidence <= notes.keys())
    later = {"changes": some(data.changes, "old"), "additions": some(data.additions, "near")}
    return replace(data, memories=notes, questions=questions, **later)


@contextmanager
def scratch_store(settings: Settings) -> Iterator[Context]:
    with scratch_folder() as folder:
        places = {"db": str(Path(folder, "memory.db")), "config_path": Path(folder, "memory-config.json")}
        with App(settings.model_copy(update=places)) as app:
            yield app.context


def chosen_settings(options: argparse.Namespace) -> Settings:
    """The user's addresses, keys and choice of model, once it is known to work."""
    own = load_settings(os.environ)
    file = ChoiceFile(own)
    provider = options.provider or file.current().provider
    model = options.model or (file.model_for(provider) if options.provider else file.current().model)
    if provider == "none" or provider in CLIENT_PROVIDERS:
        sys.exit("This needs a model in LM Studio, Ollama or Gemini. Pass --provider and --model.")
    try:
        check_choice(own, replace(file.current(), provider=provider, model=model))
        asyncio.run(process.load(provider))
    except ModelError as error:
        sys.exit(str(error))
    # The sessions are made up, so any model may read them.
    fixed = {"model_wait": options.wait, "send_sessions": True, "distil_calls": options.batches}
    return own.model_copy(update=fixed | {"provider": provider, "model": model})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="*", default=[datasets.HELD_OUT], help="sets of work, as in data/work")
    parser.add_argument("--provider", choices=["lmstudio", "ollama", "gemini"], help="default: the chosen one")
    parser.add_argument("--model", help="default: the chosen one")
    parser.add_argument("--size", nargs="+", choices=["auto", "small", "large"], help="a column for each of these")
    parser.add_argument("--notes", type=int, help="only the first ones of each set")
    parser.add_argument("--changes", type=int, help="a seeded sample of each set's changes, and of its additions")
    parser.add_argument("--batches", type=int, default=4, help="insights and sessions to try in each set")
    parser.add_argument("--wait", type=float, default=300, help="seconds that a call waits for the model")
    parser.add_argument("--transcript", type=Path, help="keep each request and reply in this file, and reuse them")
    parser.add_argument("--show", action="store_true", help="also print the model's answers and insights")


def run(options: argparse.Namespace) -> list[str]:
    sets = [sample(data, options) for data in datasets.uncued_work(datasets.load(options.data))]
    settings = chosen_settings(options)
    with Relay(settings, settings.provider or "none", options.transcript) as relay:
        arms = {"No model": {"provider": "none"}}
        arms |= {f"{settings.model} ({size})": {"model_size": size} for size in options.size or [settings.model_size]}
        results = {name: Results(relay) for name in arms}
        for data in sets:
            for name, changes in arms.items():
                with scratch_store(relay.settings.model_copy(update=changes)) as ctx:
                    Trial(ctx, data, results[name]).run(options.batches)
    report(", ".join(data.name for data in sets), results, show=options.show)
    return [f"{name} changed a note." for name, own in results.items() if not all(own.shares["Notes kept exactly"])]


def report(title: str, results: dict[str, Results], *, show: bool) -> None:
    columns = {name: own.column() for name, own in results.items()}
    rows = dict.fromkeys(row for column in reversed(columns.values()) for row in column)
    print_table(title, {row: {name: column.get(row, "") for name, column in columns.items()} for row in rows})
    for name, own in results.items():
        lines = [f"{count} times. {why}" for why, count in own.fallbacks.most_common()] + own.texts * show
        print(*(f"{name}: {line}" for line in lines), sep="\n")
