"""Seeded random programs, each generated both as a kernel and as plain NumPy code.

The NumPy version runs ordinary Python loops on NumPy scalars. It shares nothing with the tracer.
"""

import math
from collections import deque
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace

import numpy as np

from godsont.sw import lang

ELEMENT_COUNT = 256
MAX_TRIP_COUNT = 9
DATA_BYTES = 5 * 4 * ELEMENT_COUNT
SPECIAL_FLOATS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-42, 3e38, 2.0**31, 1.0, -1.0]
LITERALS = {
    int: ["0", "1", "-1", "3", "33", "2**31 - 1"],
    float: ["0.0", "1.0", "-1.0", "0.3", "2"],
    complex: ["1j", "2.0", "0.6 - 0.8j"],
}
SCALARS = {int: "np.int32", float: "np.float32", complex: "np.complex64"}
ARRAYS = {int: ["words"], float: ["x", "y"], complex: ["z"]}

# Each form is its operand types, its text in a kernel and, if that differs, its text in NumPy.
COMMON_FORMS = [
    ("same operand", "({} + {})"),
    ("operand same", "({} + {})"),
    ("same operand", "({} - {})"),
    ("operand same", "({} - {})"),
    ("same", "(-{})"),
    ("bool same same", "select({}, {}, {})", "np.where({}, {}, {})[()]"),
]
ORDERED_FORMS = [
    ("same operand", "minimum({}, {})", "np.fmin({}, {})"),
    ("operand same", "maximum({}, {})", "np.fmax({}, {})"),
    ("same", "abs({})"),
]
FORMS = {
    int: [
        *COMMON_FORMS,
        *ORDERED_FORMS,
        *(("same operand", f"({{}} {symbol} {{}})") for symbol in "**&|^"),
        *(("operand same", f"({{}} {symbol} ({{}} & 31))") for symbol in ("<<", ">>")),
        *(("same", f"({{}} {operation})") for operation in ("// 8", "% 4", ">> 31")),
        ("same", "(~({} + 5))"),
        ("same", "({} * 0x9E3779B1)", "({} * np.int32(0x9E3779B1 - 2**32))"),
        ("same", "increment({})", "({} + np.int32(1))"),
        ("bool", "({} + 0)", "np.int32({})"),
        ("float", "to_int({})", "convert_to_int32({})"),
    ],
    float: [
        *COMMON_FORMS,
        *ORDERED_FORMS,
        ("same same same", "fma({}, {}, {})", "np.float32(math.fma({}, {}, {}))"),
        ("int", "to_float({} >> 20)", "np.float32({} >> 20)"),
        ("int", "divide_by_two({} >> 20)", "(np.float32({} >> 20) / 2)"),
        ("complex", "{}.real"),
        ("complex", "{}.imag"),
    ],
    complex: [
        *COMMON_FORMS,
        ("float float", "make_complex({}, {})", "np.complex64(complex({}, {}))"),
        ("same", "{}.conjugate()"),
        ("same", "({} * 1j)"),
    ],
    bool: [
        *(
            (f"{kind} {kind}_operand", f"({{}} {symbol} {{}})")
            for kind in ("int", "float")
            for symbol in ("<", "<=", ">", ">=", "==", "!=")
        ),
        *(("same same", f"({{}} {symbol} {{}})") for symbol in "&|^"),
        *[("same", "(~{})")] * 4,
    ],
}
FUSABLE_PRODUCTS = [("same operand", "({} * {})"), ("operand same", "({} * {})")] * 2
CLAMPED_PRODUCT = (
    "same operand",
    "minimum(maximum({} * {}, -99.0), 99.0)",
    "np.clip({} * {}, -99, 99)",
)
"""The clamp keeps the product from being fused into a sum, which NumPy would not do."""

PYTHON_STATE = ["plain", "box.value", "table['key']", "history[-1]", "history[-3]", "delay[0]"]
HEADER = """\
def random_program(words: Array[int], x: Array[float], y: Array[float], z: Array[complex],
                   n: int, m: int, stride: int, k: int, f: float, c: complex):
    plain, box, table, history = f, SimpleNamespace(value=f), {'key': f}, [f, f, f]
    delay, counter = deque([f] * 4, 4), 0
"""


@lang.kernel
def increment(value: int):
    value += 1
    return value


@lang.kernel
def divide_by_two(value: float):
    return value / 2


def convert_to_int32(value):
    """Return the float ``value`` truncated and clamped to an int32."""
    return np.int32(max(-(2**31), min(int(value), 2**31 - 1)))


def format_pair(kernel_template, numpy_template, *pairs):
    """Fill two templates with the kernel texts and the NumPy texts of ``pairs``."""
    templates = kernel_template, numpy_template or kernel_template
    return tuple(
        text.format(*(pair[side] for pair in pairs)) for side, text in enumerate(templates)
    )


class ProgramGenerator:
    """Generates statements. Every piece of code is a pair of a kernel text and a NumPy text."""

    def __init__(self, rng, exact, python_state):
        self.rng, self.exact, self.python_state = rng, exact, python_state
        self.names = {int: ["k", "n"], float: ["f"], complex: ["c"]}
        self.indices, self.variables, self.lines = [], [], []

    def emit(self, depth, kernel_template, numpy_template, *pairs):
        """Append a statement, indented by ``depth``, with ``pairs`` in its two templates."""
        texts = format_pair(kernel_template, numpy_template, *pairs)
        self.lines.append(tuple("    " * depth + text for text in texts))

    def generate_element(self, kind):
        """Return an array element whose index lies from 0 to ``ELEMENT_COUNT - 8``."""
        rng, array = self.rng, self.rng.choice(ARRAYS[kind])
        if rng.random() < 0.15:
            return format_pair(f"{array}[{{}} & 63]", None, self.generate_expression(int, 1))
        factors = [0, 1, 1, 1, 2, -1, "stride"]
        terms = [f"{index} * {rng.choice(factors)}" for index in self.indices]
        return (f"{array}[{' + '.join([str(rng.randrange(60, 64)), *terms])}]",) * 2

    def generate_leaf(self, kind):
        """Return an array element, variable or argument of type ``kind``."""
        rng, choice = self.rng, self.rng.random()
        variables = [name for variable_kind, name in self.variables if variable_kind is kind]
        if kind is float and self.python_state and rng.random() < 0.5:
            return (rng.choice([*PYTHON_STATE, "(f + counter // 3)"]),) * 2
        if choice < 0.3:
            return self.generate_element(kind)
        if choice < 0.6 and variables:
            name = rng.choice(variables)
            return f"{name}.value", name
        return (rng.choice(self.names[kind] + (self.indices if kind is int else [])),) * 2

    def generate_literal(self, kind):
        """Return a constant of type ``kind``."""
        literal = self.rng.choice(LITERALS[kind])
        return f"({literal})", f"{SCALARS[kind]}({literal})"

    def generate_expression(self, kind, depth):
        """Return an expression of type ``kind``, nested at most about ``depth`` deep."""
        rng = self.rng
        if depth <= 0 and kind is not bool:
            return self.generate_leaf(kind)
        forms = FORMS[kind] if depth > 0 else FORMS[bool][:12]
        if kind in (float, complex) and not self.exact:
            forms = forms + FUSABLE_PRODUCTS
        elif kind is float:
            forms = [*forms, CLAMPED_PRODUCT, CLAMPED_PRODUCT]
        operand_types, kernel_template, *numpy_template = rng.choice(forms)
        operands = []
        for operand_type in operand_types.split():
            types = {"int": int, "float": float, "complex": complex, "bool": bool}
            operand_kind = types.get(operand_type.removesuffix("_operand"), kind)
            if operand_type.endswith("operand") and rng.random() < 0.2:
                operands.append(self.generate_literal(operand_kind))
            else:
                operands.append(
                    self.generate_expression(operand_kind, rng.randrange(max(depth, 1)))
                )
        return format_pair(kernel_template, next(iter(numpy_template), None), *operands)

    def generate_variable(self, depth, kind):
        """Emit the definition of a new ``Variable`` of type ``kind``."""
        name = f"variable_{len(self.lines)}"
        is_literal = kind is not complex and self.rng.random() < 0.3
        initial = self.generate_literal(kind) if is_literal else self.generate_expression(kind, 1)
        widening = " + 0.0" if kind is float and is_literal else ""
        self.emit(depth, f"{name} = Variable({{}}{widening})", f"{name} = {{}}", initial)
        self.variables.append((kind, name))

    def generate_state_change(self, depth):
        """Emit a change of Python state, which a kernel must either honour or reject."""
        targets = [f"{target} = {{}}" for target in PYTHON_STATE[:3]]
        template = self.rng.choice(
            [*targets, "history.append({})", "delay.append({})", "counter += 1"]
        )
        self.emit(depth, template, None, self.generate_expression(float, 0))

    def generate_statements(self, depth, nesting):
        """Emit one to four statements, inside ``nesting`` loops and conditions."""
        rng = self.rng
        outer = {kind: list(names) for kind, names in self.names.items()}, list(self.variables)
        for _ in range(rng.randint(1, 4)):
            kind, choice = rng.choice([int, float, float, complex]), rng.random()
            if self.python_state and rng.random() < 0.3:
                self.generate_state_change(depth)
            elif choice < 0.3 and nesting < 3:
                self.generate_loop(depth, nesting + 1)
            elif choice < 0.35 and nesting < 3:
                self.emit(depth, "with when({}):", "if {}:", self.generate_expression(bool, 2))
                self.generate_statements(depth + 1, nesting + 1)
            elif choice < 0.45:
                name = f"value_{len(self.lines)}"
                self.emit(depth, f"{name} = {{}}", None, self.generate_expression(kind, 2))
                self.names[kind].append(name)
            elif choice < 0.5:
                self.generate_variable(depth, kind)
            elif choice < 0.7:
                kind, name = rng.choice(self.variables)
                value = self.generate_expression(kind, rng.randrange(3))
                self.emit(depth, f"{name}.set({{}})", f"{name} = {{}}", value)
            elif choice < 0.75:
                kind, a = rng.choice(self.variables)
                b = rng.choice([name for other, name in self.variables if other is kind])
                self.emit(
                    depth, f"old = {a}.value; {a}.set({b}); {b}.set(old)", f"{a}, {b} = {b}, {a}"
                )
            else:
                value = self.generate_expression(kind, 3)
                self.emit(depth, "{} = {}", None, self.generate_element(kind), value)
        self.names, self.variables = outer

    def generate_loop(self, depth, nesting):
        """Emit a loop with a random trip count, options and body."""
        rng, index = self.rng, f"index_{len(self.indices)}"
        count = rng.choice(["n", "m", "n", "m", *self.indices, rng.randrange(MAX_TRIP_COUNT)])
        unroll = rng.choice([1, 1, 1, 2, 3 if isinstance(count, int) else 4]) if nesting > 1 else 1
        options = f"unroll={unroll}, pipeline={rng.random() < 0.9}"
        self.emit(
            depth,
            f"for {index} in loop({count}, {options}):",
            f"for {index} in np.arange({count}, dtype=np.int32):",
        )
        self.indices.append(index)
        self.generate_statements(depth + 1, nesting)
        self.indices.pop()

    def generate_sources(self):
        """Return the source of the kernel and of the NumPy function."""
        for kind in (int, float, float, complex):
            self.generate_variable(1, kind)
        self.generate_loop(1, 2)
        self.generate_statements(1, 0)
        self.emit(1, f"return {', '.join(name for _, name in self.variables)}", None)
        return [HEADER + "\n".join(line[side] for line in self.lines) for side in (0, 1)]


@dataclass
class Case:
    """A kernel, its NumPy version, and the initial contents of its four arrays."""

    kernel: lang.Kernel
    numpy_function: object
    source: str
    data: np.ndarray
    overlap: bool
    rng: Random

    def draw_arguments(self, base):
        """Return new arguments for ``data`` at ``base``. With ``overlap``, x and y alias."""
        rng, span = self.rng, 4 * ELEMENT_COUNT
        y_address = base + span + 4 * rng.randrange(4) if self.overlap else base + 2 * span
        addresses = base, base + span, y_address, base + 3 * span
        counts = (rng.randint(-1, MAX_TRIP_COUNT) for _ in range(2))
        scalars = rng.getrandbits(32), rng.gauss(0, 1), complex(rng.gauss(0, 1), rng.gauss(0, 1))
        return (*addresses, *counts, rng.randint(-2, 2), *scalars)

    def run_numpy(self, data, base, arguments):
        """Run the NumPy version on ``data``, which stands for the memory at ``base``."""
        dtypes = np.int32, np.float32, np.float32, np.complex64
        arrays = [
            data[(address - base) // 4 :].view(dtype)
            for address, dtype in zip(arguments[:4], dtypes, strict=True)
        ]
        integers = np.array(arguments[4:8]).astype(np.int32)
        with np.errstate(all="ignore"):
            scalars = np.float32(arguments[8]), np.complex64(arguments[9])
            return self.numpy_function(*arrays, *integers, *scalars)


def generate_case(seed, *, exact=False, python_state=False):
    """Return a random case.

    With ``exact``, the data is finite and no product can be fused, so the NumPy version gives the
    same values. With ``python_state``, the program also changes and reads plain Python state.
    """
    rng = Random(seed)
    overlap = rng.random() < 0.5
    sources = ProgramGenerator(rng, exact, python_state).generate_sources()
    helpers = {"np": np, "math": math, "deque": deque, "SimpleNamespace": SimpleNamespace}
    helpers |= {
        "increment": increment,
        "divide_by_two": divide_by_two,
        "convert_to_int32": convert_to_int32,
    }
    functions = []
    for source in sources:
        namespace = {name: getattr(lang, name) for name in lang.__all__} | helpers
        exec(source, namespace)
        functions.append(namespace["random_program"])
    generator = np.random.default_rng(seed)
    data = generator.standard_normal(DATA_BYTES // 4).astype(np.float32)
    if not exact:
        is_special = generator.random(len(data)) < 0.02
        data[is_special] = generator.choice(SPECIAL_FLOATS, is_special.sum())
    kernel = lang.Kernel(functions[0], name=f"random_{seed}", no_alias=not overlap)
    return Case(kernel, functions[1], sources[0], data.view(np.uint32), overlap, rng)
