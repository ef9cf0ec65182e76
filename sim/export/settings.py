"""The chip's settings as tables for the manual: ``python -m godsont.sim.export.settings``."""

from dataclasses import fields

from godsont.hdl.config import ChipConfig
from godsont.hdl.config.options import describe_allowed


def format_settings_table(*, published: bool) -> str:
    """Return a Markdown table of the config fields that the paper does, or does not, publish."""
    rows = [
        f"| `{entry.name}` | {str(entry.default).lower()} | {describe_allowed(entry.metadata)} "
        f"| {entry.metadata['doc']} |"
        for entry in sorted(fields(ChipConfig), key=lambda entry: entry.name)
        if entry.metadata["published"] == published
    ]
    return "\n".join(("| Field | Default | Allowed | Meaning |", "|---|---|---|---|", *rows))


if __name__ == "__main__":
    print(format_settings_table(published=True), format_settings_table(published=False), sep="\n\n")
