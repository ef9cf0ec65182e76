"""Rewrite constructs that rely on Verilog's implicit rules, which lint tools warn about."""

import operator
import re

_CELL = re.compile(r"^  cell \$(\w+) (\S+)\n((?:    .*\n)*)  end\n", re.MULTILINE)
_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_COMPARISONS = ("eq", "ne", *_ORDERINGS)
_ARITHMETIC = ("add", "sub", "neg", "divfloor", "modfloor")
_SHIFTS = ("shl", "shr", "sshr", "shift")


def extend_operands(rtlil: str) -> str:
    """Return Amaranth's ``rtlil`` with each operand extended to its operator's width."""
    return _CELL.sub(_extend_cell_operands, rtlil)


def _extend_cell_operands(cell: re.Match[str]) -> str:
    """Return the RTLIL of the matched ``cell`` with its operands zero- or sign-extended."""
    operation, name, body = cell.groups()
    if operation not in (*_COMPARISONS, *_ARITHMETIC, *_SHIFTS):
        return cell[0]
    parameters = {key: int(value) for key, value in re.findall(r"parameter \\(\w+) (\d+)", body)}
    pins: dict[str, str] = dict(re.findall(r"connect \\(\w) (.*)", body))
    if (
        operation in _ORDERINGS
        and (constant_result := _fold_constant_comparison(operation, parameters, pins)) is not None
    ):
        return f"  connect {pins['Y']} 1'{constant_result:d}\n"

    operands = ["A"] if operation in _SHIFTS else [pin for pin in "AB" if pin in pins]
    width = max(parameters[f"{pin}_WIDTH"] for pin in (*operands, "Y"))
    for pin in operands:
        extension_bits, parameters[f"{pin}_WIDTH"] = width - parameters[f"{pin}_WIDTH"], width
        fill = _get_sign_bit(pins[pin]) if parameters[f"{pin}_SIGNED"] else "1'0"
        pins[pin] = f"{{ {f'{fill} ' * extension_bits}{pins[pin]} }}"
    declaration = ""
    if operation not in _COMPARISONS and (unused_bits := width - parameters["Y_WIDTH"]):
        declaration = f"  wire width {unused_bits} {name}_unused\n"
        pins["Y"], parameters["Y_WIDTH"] = f"{{ {name}_unused {pins['Y']} }}", width
    lines = [f"    parameter \\{key} {value}\n" for key, value in parameters.items()]
    lines += [f"    connect \\{pin} {signal}\n" for pin, signal in pins.items()]
    return f"{declaration}  cell ${operation} {name}\n{''.join(lines)}  end\n"


def _get_sign_bit(signal: str) -> str:
    """Return the RTLIL expression for the most significant bit of ``signal``."""
    match = re.match(r"(?:{ )?(?:\d+'([01])|(\S+ \[\d+))", signal)
    if not match:  # The signal has zero width.
        return "1'0"
    return f"1'{match[1]}" if match[1] else f"{match[2]}]"


def _fold_constant_comparison(
    operation: str, parameters: dict[str, int], pins: dict[str, str]
) -> bool | None:
    """Return the result of an unsigned comparison if it is constant, as ``x < 0`` is, or None."""
    if parameters["A_SIGNED"]:
        return None
    extremes = []
    for pin in "AB":
        constant = re.fullmatch(r"\d+'([01]+)", pins[pin])
        extremes.append(
            [int(constant[1], 2)] if constant else [0, 2 ** parameters[f"{pin}_WIDTH"] - 1]
        )
    results = {bool(_ORDERINGS[operation](a, b)) for a in extremes[0] for b in extremes[1]}
    return results.pop() if len(results) == 1 else None


def add_default_cases(verilog: str) -> str:
    """Return ``verilog`` with an empty ``default`` in each ``case`` statement that has none.

    This changes no behavior, because every ``always`` block assigns its defaults first.
    """
    lines, has_default = [], []
    for line in verilog.splitlines(keepends=True):
        word = line.strip()
        if word.startswith(("case (", "casez (")):
            has_default.append(False)
        elif word.startswith("default:"):
            has_default[-1] = True
        elif word == "endcase" and not has_default.pop():
            lines.append(line.replace("endcase", "  default: ;"))
        lines.append(line)
    return "".join(lines)


def replace_escaped_identifiers(verilog: str) -> str:
    """Return ``verilog`` with unique plain names for its escaped identifiers.

    Many tools mishandle escaped identifiers.
    """
    escaped = re.compile(r"\\(\S+) ")
    used_names = set(re.findall(r"\w+", escaped.sub("", verilog)))
    replacements = {}
    for name in dict.fromkeys(escaped.findall(verilog)):
        # An escaped name that has only letters is a keyword.
        candidate = re.sub(r"\W", "_", name.replace("$", "_n"))
        while candidate == name or candidate in used_names:
            candidate += "_"
        used_names.add(candidate)
        replacements[name] = candidate
    verilog = escaped.sub(lambda match: replacements[match[1]] + " ", verilog)
    return re.sub(r"(?<=\w) (?=[ ;,)])", "", verilog)


def sort_ports(verilog: str, module: str, ports: list[str]) -> str:
    """Return ``verilog`` from ``module`` on, with one port per line: clock, reset, ``ports``."""
    rank = {name: index for index, name in enumerate(("clk", "rst", *ports))}

    def format_header(match: re.Match[str]) -> str:
        """Return the module header for the port list in ``match``, sorted by ``rank``."""
        names = sorted(re.findall(r"\w+", match[1]), key=lambda name: rank.get(name, len(rank)))
        return f"module {module} (\n  " + ",\n  ".join(names) + "\n);"

    return re.sub(
        rf"\A.*?^module {module}\((.*?)\);", format_header, verilog, flags=re.DOTALL | re.M
    )
