"""Build every Triton kernel, as the launchers specialise it, down to machine code. Needs no GPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from nat_ctc import CTCLoss, ctc_loss, linear_ctc_loss
from nat_ctc.ctc import cuda, operators
from nat_ctc.ctc.cuda import dependent, lattice, softmax

TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64", "int32": "i32", "int64": "i64"}


class Compiler:
    """Stands in for a kernel, and compiles it for the arguments of each launch."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, _):
        return self.compile

    def compile(self, *values, num_warps, enable_fp_fusion, **constants):
        signature = dict.fromkeys(self.kernel.arg_names, "constexpr")
        for parameter, value in zip(self.kernel.params, values, strict=False):
            if value is None:
                constants[parameter.name] = None
            elif isinstance(value, torch.Tensor):
                signature[parameter.name] = "*" + TYPES[str(value.dtype).removeprefix("torch.")]
            else:
                signature[parameter.name] = parameter.annotation_type or ("i32" if isinstance(value, int) else "fp32")
        for arch in (80, 90):
            source = ASTSource(self.kernel, signature, constants)
            options = {"num_warps": num_warps, "enable_fp_fusion": enable_fp_fusion}
            built = triton.compile(source, GPUTarget("cuda", arch, 32), options)
            assert built.asm["cubin"] and " atom." not in built.asm["ptx"]
            print(f"{self.kernel.__name__} sm_{arch}")


for module, name in [(lattice, "lattice_kernel"), (softmax, "link_kernel"), (softmax, "softmax_kernel")]:
    setattr(module, name, Compiler(getattr(module, name)))
dependent.dependent_kernel = Compiler(dependent.dependent_kernel)
operators.backend = lambda _: cuda

for dtype, labels, symbols, options in [
    (torch.float32, 20, 5000, {}),
    (torch.bfloat16, 300, 30, {"spacing": 1.5, "log_prior": torch.zeros(30)}),
    (torch.float64, 3, 30, {"spacing": 1.5}),
]:
    rest = torch.ones(2, labels, dtype=torch.int64), [3, 3], [1, 1]
    ctc_loss(torch.zeros(2, 3, symbols, dtype=dtype, requires_grad=True), *rest, **options).backward()
CTCLoss()(torch.zeros(3, 2, 30, requires_grad=True), torch.ones(2, 20), [3, 3], [1, 1]).backward()
hidden = torch.zeros(2, 3, 4, dtype=torch.float16, requires_grad=True)
linear_ctc_loss(hidden, torch.zeros(500, 4).half(), torch.ones(2, 70, dtype=torch.int64), [3, 3], [1, 1])
dependent.run_dependent(torch.zeros(3, 2, 5, 40), torch.zeros(2, 40).long(), *torch.ones(2, 2).long())
