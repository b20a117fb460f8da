"""From a model's reply to a proposal that may be stored or shown. Each parser returns one or raises ModelError."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from agent_memory.agents.grounding import check_combines, check_grounded, mentions, origins, words
from agent_memory.agents.llm import errors
from agent_memory.agents.prompts import EXAMPLE_TOPICS
from agent_memory.agents.proposals import Answer, Connection, Evidence, Extraction, Insight
from agent_memory.agents.repair import find_object, storable, strings, without_thoughts

SUMMARY_CHARS = 400
PROSE_CHARS = 2000
# A summary has no reason to stray from its note's words. Most of a small model's that did were invented.
_SUMMARY_SHARED = 0.5
_LABEL_CHARS = 60
_LABEL_WORDS = 5
_MOST_LABELS = 10
_LEVELS = {"low": 0.25, "medium": 0.5, "high": 0.75, "critical": 1.0}
_IDS = r"#?\d+(?:\s?(?:,|;|&|and|, and)\s?(?:memory\s?)?#?\d+){0,20}"
_CITATION = re.compile(rf"[\[(【]\s?memor(?:y|ies)[\s:_-]{{0,2}}(?:id\s?)?{_IDS}\s?[\])】]|\bmemory #\d+", re.I)
_MENTION = re.compile(r"\bmemory[ _]?(\d+)\b", re.I)
_TOPIC = re.compile(r"[^<>{}\[\]|`\"]+")
_UNKNOWN = re.compile(r"\W*(unknown|none|null|n/?a|i (do not|don't) know)\W*$", re.I)
_CAUSED_BY = re.compile(r"caused[ _]by|because|due[ _]to|results?[ _]from", re.I)
_CAUSES = re.compile(r"caus|le(ads?|d)[ _]to|results?[ _]in", re.I)


def parse_extraction(reply: str, text: str) -> Extraction:
    fields = _fields(reply, "summary")
    summary = _prose(fields["summary"], SUMMARY_CHARS)
    check_grounded(summary, text, _SUMMARY_SHARED)
    if len(words(summary)) == 1 and not mentions(text, summary):
        raise errors.nonsense("it is not a sentence")
    topics = (topic.lower() for topic in strings(fields.get("topics")) if _TOPIC.fullmatch(topic))
    return Extraction(
        summary,
        _labels(name for name in strings(fields.get("entities"))[:50] if mentions(text, name)),
        _labels(topic for topic in topics if topic not in EXAMPLE_TOPICS or mentions(text, topic)),
        _importance(fields.get("importance")),
    )


def parse_description(reply: str) -> str:
    """The text of a media file. There is no source to hold it to."""
    fields = find_object(reply, ["text", "summary"]) or {}
    parts = [storable(part) for key in ("summary", "text") if isinstance(part := fields.get(key), str)]
    if not any(parts):
        raise errors.nonsense("it describes nothing")
    return "\n\n".join(filter(None, parts))


def parse_answer(reply: str, question: str, evidence: Sequence[Evidence]) -> Answer:
    """An answer that cites a memory outside its evidence is refused whole: the claim goes with the citation."""
    fields = find_object(reply, ["answer"]) or {"answer": _plain(reply)}
    text = _prose(_as_text(fields["answer"]), PROSE_CHARS)
    if _UNKNOWN.match(_CITATION.sub("", text)):
        raise errors.ModelError("no_answer", "The model found no answer in the memories.")
    inline = [number for citation in _CITATION.findall(text) for number in _integers(citation)]
    listed = _integers(fields.get("sources", fields.get("citations")))
    if not {item.id for item in evidence}.issuperset(inline + listed):
        raise errors.nonsense("it cites a memory that it was not given")
    claim = _claim(text, evidence)
    cited = list(dict.fromkeys(inline or _attributed(claim, question, listed, evidence)))
    check_grounded(claim, "\n".join([question, *(_said(item) for item in evidence if item.id in cited)]))
    text = _CITATION.sub(lambda citation: _marks(_integers(citation[0])), text)
    return Answer(text if inline else f"{text} {_marks(cited)}", tuple(cited))


def parse_insight(reply: str, evidence: Sequence[Evidence]) -> Insight:
    fields = _fields(reply, "insight")
    text = " ".join(_CITATION.sub("", _prose(fields["insight"], PROSE_CHARS)).split())
    if _UNKNOWN.match(text):
        return Insight(None)
    claim = _claim(text, evidence)
    check_grounded(claim, "\n".join(map(_said, evidence)))
    check_combines(claim, [item.text for item in evidence])
    return Insight(text, _connections(fields.get("connections"), {item.id for item in evidence}))


def _plain(reply: str) -> str:
    """A reply in prose. JSON that was cut off, or has other fields, is not that."""
    if (said := without_thoughts(reply)).removeprefix("```json").lstrip().startswith("{"):
        raise errors.nonsense("it was not a whole JSON object with the field answer")
    return said


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _said(item: Evidence) -> str:
    return f"{item.label} {item.text}"


def _claim(text: str, evidence: Sequence[Evidence]) -> str:
    """The text without its references to the evidence, whose numbers are not facts."""
    known = {str(item.id) for item in evidence}
    return _MENTION.sub(lambda found: "" if found[1] in known else found[0], _CITATION.sub("", text))


def _attributed(claim: str, question: str, listed: Sequence[int], evidence: Sequence[Evidence]) -> list[int]:
    """The memories that the answer's words come from. A small model lists its sources at random."""
    if not listed:
        raise errors.nonsense("it cites no memory")
    ranked = sorted(evidence, key=lambda item: item.id not in listed)
    if found := [ranked[place].id for place in origins(claim, question, [item.text for item in ranked])]:
        return found
    # A yes, a no or a paraphrase cannot be traced, so it stands only on a short list with the best evidence in it.
    if evidence[0].id not in listed or len(set(listed)) > 2:
        raise errors.nonsense("it is not about its sources")
    return list(listed)


def _fields(reply: str, key: str) -> dict[str, Any]:
    if (fields := find_object(reply, [key])) is None:
        raise errors.nonsense(f"it was not a whole JSON object with the field {key}")
    return fields


def _prose(value: Any, longest: int) -> str:
    if not isinstance(value, str) or not (text := storable(value)):
        raise errors.nonsense("it was empty")
    if len(text) > longest:
        raise errors.nonsense("it was far longer than asked")
    return text


def _labels(names: Iterable[str]) -> tuple[str, ...]:
    return tuple({name.casefold(): name for name in names if _is_label(name)}.values())[:_MOST_LABELS]


def _is_label(name: str) -> bool:
    """Not a bare number, a placeholder or a piece of a sentence."""
    short = len(name) <= _LABEL_CHARS and len(name.split()) <= _LABEL_WORDS
    return short and any(map(str.isalpha, name)) and "redacted" not in words(name)


def _importance(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        number = _LEVELS.get(str(value).strip().lower()) or float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number <= 1 else None


def _integers(value: Any) -> list[int]:
    items = value if isinstance(value, list) else [value]
    texts = [str(item) for item in items if isinstance(item, str | int) and not isinstance(item, bool)]
    return [int(digits[:20]) for text in texts for digits in re.findall(r"\d+", text)]


def _marks(ids: Iterable[int]) -> str:
    return " ".join(f"[Memory {number}]" for number in ids)


def _connections(proposed: Any, known: set[int]) -> tuple[Connection, ...]:
    by_pair: dict[tuple[int, int], Connection] = {}
    for link in filter(None, (_connection(item, known) for item in (proposed if isinstance(proposed, list) else ()))):
        low, high = sorted((link.source_id, link.target_id))
        # A model that says two things of one pair, such as that each causes the other, is believed the least.
        by_pair[low, high] = link if by_pair.get((low, high), link) == link else Connection(low, high, "semantic")
    return tuple(by_pair.values())


def _connection(item: Any, known: set[int]) -> Connection | None:
    if not isinstance(item, dict):
        return None
    ends = _integers(item.get("from_id", item.get("from"))) + _integers(item.get("to_id", item.get("to")))
    if len(ends) != 2 or len(known.intersection(ends)) != 2:
        return None
    relationship = str(item.get("relationship"))
    if _CAUSED_BY.search(relationship):
        return Connection(ends[1], ends[0], "causal")
    if _CAUSES.search(relationship):
        return Connection(ends[0], ends[1], "causal")
    return Connection(min(ends), max(ends), "semantic")
