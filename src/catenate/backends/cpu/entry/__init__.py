"""The compiled entry: a short cut from a Python call to the kernels, which returns a result or declines."""
