"""Write a function in LLVM IR, and turn it into machine code."""
