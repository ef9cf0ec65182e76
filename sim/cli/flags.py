"""Translation of the Python parameters in an error message to command-line flags."""

import re
from argparse import ArgumentParser

_PARAMETER = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]*))?`")


def translate_parameters(message: str, parser: ArgumentParser) -> str:
    """Return ``message`` with each backquoted parameter replaced by the flag of that ``dest``.

    For example, `` `in_place=True` `` becomes ``--in-place``, and `` `kernel="radix2"` `` becomes
    ``--kernel radix2``.
    """
    options = {action.dest: action for action in parser._actions if action.option_strings}

    def format_flag(match: re.Match[str]) -> str:
        """Return the flag for the parameter in ``match``, or its text if there is none."""
        option, value = options.get(match["name"]), match["value"]
        if option is None:
            return match[0]
        flag = max(option.option_strings, key=len)
        if value is None:
            return flag
        if option.nargs != 0:
            return f"{flag} {value.strip('"\'')}"
        if value == repr(option.const):
            return flag
        return f"no {flag}"

    return _PARAMETER.sub(format_flag, message)
