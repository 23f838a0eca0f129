"""The `fedimp` command: absl flags become settings, with one file for each command."""
