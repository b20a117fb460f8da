"""Cheap checks that a model's sentence says no more than its sources. They catch invention, not misreading."""

import calendar
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

from agent_memory.agents.evidence import Evidence
from agent_memory.agents.llm import errors
from agent_memory.text.terms import STOP_WORDS

_IDS = r"#?\d+(?:\s?(?:,|;|&|and|, and)\s?(?:memory\s?)?#?\d+){0,20}"
CITATION = re.compile(rf"[\[(【]\s?memor(?:y|ies)[\s:_-]{{0,2}}(?:id\s?)?{_IDS}\s?[\])】]|\bmemory #\d+", re.I)
NO_ANSWER = re.compile(r"\W*(unknown|none|null|n/?a|i (do not|don't) know)\W*$", re.I)
_MENTION = re.compile(r"\bmemory[ _]?(\d+)\b", re.I)
# Line and memory numbers, which are not facts.
_POINTER = re.compile(r"\blines? \d+(?:(?:-|–| to )\d+)?|\bderived from [\d, ]+|\bMemory \d+")
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
_REDACTED = re.compile(r"\[REDACTED:\w+\]")
# Words are compared by their first letters, which stands in for stemming in any language.
_STEM_CHARS = 5
# A shorter sentence can be a valid paraphrase with no word in common.
MIN_STEMS = 5
_COPIED_WORDS = 6

_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}\b)")
_SPELLED = {
    name: str(number)
    for number, name in enumerate("zero one two three four five six seven eight nine ten eleven twelve".split())  # noqa: SIM905
}
_FIGURE = re.compile(rf"(\d+(?:\.\d+)*|\b(?:{'|'.join(_SPELLED)})\b)(?=[ -]?([^\W\d]+|%)|)", re.I)
_DURATION = re.compile(r"(second|minute|hour|day|week|month|year)s?|ms|s|h|%")
_DATE = re.compile(r"\b(\d{4})-(\d\d)-(\d\d)\b")
_HOW_MANY = re.compile(r"\bhow many\b|\bnumber of\b|\bcount\b", re.I)
_CLAUSE_END = re.compile(r"[.!?:](?:\s|$)|[()\n]")
_PHRASE_END = re.compile(r"[.!?:;,](?:\s|$)|[()\n]")
_SEPARATOR = re.compile(r"[,;]\s+(?:(?:and|or)\s+)?|\s(?:and|or|&)\s|、")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s", re.M)

# A path, address, flag or identifier: what an agent would paste into a command.
_CODE = re.compile(r"(?<![\w./-])(?:--\w[\w-]+|[\w./:-]*\w\w(?:_|\.(?=[a-z]{2})|://|/\w+/)[\w./-]*\w)", re.A)
_QUOTED_CODE = re.compile(r"`([^`\n]+)`")
_OPENING = re.compile(r"(?:^|[.!?:;]\s|\n)[\s\"'“‘(*>#-]*\Z")
# A capital at the start of a sentence proves nothing, unless the word stands alone, starts a list, or is a subject
# with no article.
_AS_A_NAME = re.compile(
    r"\W*\Z|[.!]|\s+\d+\.\d|\s\(|(?:,|\s+and|\s+or)\s+[A-Z]|['’]s\b"
    r"|\s+(?:is|was|has|does|did|will|[a-z]{2,}(?:[^su\W]s|ed)\s+(?:the|an?|it|them|all|our|as))\b"
)
# Words besides the stop words that may open a sentence without being a name.
_NO_NAMES = STOP_WORDS | _SPELLED.keys() | {"yes", "no", "never", "always", "nothing", "nobody", "none", "memory"}
_ORDINARY_ENDINGS = ("ly", "ing", "tion", "ment", "thing", "one", "body")
# A name may gain this many letters, as from Postgres to PostgreSQL, or in a plural.
_SUFFIX_CHARS = 3


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems(text: str) -> set[str]:
    """Leaves out short Latin words, which are mostly grammar."""
    return {word[:_STEM_CHARS] for word in words(text) if len(word) > 3 or not word.isascii() or word.isdigit()}


def content_stems(text: str) -> set[str]:
    """Leaves out stop words only, since a short word can be the answer."""
    return {word[:_STEM_CHARS] for word in words(text) if word not in STOP_WORDS}


def source_text(evidence: Iterable[Evidence]) -> str:
    return "\n".join(f"{_POINTER.sub('', item.label)}\n{item.text}" for item in evidence)


def strip_ids(text: str, evidence: Iterable[Evidence]) -> str:
    """Remove references to the evidence, whose numbers are not facts."""
    known = {str(item.id) for item in evidence}
    text = _MENTION.sub(lambda found: "" if found[1] in known else found[0], CITATION.sub("", text))
    in_document = any(", lines " in item.label for item in evidence)
    return _POINTER.sub(lambda found: "" if in_document and found[0].startswith("line") else found[0], text)


def trace(claim: str, question: str, listed: Collection[int], evidence: Sequence[Evidence]) -> list[int]:
    """The fewest memories that cover the claim's words, since a small model lists its sources at random."""
    # A listed memory wins a tie.
    ranked = [(item.id, content_stems(item.text)) for item in sorted(evidence, key=lambda item: item.id not in listed)]
    uncovered = content_stems(claim) - content_stems(question)
    found: list[int] = []
    while uncovered:
        memory_id, own = max(ranked, key=lambda source: len(source[1] & uncovered))
        # One shared word can be the whole answer, but does not justify a second citation.
        if len(own & uncovered) < min(len(uncovered), 2 if found else 1):
            break
        found.append(memory_id)
        uncovered -= own
    return list(dict.fromkeys(found))


def check_grounded(claim: str, source: str, instruction: str, min_overlap: float = 0.3, question: str = "") -> None:
    """Raise unless the claim could have come from the source and the question."""
    claim, known = _REDACTED.sub("", claim), f"{question}\n{source}"
    if not words(claim):
        raise errors.invalid_reply("it was empty")
    undated = _without_dates(claim, known)
    if _has_new_figure(undated, source, question):
        raise errors.invalid_reply("it has a number that its sources do not")
    if _has_new_name(undated, known) or _replaces_a_name(undated, source, known):
        raise errors.invalid_reply("it has a name or path that its sources do not")
    new_phrases = _ngrams(claim, _COPIED_WORDS) - _ngrams(known, _COPIED_WORDS)
    if new_phrases & _ngrams(instruction, _COPIED_WORDS):
        raise errors.invalid_reply("it repeats its instructions")
    if new_phrases and len(_ngrams(claim, 3)) < (len(words(claim)) - 2) * 0.7:
        raise errors.invalid_reply("it repeats itself")
    claimed = stems(claim)
    if len(claimed) >= MIN_STEMS and len(claimed & stems(known)) < min_overlap * len(claimed):
        raise errors.invalid_reply("it is not about its sources")


def _without_dates(claim: str, source: str) -> str:
    """Remove the source's dates, however they are written. Their parts must not vouch for other figures."""
    for year, month, day in set(_DATE.findall(source)):
        if 1 <= int(month) <= 12:
            name = f"(?:{calendar.month_name[int(month)]}|{calendar.month_abbr[int(month)]})"
            nth = f"0?{int(day)}(?:st|nd|rd|th)?"
            claim = re.sub(rf"\b(?:{year}-{month}-{day}|(?:{nth} (?:of )?)?{name}(?: {nth})?)\b", " ", claim)
    return claim


def _has_new_figure(claim: str, source: str, question: str) -> bool:
    stated = list(_figures(_DATE.sub(r"\1", f"{question}\n{source}")))
    known, units = {number for number, _, _ in stated}, {unit for _, unit, _ in stated} - STOP_WORDS - {""}
    counts = _list_lengths(claim)
    if _HOW_MANY.search(question):
        # A sentence with a figure of its own may be what the question is about.
        counts |= _list_lengths("\n".join(part for part in _CLAUSE_END.split(source) if not re.search(r"\b\d", part)))
    for number, unit, spelled in _figures(claim):
        is_measure = unit in units or bool(_DURATION.fullmatch(unit))
        is_paraphrase = spelled and (number == "1" or not is_measure)
        if number not in known and not is_paraphrase and (is_measure or number not in counts):
            return True
    return False


def _figures(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each number, the word after it, and whether it is spelled out."""
    for written, unit in _FIGURE.findall(_THOUSANDS.sub("", text).casefold()):
        # Only a time or a date is padded, and by one zero.
        digits = written.removeprefix("0") if len(written) == 2 else written
        yield _SPELLED.get(written, digits), unit, written in _SPELLED


def _list_lengths(text: str) -> set[str]:
    lengths = {len(_SEPARATOR.split(clause)) for clause in _CLAUSE_END.split(text)} | {len(_BULLET.findall(text))}
    return {str(length) for length in lengths if length > 1}


def _has_new_name(claim: str, source: str) -> bool:
    folded, known = source.casefold(), set(words(source))
    if any(name.casefold() not in folded for name in _CODE.findall(claim)):
        return True
    quoted = (word for code in _QUOTED_CODE.findall(claim) for word in words(code) if not word.isdigit())
    return any(not _is_known(name.casefold(), known, folded) for name in (*_names(claim), *quoted))


def _names(text: str) -> Iterator[str]:
    """Proper names, acronyms, and identifiers such as useQuery and sha256."""
    for found in _WORD.finditer(text):
        word, start = found[0], found.start()
        if len(word) < 2 or word[0].isdigit() or word.casefold() in _NO_NAMES:
            continue
        if any(letter.isupper() or letter.isdigit() for letter in word[1:]):
            yield word
        elif word[0].isupper():
            opens = _OPENING.search(text, max(0, start - 8), start)
            if not opens or (_AS_A_NAME.match(text, found.end()) and not word.endswith(_ORDINARY_ENDINGS)):
                yield word


def _is_known(name: str, known: Collection[str], source: str) -> bool:
    """Also as a part of an identifier, with another ending, or with its words run together."""
    if name in known or name.removesuffix("s") in known or f"{name}s" in known:
        return True
    if len(name) < _STEM_CHARS:
        return False
    shorter = (name[:-cut] for cut in range(1, _SUFFIX_CHARS + 1) if len(name) - cut >= _STEM_CHARS)
    return name in re.sub(r"[\s_-]", "", source) or any(start in known for start in shorter)


def _replaces_a_name(claim: str, source: str, known: str) -> bool:
    """Whether a new word, in any case, stands between the same words as a name does in the source."""
    vocabulary = content_stems(known)
    names = {name.casefold() for name in _names(source)}.difference(words(claim))
    places = {place for place, word in _places(source) if word in names and place[1] not in STOP_WORDS}
    new = (place for place, word in _places(claim) if word not in _NO_NAMES and word[:_STEM_CHARS] not in vocabulary)
    return not places.isdisjoint(new)


def _places(text: str) -> Iterator[tuple[tuple[str, str, str], str]]:
    """Each word of a phrase, with the two before it and the one after."""
    for phrase in _PHRASE_END.split(text):
        own = [*words(phrase), ""]
        yield from (((own[n - 2], own[n - 1], own[n + 1]), own[n]) for n in range(2, len(own) - 1))


def _ngrams(text: str, length: int) -> set[tuple[str, ...]]:
    tokens = words(text)
    return {tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1)}
