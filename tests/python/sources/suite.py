"""A project's own tests, for `warpdiff exec`. A comment marks each line that has a finding."""

import ctypes

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from cuda.bindings import driver, nvrtc, runtime
from numba import cuda
from torch.utils.cpp_extension import load_inline


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)  # out_of_bounds
    tl.store(y + at, 3 * values, mask=at < n)


def test_triton_reads_past_a_tensor():
    x = torch.ones(1000, device="cuda")
    scale[(4,)](x, torch.empty_like(x), 1000, BLOCK=256)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        torch.cuda.synchronize()


def test_the_next_test_is_not_spoiled():
    x = torch.arange(512.0, device="cuda")
    y = torch.empty_like(x)
    scale[(2,)](x, y, 512, BLOCK=256)
    assert y.tolist() == [3.0 * at for at in range(512)]


@triton.jit
def product(a, b, c, SIDE: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def test_a_product_on_tensor_cores_takes_much_shared_memory():
    a, b = torch.randint(-4, 4, (2, 128, 128), device="cuda").half()
    c = torch.empty(128, 128, device="cuda")
    assert product[(1,)](a, b, c, SIDE=128).metadata.shared > 48 << 10
    assert torch.equal(c, a.float() @ b.float())


def test_operators_give_what_they_give_on_the_cpu():
    def results(device):
        torch.manual_seed(0)
        layers = torch.nn.Sequential(torch.nn.Conv1d(4, 2, 3), torch.nn.BatchNorm1d(2)).to(device)
        x = torch.arange(48.0).reshape(2, 4, 6).to(device).sin()
        x[:, ::2, 1] = 3
        x.transpose(1, 2)[0].mul_(2)
        layers(x).square().sum().backward()
        parts = [x[x > 0], x.half().sum(0), x % 2, layers[0].weight.grad, layers[1].running_mean, (x * 1j).conj().imag]
        assert all(part.device.type == device for part in parts)
        return [part.cpu() for part in parts]

    torch.testing.assert_close(results("cuda"), results("cpu"))
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


def test_half_precision_is_summed_in_single_precision():
    def gradient(x, dtype):
        bias = torch.zeros(64, device=x.device, dtype=dtype, requires_grad=True)
        torch.nn.functional.layer_norm(x.to(dtype), (64,), torch.ones_like(bias), bias).backward(x.to(dtype))
        return bias.grad.half().cpu()

    x = torch.rand(4096, 64).half()
    torch.testing.assert_close(gradient(x.cuda(), torch.float16), gradient(x, torch.float64))


def test_an_operator_does_not_wait_for_another_stream():
    x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x + 1
    z = y * 2  # race
    torch.cuda.synchronize()
    assert z.shape == (8,)


def test_an_extension_is_built_with_lines():
    source = """
    __global__ void last(float *x, int n) {
        x[n] = 1;  // out_of_bounds
    }
    extern "C" void launch(float *x, int n) { last<<<1, 1>>>(x, n); }
    """
    path = load_inline("last", "", source, no_implicit_headers=True, is_python_module=False)
    x = torch.zeros(4, device="cuda")
    launch = ctypes.CDLL(path).launch
    launch(ctypes.c_void_p(x.data_ptr()), 3)
    assert x.tolist() == [0, 0, 0, 1]
    launch(ctypes.c_void_p(x.data_ptr()), 4)
    with pytest.raises(RuntimeError):
        torch.cuda.synchronize()


def test_numba_races_on_a_shared_array():
    @cuda.jit
    def reverse(x):
        tile = cuda.shared.array(64, np.int32)
        tile[cuda.threadIdx.x] = x[cuda.threadIdx.x]  # race
        x[cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x]

    x = cuda.to_device(np.arange(64, dtype=np.int32))
    reverse[1, 64](x)
    assert x.shape == (64,)


def test_cuda_python_loads_a_cubin_of_nvrtc():
    def ok(result):
        assert int(result[0]) == 0
        return result[-1]

    source = b"""extern "C" __global__ void put(int *x, int at) {
        x[at] = 7;  // out_of_bounds
    }"""
    program = ok(nvrtc.nvrtcCreateProgram(source, b"put.cu", 0, [], []))
    ok(nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"]))
    cubin = bytearray(ok(nvrtc.nvrtcGetCUBINSize(program)))
    ok(nvrtc.nvrtcGetCUBIN(program, cubin))
    x, on_host = ok(runtime.cudaMalloc(4)), np.zeros(1, np.int32)
    put = ok(driver.cuModuleGetFunction(ok(driver.cuModuleLoadData(bytes(cubin))), b"put"))
    for at, code in [(0, 0), (1, 700)]:
        ok(driver.cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, 0, ((x, at), (ctypes.c_void_p, ctypes.c_int)), 0))
        assert int(driver.cuMemcpyDtoH(on_host, x, 4)[0]) == code and on_host[0] == 7
