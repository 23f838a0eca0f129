"""The fedimp command under `bazel run`, which starts it in a folder of its own."""

import os

from fedimp_tff.cli.main import main

os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
main()
