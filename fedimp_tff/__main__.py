"""`python -m fedimp_tff` is the `fedimp` command."""

from fedimp_tff.cli.main import main

main()
