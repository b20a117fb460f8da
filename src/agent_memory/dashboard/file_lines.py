"""A file's lines, each with the turn and the commit that wrote it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from agent_memory.checkout.commits import read_commits
from agent_memory.checkout.git import Git
from agent_memory.dashboard import cards, markup, times
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import Html, chip, tag
from agent_memory.memory.context import Context
from agent_memory.memory.recall import why
from agent_memory.schemas.search import SearchRequest
from agent_memory.store.filters import Filters
from agent_memory.text.episodes import parse_episode
from agent_memory.text.excerpts import request_in

_GIT_SECONDS = 30
_LINE_CHARS, _TITLE_CHARS = 400, 200


class Traced(NamedTuple):
    origins: why.Origins
    # What is behind the lines, the weightiest first.
    cards: list[Card]
    # By line: its turn, and its commit's memory, or else that commit's hash and subject.
    writers: dict[int, list[Card | str]]


def trace(ctx: Context, project: str, root: str, path: str, first: int, last: int) -> Traced:
    request = SearchRequest.of(project=project, files=[f"{path}:{first}-{last}"])
    origins = why.find_origins(ctx, request, store_commits=False) or why.Origins()
    with ctx.read() as tx:
        hits = why.hits_of(tx, origins, Filters(project=project))
    whole = cards.by_ids(ctx, [hit.id for hit in hits])
    shown = [whole[hit.id].model_copy(update={"blame": hit.blame}) for hit in hits if hit.id in whole]
    written: list[tuple[Card | str, why.Clue]] = [(card, origins.clues[card.id]) for card in shown]
    written.sort(key=lambda pair: not isinstance(pair[0], Card) or pair[0].kind != "episode")
    for commit in read_commits(Git(root, _GIT_SECONDS), list(origins.unstored)) if origins.unstored else ():
        written.append((f"{commit.hash[:7]} {commit.message.splitlines()[0]}", origins.unstored[commit.hash]))
    writers = {line: [one for one, clue in written if line in clue.wrote] for line in range(first, last + 1)}
    return Traced(origins, shown, writers)


def draw(project: str, path: str, lines: Mapping[int, str], writers: Mapping[int, list[Card | str]]) -> None:
    """In runs of lines that have the same writers. A click on a number asks about that run alone."""
    rows = []
    for own, numbers in _runs(lines, writers):
        target = markup.url("files", project=project, path=f"{path}:{numbers[0]}-{numbers[-1]}")
        code = (tag("div", tag("a", number, href=target), tag("span", _cut(lines[number]))) for number in numbers)
        rows.append(tag("div", tag("aside", *map(_writer, own)), tag("div", *code, class_="lines")))
    markup.show(tag("div", *rows, class_="blame"))


def _runs(
    lines: Mapping[int, str], writers: Mapping[int, list[Card | str]]
) -> Iterator[tuple[Sequence[Card | str], list[int]]]:
    """A blank line or a lone bracket is not traced, and goes with the line above."""
    marked: list[tuple[Sequence[Card | str], int]] = []
    for number, text in lines.items():
        follows = marked and not any(map(str.isalnum, text))
        marked.append((marked[-1][0] if follows else writers.get(number, ()), number))
    for own, run in groupby(marked, lambda pair: pair[0]):
        yield own, [number for _, number in run]


def _writer(writer: Card | str) -> Html:
    if isinstance(writer, str):
        return tag("p", chip("commit"), writer, title=writer)
    said = parse_episode(writer.text).exchanges if writer.kind == "episode" else ()
    title = (request_in(said[0].prompt) or said[0].answer if said else writer.text.partition("\n")[0])[:_TITLE_CHARS]
    kind = chip("turn", "accent") if writer.kind == "episode" else chip("commit")
    marks = (chip(mark, "bad") for mark in writer.marks)
    return tag("p", kind, *marks, tag("a", title, href=writer.url), title=f"{times.moment(writer.occurred_at)} {title}")


def _cut(line: str) -> str:
    return line if len(line) <= _LINE_CHARS else f"{line[:_LINE_CHARS]}…"
