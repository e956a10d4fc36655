"""Our int8 engine for x86 processors, with one source for AVX2, AVX-512 and their VNNI extensions.

`steps` is what export stores, and `program` runs it. `loading` gets the machine code for one of the
`instruction_sets`, which `__main__` compiles. Only that process imports the modules that need Numba.
"""
