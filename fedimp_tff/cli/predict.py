"""`fedimp predict`: a run's model on new examples."""

import sys

from fedimp_tff.cli.flags import Request
from fedimp_tff.experiments import machine
from fedimp_tff.experiments.settings import Settings


def execute(request: Request) -> int:
    request.expect("RUN", "FILE", flags=["model", "decimal", "encoding"])
    machine.start_tensorflow(Settings())
    from fedimp_tff.experiments import prediction
    from fedimp_tff.reports import markup

    table = prediction.predict(*request.arguments, **request.flags)
    sys.stdout.write(markup.to_csv(table.reset_index()))
    return 0
