"""Loading and building a study's parts, compiling with numba, and setting up a process."""
