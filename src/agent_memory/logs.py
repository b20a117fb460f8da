"""Logging that never contains the text of a memory."""

import logging
import sys
import threading
import traceback
from pathlib import Path

from agent_memory import asyncio_noise

_FRAMES_SHOWN = 4
# The log is rotated at this size, and one older file is kept.
_FILE_BYTES = 2**20
_OWN_LOGGER = "agent_memory"
# Its messages are fixed sentences about connections.
_TRUSTED_LOGGER = "uvicorn"

log = logging.getLogger(__name__)


class _RedactingFormatter(logging.Formatter):
    """Libraries' warnings and exceptions may quote a memory's text, so only their source location is logged."""

    def format(self, record: logging.LogRecord) -> str:
        if record.name.partition(".")[0] in (_OWN_LOGGER, _TRUSTED_LOGGER):
            message = record.getMessage().strip()
        else:
            message = f"{record.name} reported a problem at {record.filename}:{record.lineno}"
        if record.exc_info and record.exc_info[1]:
            message += f" ({describe_bug(record.exc_info[1])})"
        return f"{self.formatTime(record)} {record.levelname} {message}"


def configure(level: str, file: Path | None = None) -> None:
    """Libraries stay at warnings whatever the level, since they log prompts and payloads below that."""
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if file:
        # Every command imports this module, and only a server has a file.
        from logging.handlers import RotatingFileHandler

        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handler = RotatingFileHandler(file, maxBytes=_FILE_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_RedactingFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger(_OWN_LOGGER).setLevel(level.upper())
    logging.captureWarnings(True)
    # On a full disk, logging would otherwise print a traceback that contains the message's arguments.
    logging.raiseExceptions = False
    threading.excepthook = _thread_failed
    asyncio_noise.install()


def describe_bug(error: BaseException) -> str:
    """An unexpected error's type and location. Its message is left out, because it may quote a memory's text."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_SHOWN:]
    locations = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {locations}" if locations else type(error).__name__


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and failure.exc_type is not SystemExit:
        log.error("A thread failed: %s", describe_bug(failure.exc_value))
