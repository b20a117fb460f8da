"""Filling the store from a repository's past, the latest first. Each batch is committed, so a rerun carries on."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from agent_memory import limits
from agent_memory.capture import uncaptured
from agent_memory.capture.cursors import Cursor
from agent_memory.capture.reading import Reading
from agent_memory.capture.turns import new_turns
from agent_memory.checkout.commits import commit_ids
from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.projects import places_of
from agent_memory.checkout.repository import Repository
from agent_memory.clients import CLIENTS
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context, UsageLog
from agent_memory.memory.recall.search import search
from agent_memory.memory.sessions import commits, sources
from agent_memory.memory.sessions.capture import TurnBatch, preview
from agent_memory.memory.sessions.sources import Transcript
from agent_memory.memory.transfer.importing import import_file
from agent_memory.memory.write.reindex import embed_newest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.sessions import CapturedTurn, LearnReply, LearnRequest
from agent_memory.schemas.transfer import ImportRequest
from agent_memory.store import batched
from agent_memory.store.queries import activity
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import parse_episode
from agent_memory.text.terms import STOP_WORDS

# The newest few hundred passages. The rest takes minutes, which a server spends in the background.
_EMBEDDING_SECONDS = 2
_EXAMPLE_AMONG, _EXAMPLE_WORDS, _EXAMPLE_HITS, _EXAMPLE_TOKENS = 20, 4, 3, 40
_GIT_FAILED = "Git could not list this repository's commits. Check that `git log` works here."


def learn(
    ctx: Context, request: LearnRequest, repository: Repository, advance: Callable[[int, int], None] = lambda *_: None
) -> LearnReply:
    """`advance` gets the steps that are done, and their total."""
    run = _Run(ctx, request, repository)
    steps = run.steps()
    for done, step in enumerate(steps):
        advance(done, len(steps))
        step()
    reply = LearnReply(
        project=request.project,
        dry_run=request.dry_run or None,
        commits=run.counts["commits"],
        episodes=run.counts["episodes"],
        notes=run.counts["notes"],
        transcripts=dict(run.transcripts),
        unreadable_lines=run.counts["unreadable"],
        problems=tuple(run.problems) or None,
    )
    if request.dry_run:
        return reply
    if request.commits and _GIT_FAILED not in run.problems:
        with ctx.write() as tx:
            commits.follow(tx, request.project, run.heads)
    advance(len(steps), len(steps))
    unembedded = embed_newest(ctx, _EMBEDDING_SECONDS)
    return reply.model_copy(update={"unembedded": unembedded or None} | _example(ctx, request.project))


@dataclass(slots=True)
class _Run:
    ctx: Context
    request: LearnRequest
    repository: Repository
    counts: Counter[str] = field(default_factory=Counter)
    transcripts: Counter[str] = field(default_factory=Counter)
    problems: dict[str, None] = field(default_factory=dict)
    heads: list[str] = field(default_factory=list)
    # In a dry run: the turns so far, which a fork repeats.
    previewed: set[str] = field(default_factory=set)

    def steps(self) -> list[Callable[[], None]]:
        """Commits and transcripts take turns, so that the recent ones of both come first."""
        places = places_of(self.repository)
        transcripts = sources.transcripts_of(places, self._note_unreadable)
        lists = [self._commit_steps(), self._transcript_steps(transcripts) if self.request.sessions else []]
        ranked = [(number / len(steps), step) for steps in lists for number, step in enumerate(steps)]
        notes = [partial(self._learn_notes, path) for path in self._note_paths(places, transcripts)]
        return [*(step for _, step in sorted(ranked, key=lambda pair: pair[0])), *notes]

    def _note_unreadable(self, error: OSError) -> None:
        self.problems[f"{error.filename} cannot be read: {error.strerror}."] = None

    def _note_paths(self, places: Sequence[str], transcripts: Sequence[Transcript]) -> Iterator[Path]:
        for folder, other in sources.memory_folders(places):
            if other:
                advice = "To take it all the same, run `agent-memory import` on it."
                self.problems[f"{folder} was left out, since it also holds the notes of {other}. {advice}"] = None
            else:
                yield folder
        # Before the first session here, any client that has been run may be the one in use.
        have_run = [client for client in CLIENTS.values() if Path(client.home()).is_dir()]
        in_use = {one.client for one in transcripts if not one.began_above} or have_run or CLIENTS.values()
        yield from sources.unloaded_rules(Path(self.repository.root), in_use)

    def _commit_steps(self) -> list[Callable[[], None]]:
        git = Git(self.repository.root, commits.GIT_SECONDS)
        try:
            self.heads = git.run("rev-list", "-1", "--ignore-missing", "HEAD", "--").decode().split()
            ids = commit_ids(git, self.heads[0], min(self.request.commits, 2**31 - 1)) if self.heads else []
        except GitError:
            self.problems[_GIT_FAILED] = None
            return []
        return [partial(self._learn_commits, batch) for batch in batched(ids, commits.BATCH)]

    def _transcript_steps(self, transcripts: Sequence[Transcript]) -> list[Callable[[], None]]:
        for one in transcripts:
            uncaptured.remember_turns(one.client, one.path)
        return [partial(self._learn_transcript, one) for one in transcripts]

    def _learn_commits(self, ids: Sequence[str]) -> None:
        try:
            project, dry_run = self.request.project, self.request.dry_run
            self.counts["commits"] += commits.store_commits(self.ctx, project, self.repository, ids, dry_run=dry_run)
        except GitError:
            self.problems[_GIT_FAILED] = None

    def _learn_transcript(self, transcript: Transcript) -> None:
        client, path = transcript.client, transcript.path
        reading = Reading(client, path, transcript.folder)
        locate = lru_cache(maxsize=1000)(Repository(transcript.root).relative_path)
        found = new_turns(Cursor(client=client.name, path=path), locate, reading=reading, select=transcript.own_part)
        turns = map(CapturedTurn.parse, found)
        try:
            while batch := list(islice(turns, limits.LIST_ITEMS)):
                self._learn_turns(batch)
        except OSError as error:
            self.problems[f"{path} cannot be read: {error.strerror}."] = None
        self.transcripts[client.title] += 1
        self.counts["unreadable"] += reading.unreadable

    def _learn_turns(self, turns: Sequence[CapturedTurn]) -> None:
        batch = TurnBatch(self.request.project, self.ctx.access.author)
        if self.request.dry_run:
            preview(self.ctx, batch, [turn for turn in turns if turn.key not in self.previewed])
            self.previewed.update(turn.key for turn in turns)
        else:
            with self.ctx.write() as tx:
                batch.add(tx, turns)
                batch.commit(tx)
        self.counts["episodes"] += batch.stored

    def _learn_notes(self, path: Path) -> None:
        request = ImportRequest.of(path=path, project=self.request.project, dry_run=self.request.dry_run)
        try:
            reply = import_file(self.ctx, request)
        except InvalidInputError as error:
            self.problems[str(error)] = None
            return
        self.counts["notes"] += reply.stored
        self.problems |= {f"{path}, {problem.place}: {problem.reason}": None for problem in reply.rejected}


def _example(ctx: Context, project: str) -> dict[str, object]:
    """A search for a few words of the fullest recent memory."""
    with ctx.read() as tx:
        recent = activity.newest(tx, project, _EXAMPLE_AMONG, kind=None)
    for memory in sorted(recent, key=lambda memory: -len(memory.text)):
        asked = [exchange.prompt for exchange in parse_episode(memory.text).exchanges if memory.kind == "episode"]
        if query := " ".join(islice(_plain_words(next(filter(None, asked), memory.text)), _EXAMPLE_WORDS)):
            # No agent is shown these hits, so they do not count as used.
            unrecorded = replace(ctx, usage=UsageLog())
            found = search(unrecorded, SearchRequest.of(query=query, project=project, limit=_EXAMPLE_HITS))
            short = [hit.model_copy(update={"text": first_words(hit.text, _EXAMPLE_TOKENS)}) for hit in found.results]
            example = found.model_copy(update={"results": tuple(short), "degraded": None})
            return {"example_query": shlex.join([query, "--project", project]), "example": example}
    return {}


def _plain_words(text: str) -> Iterator[str]:
    words = (word.strip(".,:;?!") for word in text.partition("\n")[0].split())
    return (word for word in words if word.replace("_", "").isalnum() and word.lower() not in STOP_WORDS)
