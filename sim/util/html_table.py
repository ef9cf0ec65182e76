"""Tables of results for Jupyter."""

from collections.abc import Iterable, Mapping
from html import escape


def format_html_table(sections: Mapping[str, Iterable[tuple[str, str]]]) -> str:
    """Return one HTML table with a heading for each section, and its (name, value) rows below."""
    lines = []
    for heading, rows in sections.items():
        lines.append(f'<tr><th colspan="2" style="text-align: left">{escape(heading)}</th></tr>')
        lines += [
            f'<tr><td style="text-align: left">{escape(name)}</td><td>{escape(value)}</td></tr>'
            for name, value in rows
        ]
    # The classes stop MathJax from typesetting dollar signs in users' text.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'
