"""Prints docs/settings.md, from the declarations of the settings."""

import dataclasses

from fedimp_tff.cli.flags import shown_default
from fedimp_tff.experiments.grid import Grid
from fedimp_tff.experiments.settings import GROUPS

print("""\
# Settings

Each is a flag, `--rounds=50`, and a key in a `--config` file, `rounds: 50`.
A flag wins. With the digits and no `--config`, the
[digits preset](../configs/digits.yaml) applies.
`scripts/settings_page.py` writes this page.""")
for group in (*GROUPS, Grid):
    print(f"\n## {group.__doc__}\n\n| Setting | Default | Meaning |\n|---|---|---|")
    for field in dataclasses.fields(group):
        print(f"| `{field.name}` | {shown_default(field)} | {field.metadata['help']} |")
