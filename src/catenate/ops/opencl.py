"""PyOpenCL arrays."""

from catenate.adapters.opencl import OPENCL
from catenate.ops.arrays import ArrayFamily

FAMILY = ArrayFamily(OPENCL)
