"""JSON logs on standard error, with no patient data in them."""

import json
import logging
import sys
import threading
import traceback
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

_JSON = json.JSONEncoder(default=repr)


def _without_exception_text(_logger: WrappedLogger, _method: str, entry: EventDict) -> EventDict:
    """An exception's message may quote a patient's id or value, so only its type and its frames are kept."""
    if raised := entry.pop("exc_info", None):
        error = raised[1] if isinstance(raised, tuple) else sys.exception() if raised is True else raised
        frames = traceback.extract_tb(error.__traceback__ if error else None)
        entry["error"] = type(error).__name__
        entry["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames[-12:]]
    return entry


def _as_json(_logger: WrappedLogger, _method: str, entry: EventDict) -> str:
    return _JSON.encode(entry)


class _Logger(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        """A log on a full disk must not turn every answer into a 500."""
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure(level: str) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _without_exception_text,
    ]
    logger = _Logger(sys.stderr)
    structlog.configure(
        processors=[*shared, _as_json],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=_as_json, foreign_pre_chain=shared))
    # Libraries log addresses and queries below this level, and those can hold a patient's id.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("dbos").handlers = [handler]
    logging.captureWarnings(True)
    # Python's own hooks would print a plain traceback, with the exception's text.
    threading.excepthook = lambda hook: structlog.get_logger().error("thread_failed", exc_info=hook.exc_value)
    sys.unraisablehook = lambda hook: structlog.get_logger().error("cleanup_failed", exc_info=hook.exc_value)
