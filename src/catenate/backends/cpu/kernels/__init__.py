"""The CPU kernels. Each is one module and one row of `table.KERNELS`."""
