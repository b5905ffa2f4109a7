"""Write a function as `Code`, and have `compiled` turn it into machine code for the `host`.

Other packages import these names from here, and never from the modules below.
"""

from linescan.jit.code import Code, Pointer, Value, Variable
from linescan.jit.machine import Function, compiled, host

__all__ = ["Code", "Function", "Pointer", "Value", "Variable", "compiled", "host"]
