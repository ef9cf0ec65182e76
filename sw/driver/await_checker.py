"""Detect a missing ``await``, which would otherwise skip a transfer or a barrier."""

import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from inspect import CORO_CREATED, getcoroutinestate
from typing import Any, cast

from godsont.errors import UsageError
from godsont.sw.driver.call_site import CallSite, format_call_site


class AwaitChecker:
    """A base class that requires each ``@require_await`` call to be awaited before the next."""

    _latest_coroutine: Any = None
    _call_site: CallSite | None = None
    """The position of the latest call."""

    def _check_awaited(self) -> None:
        """Raise ``UsageError`` if the coroutine of the latest call was never started."""
        coroutine, self._latest_coroutine = self._latest_coroutine, None
        if coroutine and self._call_site and getcoroutinestate(coroutine) == CORO_CREATED:
            coroutine.close()
            raise UsageError(
                f"core.{coroutine.__name__}(...) at {format_call_site(self._call_site)} was never "
                "awaited, so it did nothing; put `await` before it"
            )


def require_await[Method: Callable[..., Coroutine[Any, Any, Any]]](method: Method) -> Method:
    """Decorate an ``async`` method of an :class:`AwaitChecker` so that its calls are checked."""

    @wraps(method)
    def call(self: AwaitChecker, *args: Any, **options: Any) -> Any:
        """Check that the previous coroutine was awaited, then return that of ``method``."""
        latest = self._latest_coroutine
        if latest and latest.cr_frame:  # A finished coroutine has no frame.
            self._check_awaited()
        coroutine, caller = method(self, *args, **options), sys._getframe(1)
        self._latest_coroutine, self._call_site = coroutine, (caller.f_code, caller.f_lasti)
        return coroutine

    return cast(Method, call)
