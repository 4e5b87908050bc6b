"""How the CPU kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Serial on purpose: Numba's own threads collapse on a busy machine and kill a forked child."""
    compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # With nowhere to write, each start compiles afresh.
        compiled.enable_caching()
    return cast(Function, compiled)
