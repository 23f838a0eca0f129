"""What the commands that train show while they do."""

import sys
from typing import Any

import tqdm

from fedimp_tff.experiments.settings import Settings


def say(text: str) -> None:
    """Prints above any progress bar."""
    if sys.stderr.isatty():
        tqdm.tqdm.write(text, sys.stdout)
    else:
        print(text, flush=True)


def start(settings: Settings, *, remote: bool = False) -> None:
    """Shows the data, which is checked before TensorFlow is loaded, and the device."""
    from fedimp_tff.experiments import machine, scenarios

    machine.configure(settings)
    dataset = scenarios.load_dataset(settings)
    fitted = scenarios.fit_to_data(settings, dataset)
    say(f"{settings.dataset}: {dataset.describe()}")
    device = machine.start_tensorflow(
        settings.replace(device="cpu") if remote else settings
    )
    device = "cluster" if remote else device.upper()
    augmented = ", with crops and flips" if fitted.augment else ""
    say(f"Training {settings.model} on the {device}{augmented}, for {fitted.metric}.")


def progress_bar(total: int) -> Any:
    # In a log file, each redraw is another line.
    wait = 0.1 if sys.stderr.isatty() else 10
    return tqdm.tqdm(
        total=total, unit="round", leave=False, delay=wait, mininterval=wait, miniters=1
    )
