"""Tell from a program's source whether a ``core.read`` tests a flag or fetches data."""

import ast
import linecache
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice

from godsont.sw.driver.call_site import CallSite

_CONTAINER_UPDATES = ("append", "appendleft", "extend", "insert", "add", "update")


class ReadUsage(Enum):
    """What a program does with the value of a ``core.read``."""

    SPIN_WAIT = auto()
    """It decides whether a wait loop ends."""
    CONDITION = auto()
    """It decides another branch, or a loop's trip count."""
    DATA = auto()
    """It decides no branch."""
    UNKNOWN = auto()
    """It leaves a helper function, whose caller may test it, or the source is not available."""


@lru_cache(maxsize=256)
def classify_read(site: CallSite, is_in_entry_function: bool) -> ReadUsage:
    """Follow the value of the call at ``site`` through the variables of its function.

    Args:
        site: The position of the ``core.read``.
        is_in_entry_function: Whether that function is the program itself, which has no caller.
    """
    location = _find_call(site)
    if location is None:
        return ReadUsage.UNKNOWN
    function, call = location
    nodes, flow = list(ast.walk(function)), _ValueFlow(function, call)
    if any(flow.is_used_by(test) for test in _iter_wait_conditions(nodes)):
        return ReadUsage.SPIN_WAIT
    if any(flow.is_used_by(test) for test in _iter_conditions(nodes)):
        return ReadUsage.CONDITION
    if is_in_entry_function:
        return ReadUsage.DATA
    results = [node for node in nodes if isinstance(node, ast.Return | ast.Yield)]
    for node in (child for result in results for child in ast.walk(result)):
        if isinstance(node, ast.Compare) and flow.is_used_by(node):
            return ReadUsage.CONDITION
    if flow.has_nonlocal_store or any(flow.is_used_by(result) for result in results):
        return ReadUsage.UNKNOWN
    return ReadUsage.DATA


class _ValueFlow:
    """The variables of ``function`` that may depend on the result of ``call``, in any order."""

    def __init__(self, function: ast.AsyncFunctionDef, call: ast.Call) -> None:
        self._call = call
        self._names: set[str] = set()
        self.has_nonlocal_store = False
        """Whether the value reaches an element, an attribute or a variable of an outer scope."""
        nodes = list(ast.walk(function))
        assignments, previous_count = list(_iter_assignments(nodes)), -1
        while len(self._names) > previous_count:
            previous_count = len(self._names)
            for target, value in assignments:
                if self.is_used_by(value):
                    self._add_target(target)
        for node in nodes:
            if isinstance(node, ast.Global | ast.Nonlocal) and self._names.intersection(node.names):
                self.has_nonlocal_store = True

    def is_used_by(self, expression: ast.AST) -> bool:
        """Return whether ``expression`` contains the call or a variable that depends on it."""
        return any(
            node is self._call or (isinstance(node, ast.Name) and node.id in self._names)
            for node in ast.walk(expression)
        )

    def _add_target(self, target: ast.expr) -> None:
        """Record that the value is assigned to ``target``."""
        match target:
            case ast.Name(id=name):
                self._names.add(name)
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                for element in elements:
                    self._add_target(element)
            case ast.Subscript(value=container) | ast.Attribute(value=container):
                self.has_nonlocal_store = True
                self._add_target(container)


def _find_call(site: CallSite) -> tuple[ast.AsyncFunctionDef, ast.Call] | None:
    """Return the innermost function around ``site`` and its call, or None without the source."""
    code, offset = site
    position = next(islice(code.co_positions(), offset // 2, None))
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:  # The file has changed since it was loaded.
        return None
    location = None
    for function in ast.walk(module):  # Outer functions come first.
        if not isinstance(function, ast.AsyncFunctionDef):
            continue
        for node in ast.walk(function):
            # A method call that spans several lines starts, in the bytecode, at the method's name.
            end = position[1], position[3]
            if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == end:
                location = function, node
    return location


def _iter_assignments(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, ast.AST]]:
    """Yield the target and the value of each assignment and container update among ``nodes``."""
    for node in nodes:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    yield target, value
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                yield node.target, node.value
            case ast.For() | ast.comprehension():
                yield node.target, node.iter
            case ast.Call(func=ast.Attribute() as method) if method.attr in _CONTAINER_UPDATES:
                yield method, node


def _iter_conditions(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    """Yield the expressions among ``nodes`` that decide a branch or a trip count."""
    for node in nodes:
        match node:
            case ast.If() | ast.IfExp() | ast.While():
                yield node.test
            case ast.Match():
                yield node.subject
            case ast.comprehension(ifs=tests) | ast.BoolOp(values=[*tests, _]):
                yield from tests
            case ast.Call(func=ast.Name(id="range")):
                yield node


def _iter_wait_conditions(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    """Yield the conditions that end the wait loops among ``nodes``."""
    for loop in filter(_is_wait_loop, nodes):
        if isinstance(loop, ast.While):
            yield loop.test
        for branch in ast.walk(loop):
            if isinstance(branch, ast.If) and _has_loop_exit(branch):
                yield branch.test


def _is_wait_loop(node: ast.AST) -> bool:
    """Return whether ``node`` is a ``while`` or a ``for _`` loop that contains no barrier."""
    is_retry_loop = isinstance(node, ast.For) and ast.unparse(node.target) == "_"
    if not (isinstance(node, ast.While) or is_retry_loop):
        return False
    methods = (child.attr for child in ast.walk(node) if isinstance(child, ast.Attribute))
    return "barrier" not in methods


def _has_loop_exit(branch: ast.If) -> bool:
    """Return whether ``branch`` contains a ``break``, ``continue`` or ``return``."""
    return any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in ast.walk(branch))
