"""Times the paper's models on the GPU and on the CPU, with random images."""

import tempfile

import breadth
import timing
from absl import app, flags

from fedimp_tff.experiments.settings import Settings

_DEVICES = flags.DEFINE_list("devices", ["gpu", "cpu"], "The devices to time.")


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dataset = breadth.random_images(folder, 50_000, (32, 32, 3))
        for model in ("mlp", "cnn2", "cnn4"):
            for device in _DEVICES.value:
                settings = Settings(
                    dataset=dataset, model=model, augment=True, rounds=4, device=device
                )
                print(f"{model:6}{device:5}{timing.measure_ours(settings)}", flush=True)


if __name__ == "__main__":
    app.run(main)
