"""The seed phrase of a cryptocurrency wallet: a dozen or more short words with no grammar between them."""

import re
from collections.abc import Iterator

from agent_memory.text.secrets.values import Secret

# BIP 39 phrases have this many words, of three to eight letters. Wallets may number them.
_LENGTHS = (12, 15, 18, 21, 24)
_WORD = r"(?:\d{1,2}[.)] ?)?[a-z]{3,8}+(?![\w/-]|[.']\w)"
_SPACE = r",? {1,4}"
# A line that is a whole phrase does not continue the line above it.
_SPACE_OR_LINE_BREAK = r",?(?: {1,4}|\r?\n(?!(?:\w{3,8} ){11}))"
_PHRASE = re.compile(rf"(?<![\w./-]){_WORD}(?:(?:{_SPACE}{_WORD}){{11,}}|(?:{_SPACE_OR_LINE_BREAK}{_WORD}){{11,}})")
# Twelve words of prose nearly always have several of these, and a seed phrase seldom has one.
_FUNCTION_WORD = re.compile(
    r"\b(?:the|and|for|with|are|was|not|but|from|has|have|that|this|then|when|you|your|can|should|will|all|any|its"
    r"|into|each|they|there|what|which|also|please|just|use)\b"
)
# "Mnemonic" and "phrase", without the first letter so that either case matches.
_NAMES = ("nemonic", "NEMONIC", "hrase", "HRASE")
_NAME = re.compile("|".join(_NAMES))
# Room for a few words after the name, and the longest phrase.
_AFTER_NAME_CHARS = 400
_ABOUT_A_WALLET = re.compile(r"seed|recovery|backup|wallet", re.IGNORECASE)
_CONTEXT_CHARS = 100


def find_named(text: str) -> Iterator[Secret]:
    if any(name in text for name in _NAMES):
        for name in _NAME.finditer(text):
            phrase = _PHRASE.search(text, name.end(), name.end() + _AFTER_NAME_CHARS)
            if phrase and phrase.start() < name.end() + _CONTEXT_CHARS and _has_no_grammar(phrase[0]):
                yield Secret(*phrase.span(), "seed_phrase")


def find_unnamed(text: str) -> Iterator[Secret]:
    """A phrase that follows a mention of a wallet, or has a usual length and stands by itself."""
    for phrase in _PHRASE.finditer(text):
        before = text[max(0, phrase.start() - _CONTEXT_CHARS) : phrase.start()]
        stands_alone = _count_words(phrase[0]) in _LENGTHS and before.rstrip(" ")[-1:] in "\n\"'`:="
        if (stands_alone or _ABOUT_A_WALLET.search(before + phrase[0][:40])) and _has_no_grammar(phrase[0]):
            yield Secret(*phrase.span(), "seed_phrase")


def _has_no_grammar(phrase: str) -> bool:
    return len(_FUNCTION_WORD.findall(phrase)) <= _count_words(phrase) // 12


def _count_words(phrase: str) -> int:
    return len(re.findall(r"[a-z]+", phrase))
