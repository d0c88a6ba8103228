"""Faults that the user can mend. Each message names the cause and the cure."""


class InputError(ValueError):
    """Input that cannot be used. `field` says where the fault lies, when it lies in one place."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(LookupError):
    """The patient, event, alert or other thing asked for does not exist."""


class ConflictError(Exception):
    """The request is well formed, but the present state rules it out."""


class TooLargeError(InputError):
    """Input past a stated limit."""


class UnauthorizedError(Exception):
    """The caller has no key, or one that is unknown, revoked or expired."""


class ForbiddenError(Exception):
    """The caller's role is too low, or the patient is out of their reach."""


class TryLaterError(Exception):
    """Nothing is wrong with the request, and it can be sent again as it is."""

    def __init__(self, message: str, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class RateLimitError(TryLaterError):
    """The caller has used up this minute's requests."""


class UnavailableError(TryLaterError):
    """The database does not answer."""


class CannotWriteError(UnavailableError):
    """The database answers, but its disk is full, failing or read-only."""
