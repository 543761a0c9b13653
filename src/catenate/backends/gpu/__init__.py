"""One generated kernel source, with thin OpenCL and CUDA launchers."""
