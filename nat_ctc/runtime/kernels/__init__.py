"""An int8 engine for x86 processors without VNNI, on which it is faster than ONNX Runtime.

`steps` is what export stores, and `program` runs it. `loading` gets the machine code of `kernels`, which
`__main__` compiles. Only that process imports the modules that need Numba.
"""
