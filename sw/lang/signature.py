"""A kernel's parameters: from annotations to traced values, and from arguments to words."""

import inspect
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args, get_origin

import numpy as np

from godsont.errors import KernelError
from godsont.sw.lang.arrays import Array
from godsont.sw.lang.ir import MemoryLocation, Type, Value
from godsont.sw.lang.values import (
    DTYPES,
    Complex,
    Float,
    Int,
    Number,
    convert,
    encode_float,
    encode_int,
)

_NUMBER_ANNOTATIONS: dict[Any, type[Number]] = {
    **{int: Int, float: Float, complex: Complex},
    **{alias: kind for kind, dtype in DTYPES.items() for alias in (kind, dtype)},
}


@dataclass(frozen=True)
class Kind:
    """A type of parameter. A target adds one by using an instance of this as an annotation."""

    description: str
    types: tuple[Type, ...]
    wrap: Callable[[Sequence[Value], MemoryLocation], Any]
    """Returns the object that the kernel's function receives."""
    encode: Callable[[Any], Sequence[int] | None]
    """Returns an argument's words, or None for an argument of the wrong type."""
    element: type | None = None
    """The NumPy type of an array's elements."""
    alignment: int = 0
    """If not 0, an unsigned 32-bit multiple of this encodes as itself."""
    coerce: Callable[[Any], Any] = lambda argument: argument
    """Returns the object that an inlined kernel's function receives for a traced argument."""


def _encode_number(kind: type[Number], number: Any) -> Sequence[int] | None:
    """Return the words of the Python ``number`` as a ``kind``, or None if it is not one."""
    if kind is Int:
        return (encode_int(number),) if isinstance(number, int | np.integer) else None
    if kind is Float:
        return (encode_float(number),) if isinstance(number, numbers.Real) else None
    if isinstance(number, numbers.Complex):
        return encode_float(number.real), encode_float(number.imag)
    return None


def _make_number_kind(kind: type[Number]) -> Kind:
    """Return the kind of a parameter that is annotated as a number."""
    return Kind(
        {Int: "an integer", Float: "a real number", Complex: "a number"}[kind],
        kind.types,
        lambda values, _: kind(*values),
        partial(_encode_number, kind),
        alignment=1 if kind is Int else 0,
        coerce=partial(convert, kind=kind),
    )


def _make_array_kind(element: type[Number]) -> Kind:
    """Return the kind of a parameter that is annotated as an ``Array`` of ``element``."""
    element_bytes = 4 * len(element.types)

    def encode_address(address: Any) -> Sequence[int] | None:
        """Return the word of an aligned ``address``, or None if it is not an integer."""
        words = _encode_number(Int, address)
        if words and words[0] % element_bytes:
            raise KernelError(f"the address {address:#x} is not a multiple of {element_bytes}")
        return words

    def check_array(argument: Any) -> Any:
        """Return ``argument``, or raise an error unless it is an array of ``element``."""
        if isinstance(argument, Array) and argument.element is element:
            return argument
        actual = type(argument).__name__
        if isinstance(argument, Array):
            actual = f"Array[{argument.element.__name__.lower()}]"
        raise KernelError(f"it must be an Array[{element.__name__.lower()}], not {actual}")

    return Kind(
        f"the address of {DTYPES[element].__name__} elements",
        Int.types,
        lambda values, location: Array(Int(*values), element, location),
        encode_address,
        DTYPES[element],
        alignment=element_bytes,
        coerce=check_array,
    )


def parse_parameters(function: Callable[..., Any]) -> dict[str, Kind]:
    """Return the kind of each parameter of ``function``, from its annotation."""
    kinds = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        annotation = parameter.annotation
        subject = f"parameter {name!r} of kernel {function.__name__}"
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise KernelError(f"{subject} must be a plain positional parameter")
        if parameter.default is not parameter.empty:
            raise KernelError(f"{subject} cannot have a default; pass it in every call")
        if isinstance(annotation, Kind):
            kinds[name] = annotation
        elif get_origin(annotation) is Array and get_args(annotation)[0] in _NUMBER_ANNOTATIONS:
            kinds[name] = _make_array_kind(_NUMBER_ANNOTATIONS[get_args(annotation)[0]])
        elif isinstance(annotation, type) and annotation in _NUMBER_ANNOTATIONS:
            kinds[name] = _make_number_kind(_NUMBER_ANNOTATIONS[annotation])
        else:
            raise KernelError(
                f"{subject} must be annotated as int, float, complex, or an Array of one of them, "
                "such as Array[float]"
            )
    return kinds


def check_argument_count(name: str, kinds: dict[str, Kind], arguments: Sequence[Any]) -> None:
    """Raise an error unless the kernel ``name`` has one parameter for each of ``arguments``."""
    if len(arguments) != len(kinds):
        raise KernelError(
            f"kernel {name}({', '.join(kinds)}) takes {len(kinds)} "
            f"argument{'' if len(kinds) == 1 else 's'}, not {len(arguments)}"
        )


def encode_arguments(name: str, kinds: dict[str, Kind], arguments: Sequence[Any]) -> list[int]:
    """Validate the Python ``arguments`` of the kernel ``name``, and return their words."""
    check_argument_count(name, kinds, arguments)
    words: list[int] = []
    for (parameter, kind), argument in zip(kinds.items(), arguments, strict=True):
        # The fast path for counts and addresses, of which a run passes thousands.
        alignment = kind.alignment
        if type(argument) is int and alignment and not (argument >> 32 or argument % alignment):
            words.append(argument)
            continue
        try:
            encoded = kind.encode(argument)
            if encoded is None:
                raise KernelError(f"it must be {kind.description}, not {type(argument).__name__}")
        except KernelError as error:
            raise KernelError(f"argument {parameter!r} of kernel {name}: {error}") from None
        words += encoded
    return words


def coerce_arguments(name: str, kinds: dict[str, Kind], arguments: Sequence[Any]) -> list[Any]:
    """Return the traced ``arguments`` of the inlined kernel ``name``, by value and as annotated."""
    check_argument_count(name, kinds, arguments)
    coerced = []
    for (parameter, kind), argument in zip(kinds.items(), arguments, strict=True):
        try:
            coerced.append(kind.coerce(argument))
        except KernelError as error:
            raise KernelError(f"argument {parameter!r} of kernel {name}: {error}") from None
    return coerced
