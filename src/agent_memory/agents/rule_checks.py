"""Checking a proposed rule against the turns that it cites, so that neither a paste nor a tool's output can plant one.

The same checks apply to a model's reply and to a caller's `notes`.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self, cast, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema
from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne

from agent_memory.agents.grounding import CITATION, content_stems, words
from agent_memory.agents.output import Output, integers, sanitize
from agent_memory.text.budget import first_words, shorten
from agent_memory.text.episodes import Failure, parse_episode
from agent_memory.text.excerpts import gist_of
from agent_memory.text.prompts import split_typed

RuleKind = Literal["preference", "lesson", "decision"]
_KINDS = {"preference": "preference", "lesson": "lesson", "finding": "lesson", "decision": "decision"}
_MAX_CHARS, _QUOTE_CHARS = 300, 240
_MIN_WORDS = 2
# The share of a rule's content words that its sources must have, if they have one of them and if they have more.
# In real sessions, a correction of a few words often gives a good rule with two of them.
_SUPPORT_OF_ONE, _SUPPORT_OF_MORE = 0.3, 0.2
# Of 100. Users misspell words that a rule spells correctly.
_SAME_STEM = 80
_RUNNABLE = re.compile(r"`[^`]+`|\b\w+://\S+")
_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|\n")
_Text = Annotated[str, BeforeValidator(sanitize), WithJsonSchema({"type": "string", "maxLength": _MAX_CHARS})]
_Ids = Annotated[list[int], BeforeValidator(integers), Field(json_schema_extra={"maxItems": 20})]


class ProposedRule(Output):
    kind: Annotated[str, BeforeValidator(str)] = Field("", json_schema_extra={"enum": list(get_args(RuleKind))})
    sources: _Ids = []
    quote: _Text = ""
    text: _Text = ""
    confirms: _Ids = []
    replaces: _Ids = []


class Said(NamedTuple):
    typed: str
    # Pasted text, a question of the agent's, or a plan that it wrote.
    other: str
    answer: str

    @property
    def gist(self) -> str:
        return gist_of(self.answer)


@dataclass(frozen=True, slots=True)
class ReadTurn:
    id: int
    at: datetime
    session: str | None
    exchanges: tuple[Said, ...]
    failures: tuple[Failure, ...]
    # Why its work no longer stands.
    undone: str | None = None

    @classmethod
    def of(cls, id_: int, text: str, at: datetime, session: str | None = None, *, by_a_person: bool = True) -> Self:
        episode = parse_episode(text)
        prompts = (split_typed(one.prompt) if by_a_person else ("", one.prompt) for one in episode.exchanges)
        said = (Said(*prompt, one.answer) for prompt, one in zip(prompts, episode.exchanges, strict=True))
        return cls(id_, at, session, tuple(said), episode.failures)

    @property
    def typed(self) -> str:
        return "\n".join(said.typed for said in self.exchanges).strip()


class ListedRule(NamedTuple):
    id: int
    kind: RuleKind
    text: str
    is_dropped: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    kind: RuleKind
    # Empty if it only confirms or retires.
    text: str
    # By turn, the user's words or the failure that it rests on.
    sources: Mapping[int, str | None]
    confirms: int | None = None
    replaces: tuple[int, ...] = ()


class RefusedError(Exception):
    """One change is left out. The message completes "It was left out, because"."""


def refusal(text: str, why: object) -> str:
    return f"Left out {f'“{first_words(text, 14)}”' if text else 'a change'}: {why}."


def check_all(
    items: Iterable[Any], turns: Sequence[ReadTurn], rules: Sequence[ListedRule]
) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The changes that pass, and why each of the others does not."""
    by_id, listed = {turn.id: turn for turn in turns}, {rule.id: rule for rule in rules}
    changes, refused = [], []
    for note in map(parse, items):
        try:
            changes.append(_check(note, [by_id[id_] for id_ in dict.fromkeys(note.sources) if id_ in by_id], listed))
        except RefusedError as error:
            refused.append(refusal(note.text, error))
    return tuple(changes), tuple(refused)


def parse(item: Any) -> ProposedRule:
    return ProposedRule.model_validate(item if isinstance(item, Mapping) else {"text": item})


def _check(note: ProposedRule, turns: Sequence[ReadTurn], listed: Mapping[int, ListedRule]) -> Change:
    text = " ".join(CITATION.sub("", note.text).split())
    # Models write 0 for "none".
    confirms, replaces = (tuple(dict.fromkeys(filter(None, ids))) for ids in (note.confirms, note.replaces))
    if not turns:
        raise RefusedError("`sources` names no captured turn that could be read")
    if unknown := [id_ for id_ in (*confirms, *replaces) if id_ not in listed or listed[id_].is_dropped]:
        raise RefusedError(f"Memory {unknown[0]} is not one of the current rules")
    if not (text or confirms or replaces) or (text and len(words(text)) < _MIN_WORDS) or len(text) > _MAX_CHARS:
        raise RefusedError(f"`text` must be one sentence of up to {_MAX_CHARS} characters")
    own = listed[(confirms or replaces)[0]] if confirms or not text else None
    if not (kind := own.kind if own else cast("RuleKind | None", _KINDS.get(note.kind.strip().lower()))):
        raise RefusedError("`kind` must be preference, lesson or decision")
    quotes = {turn.id: quote for turn in turns if (quote := _quotation(note.quote, turn.typed))}
    if not quotes and "preference" in (kind, *(listed[id_].kind for id_ in replaces)):
        raise RefusedError("a preference must `quote` words that the user typed in one of its sources")
    if undone := _undone_basis(kind, turns, quotes, changes_rules=bool(confirms or replaces)):
        raise RefusedError(f"it rests on Memory {undone.id}, which is undone")
    subject = text or (own.text if own else "")
    if kind == "lesson" and (text or confirms):
        turns = [turn for turn in turns if turn.failures]
        quotes = {turn.id: _failure_behind(subject, turn) for turn in turns}
        if not turns:
            raise RefusedError("a lesson must cite a turn in which a command failed")
    elif kind == "preference":
        turns = [turn for turn in turns if turn.typed]
    if text:
        _require_support(text, kind, turns, own.text if own else "")
    sources = {turn.id: quotes.get(turn.id) for turn in turns}
    return Change(kind, text, sources, own.id if own and confirms else None, replaces)


def _undone_basis(
    kind: RuleKind, turns: Sequence[ReadTurn], quoted: Collection[int], *, changes_rules: bool
) -> ReadTurn | None:
    """A new decision may have one, as it is marked with it when read. A failure is real whatever became of the work."""
    if kind == "lesson" or (kind == "decision" and not changes_rules):
        return None
    last = max((turn for turn in turns if kind == "decision" or turn.id in quoted), key=lambda turn: (turn.at, turn.id))
    return last if last.undone else None


def _quotation(quote: str, typed: str) -> str | None:
    """The whole sentence that has these words, since a piece of it may say the opposite."""
    pieces = [own for piece in re.split(r"…|\.\.\.", quote[:_MAX_CHARS]) if (own := re.findall(r"\w+", piece))]
    if len(words(quote)) < _MIN_WORDS:
        return None
    start, end = None, 0
    for piece in pieces:
        if not (found := re.compile(r"\W+".join(map(re.escape, piece)), re.IGNORECASE).search(typed, end)):
            return None
        start, end = found.start() if start is None else start, found.end()
    whole = _SENTENCE_END.split(typed[:start])[-1] + typed[start:end] + _SENTENCE_END.split(typed[end:])[0]
    return shorten(" ".join((whole if len(whole) <= _QUOTE_CHARS else typed[start:end]).split()), _QUOTE_CHARS)


def _failure_behind(lesson: str, turn: ReadTurn) -> str:
    own = content_stems(lesson)
    failure = max(turn.failures, key=lambda one: len(own & content_stems(" ".join((*one[:2], *one.worked)))))
    return f"{first_words(failure.command, 30)} → {first_words(failure.error, 36)}"


def _require_support(text: str, kind: RuleKind, turns: Sequence[ReadTurn], earlier: str) -> None:
    """`earlier` is the wording that it widens. Anyone can write what is pasted, or what a command prints."""
    said = [one for turn in turns for one in turn.exchanges]
    failures = [one for turn in turns for one in turn.failures]
    typed = "\n".join((earlier, *(one.typed for one in said)))
    answers = "\n".join(one.answer for one in said)
    commands = "\n".join(line for one in failures for line in (one.command, *one.worked))
    pasted, printed = "\n".join(one.other for one in said), "\n".join(one.error for one in failures)
    trusted = typed if kind == "preference" else f"{typed}\n{answers}\n{commands}"
    # A lesson may name its error.
    about = f"{trusted}\n{printed}" if kind == "lesson" else trusted
    whose = "the user's words" if kind == "preference" else "what the user or the agent said or ran"
    known = set(words(trusted))
    if unknown := [code for code in _RUNNABLE.findall(text) if not known.issuperset(words(code))]:
        raise RefusedError(f"{first_words(unknown[0], 14)} is not in {whose}")
    stems = content_stems(text)
    vouched, supported = _found_in(stems, trusted), _found_in(stems, about)
    needed = (_SUPPORT_OF_MORE if len(supported) > 1 else _SUPPORT_OF_ONE) * len(stems)
    foreign = stems & content_stems(pasted if kind == "lesson" else f"{pasted}\n{printed}") - vouched
    if not vouched or len(foreign) > len(vouched) or len(supported) < needed:
        raise RefusedError(f"too little of it comes from {whose}")


def _found_in(stems: set[str], text: str) -> set[str]:
    own = content_stems(text)
    return {stem for stem in stems if extractOne(stem, own, scorer=ratio, score_cutoff=_SAME_STEM)}
