"""Double buffering: transfer one block while a kernel processes another."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from godsont.sw.driver.core import Core


async def double_buffered[Item](
    core: Core,
    items: Iterable[Item],
    get: Callable[[Item, int], Awaitable[None]],
    put: Callable[[Item, int], Awaitable[None]] | None = None,
) -> AsyncIterator[tuple[Item, int]]:
    """Iterate over ``items`` while the DTA writes back the previous one and loads the next.

    A DTA executes its transfers in order, so a side may use one buffer for both directions. All
    transfers have completed when the loop ends.

    Args:
        core: The core that runs the loop.
        items: Any values that identify the blocks.
        get: ``get(item, side)`` starts loading ``item`` into buffer ``side``, with ``wait=False``.
        put: ``put(item, side)`` starts storing the result of ``item``, with ``wait=False``.

    Yields:
        Each item, and the buffer, 0 or 1, that now holds its data.
    """
    tasks = [(item, index % 2) for index, item in enumerate(items)]
    if not tasks:
        return
    await get(*tasks[0])
    for index, task in enumerate(tasks):
        await core.dta_wait()
        if put and index:
            await put(*tasks[index - 1])
        if index + 1 < len(tasks):
            await get(*tasks[index + 1])
        yield task
    if put:
        await put(*tasks[-1])
        await core.dta_wait()
