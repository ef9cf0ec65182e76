"""Keeps compiled kernels in the user's cache, so that a warm run schedules nothing."""

from godsont.sim.build.cache import load_blob, store_blob
from godsont.sw.lang.cache import set_kernel_store

_KIND = "kernels"


class DiskKernelStore:
    """The compiler's ``KernelStore`` on checksummed blobs. A bad entry only costs a compilation."""

    def load(self, key: str) -> bytes | None:
        """Return the entry for ``key``, or None if it is missing or corrupt."""
        return load_blob(_KIND, key)

    def save(self, key: str, data: bytes) -> None:
        """Write the entry for ``key``, unless the cache is read-only or full."""
        store_blob(_KIND, key, data)


def install_kernel_cache() -> None:
    """Make the kernel compiler of this process use the user's cache."""
    set_kernel_store(DiskKernelStore())
