"""Keeping prompts and replies out of the log: the SDKs quote them in errors and debug lines.

A failure reaches the log as our ModelError instead.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_our_call = ContextVar("in_our_call", default=False)


class _OthersOnly(logging.Handler):
    """Passes on what a program that embeds this library logs through its own use of the same SDK."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _in_our_call.get():
            logging.root.callHandlers(record)


@contextmanager
def unlogged() -> Iterator[None]:
    token = _in_our_call.set(True)
    try:
        yield
    finally:
        _in_our_call.reset(token)


def hide_our_calls(logger_name: str) -> None:
    logger = logging.getLogger(logger_name)
    if logger.propagate:
        logger.addHandler(_OthersOnly())
        logger.propagate = False


def silence(logger_name: str) -> None:
    logger = logging.getLogger(logger_name)
    logger.handlers = [logging.NullHandler()]
    logger.propagate = False
