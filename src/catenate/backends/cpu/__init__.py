"""The CPU back end: kernels, threads, the memory pool and the compiled entry."""
