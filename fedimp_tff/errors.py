"""Errors that a user can put right, which the CLI shows without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A bad setting or file. The message names the cause."""


class RunFailed(RuntimeError):
    """A run that could not go on. Its last good state is kept."""


def unknown(kind: str, given: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not one of `choices`."""
    choices = list(choices)
    close = difflib.get_close_matches(str(given), choices, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    shown = ", ".join(choices[:100]) + (", ..." if len(choices) > 100 else "")
    return InputError(f"Unknown {kind} {given!r}.{guess} Choose from: {shown}.")
