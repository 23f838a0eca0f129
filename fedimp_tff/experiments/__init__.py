"""Settings, the run loop, run folders and sweeps.

`settings`, `config_files` and `grid` import no TensorFlow, so mistakes show at once.
"""
