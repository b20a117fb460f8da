"""Scoring how random a string is: the bits needed to encode it as words, less those needed as random characters."""

import re
from itertools import pairwise
from math import log2

# The highest usual scores of a word and of an identifier, whose abbreviations and numbers make it score higher.
# Chosen on the redaction benchmark and on source code.
MAX_WORD_BITS = 2
MAX_NAME_BITS = 14

# The cost in bits, as a hexadecimal digit, of each letter after the row's letter. A space is a word's start or end.
# Counted on the 8,953 words that occur in at least two modules of Python 3.11's standard library, and capped at 12.
_LETTERS = " abcdefghijklmnopqrstuvwxyz"
_ROWS = {
    " ": "c45444455487545547434565788",
    "a": "69445975a5a6343b5a34366776a",
    "b": "43666378835936746a446498a58",
    "c": "4395738845c4478289463589a7b",
    "d": "14775278939a68758a55658887c",
    "e": "3574366697b955386733486758a",
    "f": "34866438829a4883794554a896c",
    "g": "1597829644ca56568c457598c98",
    "h": "3388728a83c866738c5746c9c7c",
    "i": "65645555bac945245a544b5c7c5",
    "j": "339662699596999369656299969",
    "k": "25766275b3b8595678737775b7b",
    "l": "33875279a3a849737c85558ac4a",
    "m": "4358628993c765843c9565bcc8c",
    "n": "348444538496686579843668b8b",
    "o": "5765486696b644254b355455799",
    "p": "3387737964c8388449354597a5c",
    "q": "466967997999696979659097999",
    "r": "3385527693b765647c544678b6c",
    "s": "2595837854a7678558843498a6c",
    "t": "3486727943c967747c445588959",
    "u": "65456466a5ca34364c3338ac9cc",
    "v": "4286917993bbb7858b6898b889b",
    "w": "3377637943bb69448b4469977bb",
    "x": "3564635863b955763b763887567",
    "y": "1776758895cc65464c844977c77",
    "z": "33aa716a73aa77747a7667aaa77",
}
_PAIR_BITS = {
    (first, second): int(bits, 16) for first, row in _ROWS.items() for second, bits in zip(_LETTERS, row, strict=True)
}
# Estimated costs of the other parts of an identifier.
_CAPITAL_BITS = 2
_NUMBER_BITS = 5
_SEPARATOR_BITS = 3
_SYMBOL_BITS = 10
# Scoring more characters than this is slower and no more accurate.
_SAMPLE_CHARS = 64

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PIECE = re.compile(rf"({_WORD.pattern})|([0-9]+)|([-_./: ](?=\w))|[ -~]")
_ALPHABETS = tuple(
    (re.compile(members), size)
    for members, size in (("[a-z]", 26), ("[A-Z]", 26), ("[0-9]", 10), ("[-_./+=]", 2), (r"[^\w./+= -]", 30))
)


def randomness(value: str) -> float:
    """Bits of evidence that the value was drawn at random. Words and names score below zero, or a little above."""
    sample = value[:_SAMPLE_CHARS].encode("ascii", "ignore").decode()
    as_words = 0.0
    for word, number, separator in _PIECE.findall(sample):
        if word:
            as_words += _word_bits(word)
        elif number:
            as_words += _NUMBER_BITS + len(number) * log2(10)
        else:
            as_words += _SEPARATOR_BITS if separator else _SYMBOL_BITS
    alphabet = sum(size for members, size in _ALPHABETS if members.search(sample))
    return as_words - len(sample) * log2(alphabet or 1)


def share_of_words(value: str) -> float:
    """The fraction of the value that is words. This recognises code, whose punctuation raises its `randomness`."""
    sample = value[:_SAMPLE_CHARS]
    words = (word for word in split_words(sample) if len(word) > 2)
    return sum(len(word) for word in words if _word_bits(word) < (len(word) + 1) * log2(26)) / len(sample)


def split_words(name: str) -> list[str]:
    return _WORD.findall(name)


def _word_bits(word: str) -> int:
    return sum(map(_PAIR_BITS.__getitem__, pairwise(f" {word.lower()} "))) + _CAPITAL_BITS * word[0].isupper()
