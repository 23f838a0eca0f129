"""Finds the command, and turns what goes wrong into one message and an exit code."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

import fedimp_tff
from fedimp_tff.cli import flags
from fedimp_tff.errors import InputError, RunFailed, unknown

COMMANDS = {
    "run": "run: train once. The same command again resumes.",
    "compare": "compare: train a grid of runs, and report on them.",
    "partition": "partition: show who holds which labels, and the weights that follow.",
    "report": "report DIR: make tables, figures and a page from finished runs.",
    "predict": "predict RUN FILE: print a run's predictions for new examples, as CSV.",
}


def main() -> None:
    # A scheduler's polite request to stop should save the run, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    sys.exit(execute(sys.argv[1:]))


def execute(words: Sequence[str]) -> int:
    """Does a command line, and returns its exit code."""
    if not words or words[0] == "help" or {"--help", "-h", "--helpfull"} & {*words}:
        print(flags.help_text(COMMANDS.values()))
        return 0
    if "--version" in words:
        print(fedimp_tff.__version__)
        return 0
    try:
        (command, *arguments), given = flags.parse(words)
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        module = importlib.import_module(f"fedimp_tff.cli.{command}")
        return module.execute(flags.Request(command, arguments, given))
    except InputError as error:
        return _fail(2, error)
    except RunFailed as error:
        return _fail(1, error)
    except BrokenPipeError:  # As in `fedimp predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError) as error:
        return _fail(1, f"{error or 'Out of memory'}. Put that right and run again.")
    except KeyboardInterrupt:
        return _fail(130, "Stopped. The same command will resume.")


def _fail(code: int, message: object) -> int:
    print(f"fedimp: {message}", file=sys.stderr)
    return code
