"""The ops as Triton kernels: float16 tables and operands, with float32 sums and state."""

from fenlei.kernels.gpu.convolution import convolve
from fenlei.kernels.gpu.pooling import attend_and_average
from fenlei.kernels.gpu.recurrence import bilstm

__all__ = ["attend_and_average", "bilstm", "convolve"]
