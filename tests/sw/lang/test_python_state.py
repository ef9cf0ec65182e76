"""Python state that a ``loop`` or ``when`` changes is honoured or rejected, never lost."""

import math
import tracemalloc
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pytest

from godsont.errors import KernelError
from godsont.sw.lang import Array, Kernel, kernel, loop, make_complex, when

SAMPLES = [3.0, -1.0, 4.0, -1.0, 5.0, 9.0]
IMPORTS = """
import contextvars, ctypes, io, itertools, queue, random, threading
from collections import OrderedDict, defaultdict, deque
from types import SimpleNamespace
from godsont.sw.lang import Variable, select
"""


@dataclass(slots=True)
class Slotted:
    value: float


class Filter:
    scale = 1.0

    def __init__(self):
        self.previous = 0.0

    def __call__(self, sample):
        self.previous = 0.5 * self.previous + sample
        return self.previous

    @cached_property
    def gain(self):
        return math.sqrt(4)


def iterate_grid(row_count, column_count, repeat):
    for row in repeat(row_count):
        for column in repeat(column_count):
            yield row * column_count + column


@cache
def get_cached_constant():
    return make_complex(2.0, 3.0)


def define(source, **overrides):
    """Return the function ``run(x, n)`` with the body ``source``, among this module's names."""
    namespace = globals() | overrides | {"__name__": "program", "counter": 0}
    body = "".join(f"    {line}\n" for line in source.splitlines())
    exec(f"{IMPORTS}def run(x: Array[float], n: int):\n{body}", namespace)
    return namespace["run"]


LOOP = "\nfor i in loop(n):\n    "
WHEN = "\nwith when(x[0] < 0):\n    "
LOSSY_PROGRAMS = {
    "'total'": f"total = 0.0{LOOP}total = total + x[i]; x[i] = total",
    "'half'": f"half = np.float32(0){LOOP}half = 0.5 * half + x[i]; x[i] = half",
    "'last'": f"last = None{LOOP}x[i], last = (0.0 if last is None else last), x[i]",
    "'x'": f"pass{LOOP}x[0] = 0; x += 1",
    "'first'": f"first = True{LOOP}x[i] = 1.0 if first else 2.0; first = False",
    "'flag'": f"flag = Variable(0){LOOP}flag = 1\nreturn flag",
    "'a', 'b'": f"a, b = Variable(1.0), Variable(2.0){LOOP}x[i] = a; a, b = b, a",
    "'stage.previous'": f"stage = Filter(){LOOP}x[i] = stage(x[i])",
    "'slot.value'": f"slot = Slotted(0.0){LOOP}slot.value += 1; x[i] = slot.value",
    "'Local.scale'": f"class Local: scale = 1.0{LOOP}Local.scale *= 2; x[i] = Local.scale",
    "'box.k1'": f"box = SimpleNamespace(k1=0){LOOP}x[i] = box.k1; setattr(box, f'k{{1}}', 1)",
    "'counter'": f"global counter{LOOP}counter += 1; x[i] = counter",
    "'depth'": f"depth = 0\ndef bump():\n  nonlocal depth; depth += 1{LOOP}bump(); x[i] = depth",
    "'state[0]'": f"state = [0.0]{LOOP}x[i] = state[0] = 0.5 * state[0] + x[i]",
    "'history'": f"history = [0.0] * 50{LOOP}history.append(x[i]); x[i] = history[-50]",
    "'delay[99]'": f"delay = deque([0.0] * 100, 100){LOOP}delay.append(x[i]); x[i] = delay[0]",
    "'taps'": f"taps = (0.0,) * 40{LOOP}x[i], taps = taps[0], (*taps[1:], x[i])",
    "'count'": f"count = 0{LOOP}count += 1; x[i] = count == 1000",
    "'phase'": f"phase = 0{LOOP}x[i] = phase == 6; phase = (phase + 1) % 7",
    "\"table['k']\"": f"table = OrderedDict(k=0){LOOP}table['k'] += 1; x[i] = table['k'] // 99",
    "'sums'": f"sums = defaultdict(lambda: Variable(0.0)){LOOP}sums[0] += x[i]; x[i] = sums[0]",
    "'log'": f"log = []{LOOP}log.append(1); x[i] = len(log) > 40",
    "'np.random.rand'": f"pass{LOOP}x[i] = np.random.rand()",
    "'rounds'": f"rounds = 0{LOOP}rounds += 1\nreturn rounds > 500",
    "'turn'": f"turn = 0{LOOP}turn = (turn + 1) % 5\nreturn turn == 3",
    "'recent'": f"recent = [0.0] * 3{LOOP}recent.append(x[i])\nreturn recent[-3]",
    "'seen'": f"seen = set(){LOOP}x[i] = len(seen); seen.add(1)",
    "'gains'": f"gains = np.ones(2){LOOP}gains[1] *= 2; x[i] = gains[1]",
    "'cells[0]'": f"cells = np.array([0.0], object){LOOP}x[i] = cells[0] = cells[0] + x[i]",
    "'items'": f"items = iter(range(99)){LOOP}x[i] = next(items)",
    "'ids'": f"ids = itertools.count(){LOOP}x[i] = next(ids) // 50",
    "'rng'": f"rng = np.random.default_rng(0){LOOP}x[i] = rng.normal()",
    "'random.random'": f"pass{LOOP}x[i] = random.random()",
    "'signs'": f"signs = itertools.cycle([1, 2]); next(zip(signs, signs, signs)){WHEN}next(signs)",
    "'word'": f"word = ctypes.c_int(0){LOOP}word.value += 1; x[i] = word.value",
    "'local.k'": f"local = threading.local(); local.k = 0{LOOP}local.k += 1; x[i] = local.k",
    "'var'": f"var = contextvars.ContextVar('v'){LOOP}x[i] = var.get(0); var.set(1)",
    "'stream'": f"stream = io.BytesIO(bytes(range(50))){LOOP}x[i] = stream.read(1)[0]",
    "'flat'": f"flat = np.arange(9).flat{LOOP}x[i] = next(flat)",
    "'pairs.iter'": f"pairs = np.ndenumerate(np.arange(9)){LOOP}x[i] = next(pairs)[1]",
    "'fifo'": f"fifo = queue.SimpleQueue(); fifo.put(0){LOOP}x[i] = fifo.qsize(); fifo.put(1)",
    "'poly.": f"poly = np.poly1d([1.0, 2.0]){LOOP}poly[0] += 1; x[i] = poly[0]",
    "'bits'": f"bits = np.random.PCG64(0){LOOP}x[i] = bits.random_raw() % 1000",
    "comprehension": "return sum([2.0 for _ in loop(n)])",
    "'late'": f"table = [0] * 200_000; late = 0{LOOP}x[i] = table[0]{LOOP}late += 1; x[i] = late",
    "iterator": "for k, i in enumerate(iterate_grid(n, 1, loop)):\n    x[i] = k",
    "Variable": "return sum(1 for _ in loop(n))",
    "'sign'": f"sign = 1.0{WHEN}sign = -1.0\nreturn sign",
    "'flip'": f"flip = 1.0{WHEN}flip = -flip{WHEN}flip = -flip\nreturn flip",
    "'hits'": f"hits = []{WHEN}hits.append(1)\nreturn len(hits)",
    "'bias'": f"bias = np.zeros(1){WHEN}bias[0] = 1\nreturn bias[0]",
    "'stage.scale'": f"stage = Filter(){WHEN}stage.scale = 2.0\nreturn stage.scale",
    "'numbers'": f"numbers = itertools.count(){WHEN}x[0] = next(numbers)\nreturn next(numbers)",
    "'best'": "best = -1\nfor k in range(40):\n  with when(x[k] > 0): best = k\nreturn best",
    "'carry'": f"carry = 0.0{LOOP}with when(x[i] > 0): x[i] = carry; carry = 1.0",
    "outside the loop": f"pass{LOOP}v = Variable(0)\nv.set(0){LOOP}v += 1\nreturn v",
}


@pytest.mark.parametrize("message", LOSSY_PROGRAMS)
def test_lost_state_is_rejected_and_named(message):
    with pytest.raises(KernelError) as error:
        Kernel(define(LOSSY_PROGRAMS[message])).program()
    assert message in str(error.value)


CORRECT_PROGRAMS = {
    "reused name": f"value = x[0]; x[1] = value{LOOP}value = x[i] * 2; x[i] = value",
    "reused index": f"for i in range(2): x[i] = 7{LOOP}x[i] += 1{LOOP}x[i] *= 2",
    "local list": f"pass{LOOP}terms = [x[i]]; terms.append(2.0); x[i] = sum(terms)",
    "cleared list": f"terms = []{LOOP}terms.clear(); terms += [x[i], 1.0]; x[i] = sum(terms)",
    "scratch item": f"scratch = [0.0]{LOOP}scratch[0] = x[i] + 1; x[i] = scratch[0]",
    "scratch array": f"scratch = np.zeros(2){LOOP}scratch[:] = 1, 2; x[i] = scratch[1]",
    "local object": f"stage = Filter(){LOOP}stage = Filter(); stage(x[i]); x[i] = stage(1.0)",
    "memo table": f"memo = {{}}{LOOP}x[i] *= memo.setdefault(2, 4.0)\nx[0] += memo.get(2, 4.0)",
    "memo of invariant": f"memo = {{}}{LOOP}x[i] += memo.setdefault(0, n * 2)",
    "cached property": f"stage = Filter(){LOOP}x[i] *= stage.gain\nreturn stage.gain",
    "cached constant": f"k = 0{LOOP}k = 1; x[i] *= get_cached_constant().imag",
    "write-only counter": f"global counter{LOOP}counter += 1; x[i] = 1",
    "write-only log": f"log = []{LOOP}log.append(x[i]); x[i] = log[-1] * 2",
    "statistics": f"stats = dict(calls=0, gain=2){LOOP}stats['calls'] += 1; x[i] *= stats['gain']",
    "formatted counter": f"count = 0{LOOP}count += 1; label = f'{{count:3d}}'; x[i] = 1",
    "text log": f"log = io.StringIO(){LOOP}print('body', file=log); x[i] = 1",
    "large table": f"table = [2] * 200_000; k = 0{LOOP}k = 1; x[i] *= table[k]{LOOP}x[i] += 1",
    "untaken jump": f"pass{WHEN}if x is None: return 1\n    x[0] = 2\nreturn 0",
    "inner break": f"pass{LOOP}with when(x[i] > 0):\n      for k in (1, 2): x[i] += k; break",
    "python loop": f"k = 9{LOOP}for k in range(3): x[i] += k",
    "balanced stack": f"stack = [2.0]{LOOP}stack.append(x[i]); x[i] = stack.pop() * stack[0]",
    "generator": "for i in iterate_grid(2, 3, loop):\n    x[i] += 1",
    "generator expression": "for i, v in ((i, x[i]) for i in loop(n)): x[i] = 2 * v",
    "outer iterator": "it = zip([1, 2], [3, 4])\nfor a, b in it:\n  for i in loop(n): x[i] += a*b",
    "local rng": f"pass{LOOP}x[i] = random.Random(1).randrange(9)",
    "unused rng": f"rng = random.Random(1); k = rng.randrange(9){LOOP}x[i] += k; k = k + 0",
    "redefined function": f"def f(v): return v{LOOP}f = lambda v: v + 1; x[i] = f(x[i])",
    "scratch in when": "for k in range(40):\n  w = 0\n  with when(x[1] < 0): w = k; x[0] += w",
}


@pytest.mark.parametrize("name", CORRECT_PROGRAMS)
def test_harmless_state_gives_pythons_result(name):
    source = CORRECT_PROGRAMS[name]
    actual, expected = np.array([SAMPLES, SAMPLES], np.float32)
    result = Kernel(define(source)).interpret(actual, len(SAMPLES))
    plain_source = source.replace("with when", "if ")
    constant = complex(2, 3)
    plain = define(plain_source, loop=range, get_cached_constant=lambda: constant)
    assert result == plain(expected, len(SAMPLES))
    assert actual.tolist() == expected.tolist()


def test_checking_leaves_the_side_effects_of_one_run(capsys):
    calls = []

    @kernel
    def log_calls(x: Array[float], n: int):
        calls.append("kernel")
        for i in loop(n):
            calls.append("body")
            print("tracing")
            x[i] = 0

    for _ in range(2):
        log_calls.program()
    assert calls == ["kernel", "body"]
    assert capsys.readouterr().out == "tracing\n"


def test_a_rejected_kernel_leaves_no_poison_behind():
    counts = [0]

    @kernel
    def mark_iteration(x: Array[int], n: int):
        for i in loop(n):
            counts[0] += 1
            x[i] = counts[0] == 500

    with pytest.raises(KernelError, match="counts"):
        mark_iteration.program()
    assert counts == [1]


def test_body_runs_grow_linearly_with_nesting_depth():
    @cache
    def record_run(token):
        """Counts in ``cache_info``, which no snapshot restores."""

    def nest(depth, x, scratch):
        for i in loop(x[depth]):
            scratch[depth] = i
            if depth:
                nest(depth - 1, x, scratch)
            else:
                record_run(0)
                x[0] += 1

    @kernel
    def run_nest(x: Array[int]):
        nest(19, x, [0] * 20)

    run_nest.program()
    assert record_run.cache_info().hits < 5 * 20


@pytest.mark.parametrize(
    "source",
    [
        f"pass{WHEN}return 1\nreturn 0",
        f"pass{WHEN}return x[1]\nreturn x[2]",
        f"pass{WHEN}return\nx[0] = 1",
        f"pass{LOOP}with when(x[i] < 0): continue\n    x[i] = 0",
        "for k in range(3):\n  with when(x[k] < 0): x[k] = 0; break",
        f"pass{WHEN}with when(n), when(x[1] < 0): return\nx[0] = 1",
    ],
)
def test_a_jump_out_of_a_when_is_rejected_without_source_text(source):
    with pytest.raises(KernelError, match="cannot leave a when"):
        Kernel(define(source)).program()


@pytest.mark.parametrize("condition", ["~found", "~found | (n < 0)", "~found & ~found"])
@pytest.mark.parametrize("use", ["with when({}): x[i] = 0", "x[i] = select({}, 0, x[i])"])
def test_the_bitwise_complement_of_a_carried_flag_is_rejected_as_a_condition(condition, use):
    source = f"found = Variable(False){LOOP}found |= x[i] < 0\n    {use.format(condition)}"
    with pytest.raises(KernelError, match="always true"):
        Kernel(define(source)).program()


@pytest.mark.parametrize(
    ("update", "condition", "expected"),
    [
        ("found |= x[i] < 0", "~found & (x[i] > 0)", [0, *SAMPLES[1:]]),
        ("found |= x[i] < 0", "found == 0", [0, *SAMPLES[1:]]),
        ("found -= 1", "~found", [SAMPLES[0], 0, 0, 0, 0, 0]),
    ],
)
def test_meaningful_conditions_on_a_carried_int_are_accepted(update, condition, expected):
    source = f"found = Variable(0){LOOP}{update}\n    with when({condition}): x[i] = 0"
    samples = np.array(SAMPLES, np.float32)
    Kernel(define(source)).interpret(samples, len(SAMPLES))
    assert samples.tolist() == expected


def test_snapshots_share_one_copy_of_an_unchanged_array():
    table = np.ones(1 << 20)

    @kernel
    def run_nest(x: Array[float], n: int):
        scratch = 0
        for _ in loop(n):
            for _ in loop(n):
                for i in loop(n):
                    scratch = table[0]
                    x[i] += scratch

    tracemalloc.start()
    try:
        run_nest.program()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * table.nbytes


def test_an_unbounded_kernel_is_not_checked_all_the_way_to_the_limit():
    @cache
    def record_run():
        """Counts in ``cache_info``, which no snapshot restores."""

    source = "count = 0\nwhile True:\n  for i in loop(n): count += 1; x[i] = 0; record_run()"
    with pytest.raises(KernelError, match="2,000 loop"):
        Kernel(define(source, record_run=record_run)).program()
    assert record_run.cache_info().hits < 3 * 2_000  # Checking a block runs its body 18 times.


def test_a_jump_out_of_a_wrapped_when_is_rejected():
    @contextmanager
    def require_positive(value):
        with when(value > 0):
            yield

    @kernel
    def get_sign(n: int):
        with require_positive(n):
            return 1
        return 0

    with pytest.raises(KernelError, match="cannot leave a when"):
        get_sign.program()


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("while True: x[0] = x[1] * 2", "100,000 operations"),
        ("return x[0] ** 10**9", "100,000 operations"),
        ("total = Variable(0)\nwhile True: total.set(1)", "100,000 operations"),
        ("value = x[0]\nwhile True: value = value * 1.0", "100,000 operations"),
        ("while True:\n  total = Variable(0)\n  with when(n): pass", "100,000 operations"),
        ("def descend(k):\n  with when(k): descend(k - 1)\ndescend(n)", "recursion limit"),
        ("while True:\n  with when(n): pass", "2,000 loop"),
    ],
)
def test_unbounded_unrolling_stops_at_the_limit(source, limit):
    with pytest.raises(KernelError, match=limit):
        Kernel(define(source)).program()
