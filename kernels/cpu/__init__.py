"""The ops in float32, compiled by Numba. Each call uses one core and releases the GIL."""

from fenlei.kernels.cpu.convolution import convolve
from fenlei.kernels.cpu.pooling import attend_and_average
from fenlei.kernels.cpu.recurrence import bilstm

__all__ = ["attend_and_average", "bilstm", "convolve"]
