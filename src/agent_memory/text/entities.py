"""Named entities in a text, found without a model."""

import re

from agent_memory.text.terms import STOP_WORDS

# Each entity costs a row in the store, and the first ones are enough to say what a long text is about.
_MAX_ENTITIES = 40
_MAX_CHARS = 100

_NAME = re.compile(
    r"""\[REDACTED:\w+\] | \[Memory\ \d+\]
    | `(?P<quoted>[^`\n]{2,60})`
    | \b(?P<ticket>(?i:PR|MR|issue|ticket|RFC|ADR)\ \#?\d+)\b
    | (?P<word>(?<![\w-])(?:--|\#(?=\d))?\w+(?:(?:::|[-./\\])\w+)*(?:\+\+|\#(?!\w))?)(?P<clitic>['’]\w+)?""",
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"^--|^#|_|::|[a-z][A-Z]|[A-Z]{2}|\+\+|#$|[a-z]{2}\.[a-z]{2}|/.*[/.]|^[A-Za-z]+-?\d")
_SENTENCE_START = re.compile(r"(?:^|[.!?:;\n])[\s\"'“(*>#-]*\Z")
# Words that are often capitalised but are not names.
_COMMON_WORDS = STOP_WORDS | frozenset(
    """
    add always another anyway ask avoid awesome build call check congrats cool create delete done even every
    everyone everything except finally first fix found get give glad go good got great hello hey hi however instead
    keep last let like look looks love made make many may maybe much need never new next nice note nothing now oh ok
    okay old once one only open over pass prefer put read remember remove run see set several since sorry sounds
    start still stop sure take thank thanks though three today todo try turn two under unless up update use wait
    well without won wow write yeah yep yes yesterday yet monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december utc pm
    """.split()  # noqa: SIM905
)


def find_entities(text: str) -> tuple[str, ...]:
    """Identifiers, paths, tickets and proper names, as written, in order and without repeats."""
    found: dict[str, str] = {}
    for match in _NAME.finditer(text):
        name = match["quoted"] or match["ticket"] or match["word"]
        if name and len(name) <= _MAX_CHARS and (not match["word"] or _is_name(name, text, match.start())):
            found.setdefault(entity_key(name), name)
            if len(found) == _MAX_ENTITIES:
                break
    return tuple(name for key, name in found.items() if key)


def entity_key(name: str) -> str:
    """The form in which an entity is stored and compared."""
    return " ".join(name.casefold().replace(" #", " ").split()).strip("`").removesuffix("()")[:_MAX_CHARS]


def _is_name(word: str, text: str, start: int) -> bool:
    if len(word) < 2 or (word.isalpha() and word.islower()) or word[0].isdigit() or word.lower() in _COMMON_WORDS:
        return False
    if _IDENTIFIER.search(word):
        return True
    if not word[0].isupper():
        return False
    # At the start of a sentence a capital proves little, so verbs and adverbs are recognised by their endings.
    opens = _SENTENCE_START.search(text, max(0, start - 8), start)
    return not (opens and word.endswith(("ed", "ing", "ly")) and word != "Staging")
