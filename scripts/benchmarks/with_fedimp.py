"""This package's whole run loop, with its logs."""

import json
import math
import sys
import tempfile

import work

from fedimp_tff.errors import InputError
from fedimp_tff.experiments import machine
from fedimp_tff.experiments.settings import FIELDS, Settings, parse_setting


def main() -> None:
    given = json.loads((work.folder() / "settings.json").read_text())
    settings = Settings(**{k: parse_setting(k, given[k]) for k in FIELDS if k in given})
    try:
        machine.start_tensorflow(settings)
    except InputError as error:  # Such as a missing GPU.
        sys.exit(str(error))
    from fedimp_tff.experiments import run

    # No peer writes checkpoints, and their timer would count the others' turns.
    run.CHECKPOINT_SECONDS = math.inf
    listener = run.Listener(lambda row: work.end_round(row["test_accuracy"]))
    run.run(settings.replace(output_dir=tempfile.mkdtemp(dir=work.folder())), listener)


if __name__ == "__main__":
    main()
