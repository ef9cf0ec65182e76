"""Execute the code blocks of a Markdown page."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from godsont.sim.cli import main

NUMBER = r"\d+(?:[,.]\d+)*"


def read_code_blocks(page):
    """Return the language and text of each fenced block in the file ``page``."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def apply_diff(source, diff):
    """Return ``source`` with the one hunk in ``diff`` applied."""
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert source.count(old) == 1
    return source.replace(old, new)


def assert_output_matches(expected, actual):
    """Compare console output. ``...`` matches anything, and numbers may differ by 5%."""

    def parse_numbers(texts):
        return [float(text.replace(",", "")) for text in texts]

    pieces = (re.split(NUMBER, piece) for piece in re.split(r"\.\.\.\n?", expected))
    pattern = ".*?".join(f"({NUMBER})".join(map(re.escape, texts)) for texts in pieces)
    match = re.fullmatch(re.sub(r"(\\ )+", " +", pattern), actual, re.S)
    assert match, f"expected\n{expected}but got\n{actual}"
    expected_numbers = parse_numbers(re.findall(NUMBER, expected))
    assert parse_numbers(match.groups()) == pytest.approx(expected_numbers, rel=0.05)


def follow_page(page, capsys):
    """Write each file, apply each diff and run each command of ``page``; count the commands."""
    command_count = 0
    for language, text in read_code_blocks(page):
        if language in ("python", "diff"):
            heading, _, body = text.partition("\n")
            file = Path(heading.removeprefix("# "))
            file.write_text(text if language == "python" else apply_diff(file.read_text(), body))
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
                tool, *arguments = shlex.split(command)
                if tool == "python":
                    runpy.run_path(*arguments, run_name="__main__")
                else:
                    assert (main(arguments) != 0) == expected.startswith("godsont: "), command
                assert_output_matches(expected, "".join(capsys.readouterr()))
                command_count += 1
    return command_count
