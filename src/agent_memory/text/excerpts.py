"""The few words of a turn or a commit that matter to a task: what was asked, and the decision or the cause."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rapidfuzz.fuzz import ratio

from agent_memory.text.budget import count_tokens, first_words
from agent_memory.text.episodes import parse_episode
from agent_memory.text.prompts import with_issue_numbers
from agent_memory.text.terms import query_terms

# How much each term of the task, the file and the code counts.
Focus = Mapping[str, float]

_ASKED_TOKENS, _TOLD_TOKENS = 20, 52
_MIN_WORDS = 5
_CODE_BLOCK = re.compile(r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)")
_MARKUP = re.compile(r"^\s*(?:[-*•>]|\d+[.)]|#+)\s+|\*\*")
_SENTENCE_END = re.compile(r"(?<=[^\s\d][.!?。])\s+(?=[^a-z])|\s\[…\]\s")
_TRAILER = re.compile(r"[A-Z][a-z]+(?:-\w+)+: \S")
# English marks a cause, a contrast or a constraint with a few small words. Elsewhere the task's words alone decide.
_REASON = re.compile(
    r"(?i)\b(?:because|since|caus\w+|due to|so (?:that|it|the|we)|instead|rather than|but|otherwise|unless|no longer"
    r"|never|must|cannot|can't|\w+n't|(?:issue|problem|bug|reason|fix) (?:is|was)|prevent\w*|avoid\w*)\b"
)
# Nearly every answer ends by saying that the checks pass.
_STATUS = re.compile(r"(?i)\b(?:tests?|checks?|lint\w*|build)\b.{0,40}\b(?:pass\w*|clean|succe\w+|green)\b")
# Beside the square root of the focus that a sentence has. An answer tends to lead with its conclusion.
_REASON_WEIGHT, _LEAD_WEIGHT, _STATUS_COST, _FILE_WEIGHT = 1.5, 1.0, 2.0, 1.0
# How far into a prompt its cause is looked for. The rest of a plan is its steps.
_PROMPT_SENTENCES = 4
_CONCLUSION_WORDS = 10
# Of 100.
_REPEATS_SUBJECT = 80
_BLAMES = re.compile(r"(?i)\b(?:fail\w*|errors?)\b.{0,80}\b(?:from|because|due to|caused by)\b")
_PATH_OR_NAME = re.compile(r"\b[\w-]{2,}(?:[/_][\w-]{2,})+")
_LINK = re.compile(r"\[([^\]\n]{1,200})\]\([^\s)]{1,500}\)")
_LEAD_IN = re.compile(r"(?i)(?:here(?:'s| is| are)|let me|now (?:let|I)|I'll)\b[^:]*:?$")
_FILE_NAME = re.compile(r"(?<![\w./-])(?:[\w.@-]+/)*([\w.-]+\.[a-z]{1,4})(?![\w(])")
_LONG_PATH = re.compile(r"(?<![\w:/.@-])/?(?:[\w.@-]+/){2,}(?=[\w.-]+\.[a-z]{1,4}\b)")


def of_episode(text: str, focus: Focus, file: str = "") -> str:
    exchanges = parse_episode(text).exchanges
    asked, *rest = _request(exchanges[0].prompt if exchanges else "")
    answers = [sentence for exchange in exchanges for sentence in _sentences(exchange.answer)]
    # A long prompt often states the cause, and its answer only says that the work is done.
    reasons = [sentence for sentence in rest[:_PROMPT_SENTENCES] if _REASON.search(sentence)]
    told = _best(answers + reasons, focus, file)
    parts = {
        "Asked": asked and first_words(_ended(asked), _ASKED_TOKENS),
        "Also said": _joined(one for one in told if one not in answers),
        "Answer": _joined(one for one in told if one in answers),
    }
    return " ".join(f"{label}: {part}" for label, part in parts.items() if part)


def of_error(text: str, error: str) -> str:
    """The sentence of an answer that blames a failure on something which both its own error and this one name."""
    episode = parse_episode(text)
    for sentence in (one for exchange in episode.exchanges for one in _sentences(exchange.answer)):
        names = (name for name in _PATH_OR_NAME.findall(sentence) if name in error) if _BLAMES.search(sentence) else ()
        if any(name in failure.error for name in names for failure in episode.failures if not failure.worked):
            return first_words(sentence, _TOLD_TOKENS)
    return ""


def of_commit(message: str, focus: Focus, file: str = "") -> str:
    subject = first_words(message.partition("\n")[0], _ASKED_TOKENS + 6).rstrip(".")
    return f"{subject}. {_joined(_best(_body_sentences(message), focus, file))}".rstrip()


def explains_itself(message: str) -> bool:
    """Whether a commit says more than its subject, which the code shows anyway."""
    return any(map(_says_something, _body_sentences(message)))


def request_in(prompt: str) -> str:
    return " ".join(_request(prompt))


def conclusion_of(answer: str) -> str:
    """Its first sentence that says more than "Done"."""
    return next((one for one in _sentences(answer) if _says_something(one) and not _STATUS.search(one)), "")


def gist_of(answer: str) -> str:
    """Its conclusion, and its first sentence that gives a reason."""
    reason = next((one for one in _sentences(answer) if _says_something(one) and _REASON.search(one)), "")
    return " ".join(filter(None, dict.fromkeys((conclusion_of(answer), reason)))) or answer


def _request(prompt: str) -> list[str]:
    """Its sentences, without a lead-in such as "Implement this plan:", and with a short first one made longer."""
    first, *rest = _sentences(prompt) or [""]
    if rest and first.endswith(":"):
        return rest
    return [f"{first} {rest[0]}", *rest[1:]] if rest and len(first.split()) < _MIN_WORDS else [first, *rest]


def _body_sentences(message: str) -> list[str]:
    """A commit's paragraphs are wrapped, and a squashed one repeats its subject."""
    subject, _, body = message.partition("\n")
    lines = "\n".join(line for line in body.splitlines() if not _TRAILER.match(line))
    sentences = _sentences(re.sub(r"(?<=\S)[ \t]*\n[ \t]*(?=[^\s*-])", " ", lines))
    return [one for one in sentences if ratio(one, subject) < _REPEATS_SUBJECT]


def _sentences(text: str) -> list[str]:
    text = _LONG_PATH.sub("", with_issue_numbers(_LINK.sub(r"\1", _CODE_BLOCK.sub("", text))))
    lines = (_MARKUP.sub("", line).strip() for line in text.splitlines())
    return [
        sentence for line in lines if not line.startswith("|") for sentence in _SENTENCE_END.split(line) if sentence
    ]


def _says_something(sentence: str) -> bool:
    """A heading, a short lead-in and an offer of more help do not."""
    needed = _CONCLUSION_WORDS if sentence.endswith(":") else _MIN_WORDS
    # Some scripts have no spaces.
    is_long = len(sentence.split()) >= needed or (not sentence.isascii() and count_tokens(sentence) > 3 * needed)
    return is_long and not sentence.endswith("?") and not _LEAD_IN.match(sentence)


def _best(sentences: Sequence[str], focus: Focus, file: str) -> list[str]:
    """The best sentence, and the next best if that fits too, in their own order."""
    telling = list(dict.fromkeys(filter(_says_something, sentences))) or list(sentences[:1])
    terms = [set(query_terms(sentence)) for sentence in telling]
    spread = Counter(term for own in terms for term in own)

    def score(at: int) -> float:
        # A word that is in every sentence picks none of them.
        shared = sum(focus.get(term, 0) / math.sqrt(spread[term]) for term in terms[at])
        says = _REASON_WEIGHT * bool(_REASON.search(telling[at])) - _STATUS_COST * bool(_STATUS.search(telling[at]))
        # A list of changes has a line for each file.
        if file and (named := _FILE_NAME.findall(telling[at])):
            says += _FILE_WEIGHT if file in named else -_FILE_WEIGHT
        return math.sqrt(shared) + says + _LEAD_WEIGHT / (1 + at) + math.log(1 + len(terms[at])) / 2

    chosen = sorted(range(len(telling)), key=score, reverse=True)[:2]
    if sum(count_tokens(telling[at]) for at in chosen) > _TOLD_TOKENS or any(score(at) < 1 for at in chosen):
        del chosen[1:]
    return [telling[at] for at in sorted(chosen)]


def _joined(sentences: Iterable[str]) -> str:
    return first_words(" ".join(map(_ended, sentences)), _TOLD_TOKENS)


def _ended(sentence: str) -> str:
    return re.sub(r"(?<![.!?…。])(?<![.!?][\"”)]):?$", ".", sentence, count=1)
