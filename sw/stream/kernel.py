"""The ``@stream_kernel`` decorator: a kernel whose parameters may be streams of records."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from godsont.errors import KernelError
from godsont.hdl.stream.config import CLUSTERS
from godsont.integers import ceil_div
from godsont.sw.lang.decorator import Kernel
from godsont.sw.lang.interpreter import interpret
from godsont.sw.lang.ir import Operation, Program, Type, Value
from godsont.sw.lang.operations import Words
from godsont.sw.lang.signature import check_argument_count
from godsont.sw.lang.tracing import get_tracer
from godsont.sw.lang.values import Int, convert
from godsont.sw.stream.lanes import Lanes
from godsont.sw.stream.records import count_record_words, from_words, parse_fields, to_words

DEFINES_INTRINSICS = True


@dataclass(frozen=True, eq=False)
class StreamAccess(Operation):
    """Reads or writes word ``word`` of a record of the kernel's stream with index ``stream``."""

    stream: int = 0
    word: int = 0


@cache
def _define_access(stream: int, word: int, read_type: Type | None) -> StreamAccess:
    """Return the operation that reads a word of ``read_type``, or for None writes one."""

    def evaluate(lanes: Lanes, *written: Words) -> Any:
        """Execute the operation on the bits of its operands, and return those of its results."""
        return lanes.read_word(stream) if read_type else lanes.outputs[stream].extend(written)

    name, results = ("read", (read_type,)) if read_type else ("write", ())
    space = "stream", stream
    return StreamAccess(name, results, evaluate, space=space, writes=True, stream=stream, word=word)


class _StreamPort:
    """What a kernel receives for its stream parameter with the given ``index``."""

    def __init__(self, index: int, record: np.dtype[Any], groups: Int) -> None:
        self._index, self._fields = index, parse_fields(record)
        self.groups = groups
        """The number of records per cluster: the stream's length over 8, rounded up."""


class Input(_StreamPort):
    """A stream that a kernel reads: a parameter ``Annotated[Input, dtype]``."""

    def read(self) -> Any:
        """Return the cluster's next record: a number, or an object with the dtype's fields."""
        tracer, words, values = get_tracer(), count(), {}
        for name, kind, length in self._fields:
            numbers = [
                kind(
                    *(
                        tracer.compute(_define_access(self._index, next(words), t))
                        for t in kind.types
                    )
                )
                for _ in range(length or 1)
            ]
            values[name] = numbers if length else numbers[0]
        return values[""] if "" in values else SimpleNamespace(**values)


class Output(_StreamPort):
    """A stream that a kernel writes: a parameter ``Annotated[Output, dtype]``."""

    def write(self, record: Any = None, /, **fields: Any) -> None:
        """Append one record to the stream.

        Args:
            record: A number, or a record that was read.
            fields: Fields by name, which replace those of ``record``.

        Raises:
            KernelError: A field is missing, unknown, or of the wrong type or length.
        """
        if not isinstance(record, SimpleNamespace | None):
            fields[""] = record
        elif record:
            fields = vars(record) | fields
        names = [field.name for field in self._fields]
        if fields.keys() != set(names):
            expected = "one number" if names == [""] else f"the fields {', '.join(names)}"
            raise KernelError(
                f"write() needs {expected}, but got {', '.join(fields) or 'no field'}"
            )
        tracer, words = get_tracer(), count()
        for name, kind, length in self._fields:
            if length and not (isinstance(fields[name], Sequence) and len(fields[name]) == length):
                raise KernelError(f"field {name!r} needs a list of {length} numbers")
            for number in fields[name] if length else [fields[name]]:
                for part in convert(number, kind).parts:
                    tracer.emit(_define_access(self._index, next(words), None), part)


class StreamParameter(NamedTuple):
    """A stream parameter. ``position`` is its index among all the kernel's parameters."""

    name: str
    position: int
    record: np.dtype[Any]
    is_output: bool


class StreamKernel:
    """A function of streams and numbers that all eight clusters run in lockstep."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.name, self.__doc__ = function.__name__, function.__doc__
        self.streams: list[StreamParameter] = []
        signature = inspect.signature(function, eval_str=True)
        parameters = list(signature.parameters.values())
        for position, parameter in enumerate(parameters):
            if parameter.annotation in (int, float, complex):
                continue
            parts = get_args(parameter.annotation)
            if get_origin(parameter.annotation) is not Annotated or parts[0] not in (Input, Output):
                raise KernelError(
                    f"parameter {parameter.name!r} of kernel {self.name} must be annotated as int, "
                    "float, complex, Annotated[Input, dtype] or Annotated[Output, dtype]"
                )
            direction, record = parts[:2]
            parse_fields(record)
            is_output = direction is Output
            self.streams.append(
                StreamParameter(parameter.name, position, np.dtype(record), is_output)
            )
            parameters[position] = parameter.replace(annotation=int)

        def call_with_ports(*arguments: Any) -> None:
            """Call ``function`` with a port in place of each stream's group count."""
            ports = list(arguments)
            for index, (_, position, record, is_output) in enumerate(self.streams):
                ports[position] = (Output if is_output else Input)(index, record, ports[position])
            if function(*ports) is not None:
                raise KernelError("a stream kernel returns nothing; write to an Output")

        call_with_ports.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call_with_ports.__wrapped__ = function  # type: ignore[attr-defined]
        call_with_ports.__name__ = self.name
        self._scalar_kernel = Kernel(call_with_ports)

    @property
    def program(self) -> Program:
        """The kernel's IR. Its parameters are the numbers' words and each stream's ``groups``."""
        return self._scalar_kernel.program(fused=False)

    @property
    def group_counts(self) -> list[Value]:
        """The parameter of ``program`` that is each stream's ``groups``."""
        sizes = [len(kind.types) for kind in self._scalar_kernel.parameters.values()]
        return [self.program.parameters[sum(sizes[: s.position])] for s in self.streams]

    def match_streams(self, arguments: Sequence[Any]) -> Iterator[tuple[StreamParameter, Any]]:
        """Yield each stream parameter with its item of ``arguments``, after checking the dtype."""
        check_argument_count(self.name, self._scalar_kernel.parameters, arguments)
        for stream in self.streams:
            argument = arguments[stream.position]
            if getattr(argument, "dtype", None) != stream.record:
                raise KernelError(
                    f"argument {stream.name!r} of kernel {self.name} must hold records of "
                    f"{stream.record}, not {getattr(argument, 'dtype', type(argument).__name__)}"
                )
            yield stream, argument

    def encode_arguments(self, arguments: Sequence[Any], truncation: int = 1) -> list[int]:
        """Return a word per parameter of ``program``, for streams in ``truncation`` segments."""
        numbers = list(arguments)
        for stream, argument in self.match_streams(arguments):
            numbers[stream.position] = ceil_div(len(argument), CLUSTERS) // truncation
        return self._scalar_kernel.encode_arguments(numbers)

    def interpret(self, *arguments: Any) -> None:
        """Compute, without a chip, the same bits that the clusters would.

        Args:
            arguments: Numbers, and a NumPy array for each stream. Outputs are filled in place.

        Raises:
            KernelError: An argument does not match, or the kernel overruns or underfills a stream.
        """
        lanes, outputs = Lanes(self.name), []
        for index, (stream, array) in enumerate(self.match_streams(arguments)):
            if stream.is_output:
                outputs.append((stream, array, lanes.outputs[index]))
            else:
                groups = to_words(array, CLUSTERS).reshape(
                    -1, CLUSTERS, count_record_words(array.dtype)
                )
                lanes.inputs[index] = iter(groups.swapaxes(1, 2).reshape(-1, CLUSTERS))
        interpret(self.program, self.encode_arguments(arguments), lanes)
        for stream, array, rows in outputs:
            array[:] = self._assemble_records(stream, rows, len(array))

    def _assemble_records(
        self, stream: StreamParameter, rows: list[Words], length: int
    ) -> NDArray[Any]:
        """Return the ``length`` records of an output from ``rows`` of one word per cluster."""
        width = count_record_words(stream.record)
        if len(rows) != width * ceil_div(length, CLUSTERS):
            raise KernelError(
                f"kernel {self.name} wrote {len(rows) // width * CLUSTERS} records to "
                f"{stream.name!r}, which holds {length}"
            )
        words = np.array([np.broadcast_to(row, CLUSTERS) for row in rows])
        return from_words(words.reshape(-1, width, CLUSTERS).swapaxes(1, 2), stream.record)[:length]


def stream_kernel(function: Callable[..., object]) -> StreamKernel:
    """Make a :class:`StreamKernel` of a function.

    Args:
        function: Its parameters are annotated as int, float, complex, ``Annotated[Input, dtype]``
            or ``Annotated[Output, dtype]``, and it returns nothing.

    Returns:
        The kernel, for ``StreamProgram.run`` or ``map_kernel``.

    Raises:
        UsageError: An annotation or a dtype is not supported.
    """
    return StreamKernel(function)
