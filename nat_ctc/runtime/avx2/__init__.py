"""int8 kernels for x86 processors without VNNI, whose products they do half as fast again as ONNX Runtime's."""
