"""The ``@kernel`` decorator: traces a Python function, then interprets or compiles it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, update_wrapper
from typing import Any, overload
from weakref import WeakValueDictionary

from godsont.errors import KernelError
from godsont.hdl.config import ChipConfig
from godsont.sw.lang.godson import CompiledKernel, get_core_machine
from godsont.sw.lang.interpreter import interpret
from godsont.sw.lang.ir import Program
from godsont.sw.lang.memory import ArrayBinding, Memory
from godsont.sw.lang.signature import (
    check_argument_count,
    coerce_arguments,
    encode_arguments,
    parse_parameters,
)
from godsont.sw.lang.snapshot import Snapshot
from godsont.sw.lang.trace import Definition, Trace, trace_kernel
from godsont.sw.lang.tracing import get_tracer

MAX_CACHED_TRACES = 128


class Kernel:
    """A function for a core to run. It is traced again when a value that it captures changes.

    Args:
        function: A Python function whose parameters are all annotated.
        name: The name in listings and reports; by default the function's.
        no_alias: A promise that no array that the kernel writes overlaps another array parameter.

    Raises:
        KernelError: A parameter is not positional, has a default, or lacks a valid annotation.
    """

    def __init__(
        self, function: Callable[..., Any], *, name: str | None = None, no_alias: bool = False
    ) -> None:
        if not callable(function):
            raise KernelError("@kernel takes its options by keyword, as in @kernel(no_alias=True)")
        update_wrapper(self, function)
        self.name, self.no_alias = name or function.__name__, bool(no_alias)
        self.parameters = parse_parameters(function)
        self._function = function
        self._latest: tuple[Snapshot, Trace] | None = None
        self._traces_by_state: dict[Hashable, Trace] = {}
        self._traces_by_code: WeakValueDictionary[object, Trace] = WeakValueDictionary()

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the definition only: traces refer to objects of this process."""
        return partial(type(self), name=self.name, no_alias=self.no_alias), (self._function,)

    def __call__(self, *arguments: Any) -> Any:
        """Inline this kernel into the one being traced, passing numbers by value, as annotated."""
        get_tracer()
        return self._function(*coerce_arguments(self.name, self.parameters, arguments))

    def _get_trace(self) -> Trace:
        """Return the trace for the current captured values, tracing the function if it is new."""
        if self._latest and self._latest[0].is_current():
            return self._latest[1]
        state = Snapshot([self._function], track_generators=False)
        trace = self._traces_by_state.pop(state.key, None)
        if trace is None:
            definition = Definition(self._function, self.name, self.parameters, self.no_alias)
            trace = trace_kernel(definition)
            # A change that does not affect the IR must not cost instruction memory.
            code = trace.digest, trace.result_kinds, trace.returns_tuple
            trace = self._traces_by_code.setdefault(code, trace)
            if not state.is_current():  # The function itself has changed it, such as a memo table.
                state = Snapshot([self._function], track_generators=False)
        self._traces_by_state[state.key] = trace
        if len(self._traces_by_state) > MAX_CACHED_TRACES:
            del self._traces_by_state[next(iter(self._traces_by_state))]
        self._latest = state, trace
        return trace

    def program(self, *, fused: bool = True) -> Program:
        """Return the kernel's IR, for a machine with a fused multiply-add if ``fused``."""
        trace = self._get_trace()
        return trace.fused_program if fused else trace.program

    def encode_arguments(self, arguments: Sequence[Any]) -> list[int]:
        """Validate ``arguments``, and return a word for each of the program's parameters."""
        return encode_arguments(self.name, self.parameters, arguments)

    def decode_results(self, words: Sequence[int]) -> Any:
        """Return the function's result from its ``words``: None, a number or a tuple of numbers."""
        return self._get_trace().decode_results(words)

    def compile(self, config: ChipConfig) -> CompiledKernel:
        """Return the code for a core of the chip ``config``.

        The same object is returned for as long as the IR and the kind of core are the same.

        Raises:
            KernelError: The kernel misuses the language, or does not fit the core.
        """
        trace, machine = self._get_trace(), get_core_machine(config)
        compiled: CompiledKernel | None = trace.compiled.get(machine)
        if compiled is None:
            compiled = trace.compiled[machine] = CompiledKernel(self, trace, machine)
        return compiled

    def interpret(self, *arguments: Any, memory: Memory | None = None) -> Any:
        """Compute, without a chip, the same bits that a core would.

        Args:
            arguments: A value for each parameter. An array parameter takes a NumPy array, which is
                changed in place, or an address if ``memory`` is given.
            memory: The memory that such addresses refer to.

        Returns:
            None, a number or a tuple of numbers, as the function does.

        Raises:
            KernelError: The kernel misuses the language, or an argument does not match.
            ChipFaultError: An access lies outside every array, or a ``kernel_assert`` fails.
        """
        check_argument_count(self.name, self.parameters, arguments)
        trace, binding = self._get_trace(), None
        if memory is None:
            binding = ArrayBinding(self.name, self.parameters, arguments)
            memory, arguments = binding.memory, binding.arguments
        results = interpret(trace.fused_program, self.encode_arguments(arguments), memory)
        if binding:
            binding.copy_back()
        return trace.decode_results([int(result[0]) for result in results])


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(
    *, name: str | None = None, no_alias: bool = False
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    no_alias: bool = False,
) -> Any:
    """Make a :class:`Kernel` of a function: ``@kernel`` or ``@kernel(no_alias=True)``.

    Args:
        function: A Python function whose parameters are all annotated.
        name: The name in listings and reports; by default the function's.
        no_alias: A promise that no array that the kernel writes overlaps another array parameter.

    Returns:
        The kernel, or without ``function`` a decorator that makes it.

    Raises:
        KernelError: A parameter is not positional, has a default, or lacks a valid annotation.
    """
    if function is None:
        return lambda function: Kernel(function, name=name, no_alias=no_alias)
    return Kernel(function, name=name, no_alias=no_alias)
