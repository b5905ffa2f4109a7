"""The `cpu` backend's compiler: a chain of layers becomes one function of machine code."""
