import os
import sys

import pytest

os.environ["MPLCONFIGDIR"] = os.environ["TEST_TMPDIR"]  # Home is read-only.
sys.exit(pytest.main(["-p", "no:cacheprovider", *sys.argv[1:]]))
