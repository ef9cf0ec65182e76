"""Check that each access stays within one allocation."""

from typing import NoReturn

from godsont.hdl.address_map import WORD_BYTES
from godsont.sim.checks.access import Access, KernelTrace, describe_access, get_region_offset
from godsont.sim.checks.address_space import AddressSpace, Words, list_words
from godsont.sim.checks.errors import BufferMisuseError
from godsont.sw.driver.buffers import Buffer, find_buffer
from godsont.sw.driver.operations import KernelCall, TransferStart

_ADDRESS_MASK = (1 << 32) - 1


def check_span(
    space: AddressSpace, access: Access, words: Words, first_word: int, last_word: int
) -> None:
    """Require a bus access or one side of a transfer to stay in the buffer where it starts.

    A transfer moves whole packets, so it may also use the padding of a buffer's last 16 bytes.

    Args:
        space: The memories and their buffers.
        access: The access.
        words: Its words.
        first_word: The first word of its first block.
        last_word: The word that is farthest from that, upwards or downwards.
    """
    if first_word <= last_word and space.is_in_one_buffer(0, first_word, last_word):
        return
    if space.get_memory(first_word) == space.get_memory(last_word):
        _check_buffer(space, access, words, space.find_buffer(first_word), first_word, last_word)
        return
    # A stride may step from one scratchpad to the next.
    all_words = list_words(words)
    memories = all_words // space.spm_word_count
    for memory in dict.fromkeys(memories.tolist()):
        part = all_words[memories == memory]
        check_span(space, access, part, int(part.min()), int(part.max()))


def check_array(
    space: AddressSpace, access: Access, call: KernelCall, words: Words, trace: KernelTrace
) -> None:
    """Require a kernel's ``words`` of one array to lie in the buffer that its argument names."""
    region = access.region
    if region is None or region.array is None:
        return
    offset = get_region_offset(space, access)
    first_word, last_word = region.first_word + offset, region.last_word + offset
    base_address = int(call.arguments[region.array.index]) & _ADDRESS_MASK
    if space.is_in_one_buffer(base_address, first_word, last_word):
        return
    memory = space.get_memory(first_word)
    if memory != space.get_memory(last_word):
        return  # The array spans several scratchpads.
    buffer = space.find_buffer(first_word)
    base_word = space.find_word(base_address)
    if base_word is not None and base_word != first_word and space.get_memory(base_word) == memory:
        named = space.find_buffer(base_word)
        # An address may be biased, as in `buffer - 4 * first_index`, and so point into another
        # buffer. The address of a buffer's start is taken at its word.
        if named and (buffer is None or named.start == space.get_address(base_word)):
            buffer = named
    _check_buffer(space, access, words, buffer, first_word, last_word, trace)


def _check_buffer(
    space: AddressSpace,
    access: Access,
    words: Words,
    buffer: Buffer | None,
    first_word: int,
    last_word: int,
    trace: KernelTrace | None = None,
) -> None:
    """Raise ``BufferMisuseError`` unless ``buffer`` holds ``first_word`` and ``last_word``.

    With no buffer, a program may address a scratchpad directly, except just past its last buffer.
    """
    if buffer is None:
        if first_word >= space.global_start and space.buffers[-1]:
            _raise_overrun(space, access, first_word, None, trace)
        if space.get_memory(first_word) == access.core and space.buffers[access.core]:
            last_buffer = space.buffers[access.core][-1]
            if space.get_address(first_word) == last_buffer.padded_stop:
                _raise_overrun(space, access, first_word, last_buffer, trace)
        return
    stop = _get_limit(buffer, access)
    if access.is_write and first_word >= space.global_start:
        # With a small `align`, the next buffer may start in this one's padding.
        successor = find_buffer(space.buffers[-1], stop - 1)
        if successor and successor is not buffer:
            stop = buffer.stop
    first_address = space.get_address(first_word)
    last_address = first_address + (last_word - first_word) * WORD_BYTES
    if buffer.start <= first_address < stop and buffer.start <= last_address < stop:
        return
    owner = space.get_memory(first_word)
    if buffer.is_scoped and owner != access.core:
        # The owner may lag behind, in a scope that this core has left. Cores that allocate alike
        # have the same buffers, so this core's own show what the owner's will be.
        offset = (access.core - owner) * space.spm_word_count
        local = space.find_buffer(first_word + offset)
        local_address = space.get_address(first_word + offset) + last_address - first_address
        if local and local.start <= local_address < _get_limit(local, access):
            return
    all_words = list_words(words)
    addresses = first_address + (all_words - first_word) * WORD_BYTES
    word = all_words[(addresses < buffer.start) | (addresses >= stop)][0]
    _raise_overrun(space, access, int(word), buffer, trace)


def _get_limit(buffer: Buffer, access: Access) -> int:
    """Return the first address past ``buffer`` that ``access`` must not reach."""
    return buffer.padded_stop if isinstance(access.operation, TransferStart) else buffer.stop


def _raise_overrun(
    space: AddressSpace, access: Access, word: int, buffer: Buffer | None, trace: KernelTrace | None
) -> NoReturn:
    """Raise the error for ``access`` to ``word``, which is outside ``buffer`` or every buffer."""
    lines = [
        f"{describe_access(space, access, word, trace)}, "
        f"which is outside {'its' if buffer else 'every'} buffer",
        f"  memory   {space.describe_word(word, buffer)}",
    ]
    if isinstance(access.operation, KernelCall) and access.region and access.region.array:
        array = access.region.array
        base_word = space.find_word(int(access.operation.arguments[array.index]) & _ADDRESS_MASK)
        if base_word is not None:
            offset = space.get_address(word) - space.get_address(base_word)
            lines.append(f"  element  {array.name}[{offset // array.dtype.itemsize}]")
    raise BufferMisuseError("\n".join(lines))
