"""How the kernel is compiled, and the types that it is written in. Only this package imports numba."""
