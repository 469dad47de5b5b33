"""One error tree. Every error has a stable code and a detail that names cause and remedy."""

import difflib
from collections.abc import Iterable


class TercelError(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInput(TercelError):
    """A spec, a data set or a file that cannot be used as it is."""


class Unauthenticated(TercelError):
    """The request carries no valid token."""


class Forbidden(TercelError):
    """The operator has not allowed this."""


class NotFound(TercelError):
    """A name or an id that refers to nothing."""


class Conflict(TercelError):
    """A request that the present state does not allow."""


class TooLarge(TercelError):
    """An input past a stated limit."""


class TooSlow(TercelError):
    """An input that did not arrive in time."""


class TooMany(TercelError):
    """A queue is at its stated limit."""


class Unavailable(TercelError):
    """A passing failure; the same request may work later."""


class RunFailed(TercelError):
    """Training or its closing checks went wrong."""


class Abandoned(Exception):
    """A candidate is given up before its first model, as the job is stopped or out of time."""


class Interrupted(Exception):
    """The run was asked to end at once; its last checkpoint can be resumed."""


class Crashed(Exception):
    """One of a run's processes was lost; its last checkpoint can be resumed."""

    def __init__(self, reason: str, is_out_of_memory: bool = False) -> None:
        super().__init__(reason, is_out_of_memory)
        self.reason, self.is_out_of_memory = reason, is_out_of_memory

    def __str__(self) -> str:
        return self.reason


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing where none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
