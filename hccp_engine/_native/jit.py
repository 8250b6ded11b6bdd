"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with numba, cached on disk and without the GIL.

    Fast-math stays off: every member, and `hccp verify`, must get the same bits on any processor.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
