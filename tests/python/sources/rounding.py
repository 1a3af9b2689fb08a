"""A Triton kernel against PyTorch's reference: right to within rounding for 0, and wrong for 1."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def row_sums(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + at, mask=at < n, other=0)
    tl.store(y + tl.program_id(0), tl.sum(row))


x = torch.rand(64, 512, device="cuda")
y = torch.empty(64, device="cuda")
row_sums[(64,)](x, y, 512 - 8 * int(sys.argv[1]), BLOCK=512)
if not torch.equal(y, x.sum(1)):
    raise ValueError("the sums differ")
