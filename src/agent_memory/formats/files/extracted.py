"""What a file turned out to hold."""

from dataclasses import dataclass

from agent_memory.errors import InvalidInputError
from agent_memory.text.outline import Syntax


class NothingToLoadError(InvalidInputError):
    """The file is sound, but empty or of a kind that is not read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Extracted:
    text: str = ""
    syntax: Syntax = "plain"
    # What was guessed or left out, as a sentence for the user.
    doubt: str | None = None
    # Set if it takes a model to read all of it. `text` is then what could be read without one.
    media_type: str | None = None
