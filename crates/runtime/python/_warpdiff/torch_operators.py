"""Runs PyTorch's own operators on the CPU, since its wheels hold their kernels only as machine code.

Each replaces the operator's kernel for "cuda", below autograd. Its reads and writes still take their turn in the stream.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import comparisons, journal
from .host_work import Operand, fetch, perform

# These launch no kernel.
NATIVE = """empty empty_strided resize_ set_ record_stream is_set_to is_pinned _pin_memory _local_scalar_dense
    _efficientzerotensor _fused_sdp_choice"""
# These have no kernel for "cuda" of their own, but choose one by hand.
COMPOSITE = "aten::copy_ aten::convolution aten::convolution_backward"
# These write all of their first argument, and do not read it.
OVERWRITING = "copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ cauchy_ log_normal_ geometric_"
# A card gives the same bits for these.
EXACT = """abs add amax amin aminmax arange cat ceil clamp clamp_max clamp_min copy eye fill flip floor gather index
    index_fill index_select masked_fill masked_select max maximum min minimum mul neg relu repeat_interleave roll round
    rsub sign sort sub take topk tril triu trunc where zero"""
# The names of those that sum start so.
ACCUMULATING = "native_layer_norm native_group_norm convolution embedding_dense_backward mm bmm addmm baddbmm mean sum"
MATRIX_PRODUCTS = "mm bmm addmm baddbmm addmv dot"
COMPARING = "eq ne sub equal"

_library = torch.library.Library("aten", "IMPL")


def replace() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *COMPOSITE.split()}:
            space, _, own = name.partition("::")
            stem, _, overload = own.partition(".")
            if (
                space == "aten"
                and stem not in NATIVE.split()
                and not _makes_view(torch._C._get_schema(f"aten::{stem}", overload))
            ):
                kernel = _copy if stem == "copy_" else functools.partial(_run, stem, overload or "default")
                _library.m.impl(name, "CUDA", kernel)


def _makes_view(schema: Any) -> bool:
    return any(it.alias_info and not it.alias_info.is_write for it in schema.returns)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    return type(value)(_each(it, change) for it in value) if type(value) in (list, tuple) else change(value)


def _order(tensor: Any) -> list[int]:
    """Its dimensions as they lie in memory, the slowest first."""
    return sorted(range(tensor.dim()), key=lambda at: -tensor.stride(at))


def _operand(tensor: Any, packed: int = 0) -> Operand:
    axes = [(tensor.size(at), tensor.stride(at)) for at in reversed(_order(tensor))]
    return Operand(
        tensor.data_ptr(), tensor.element_size(), [it for it in axes if it[1] or packed or not it[0]], packed
    )


def _with_bits(values: Any, tensor: Any) -> Any:
    """Conjugation and negation are only flags on a tensor."""
    values = values.conj() if tensor.is_conj() else values
    return torch._neg_view(values) if tensor.is_neg() else values


def check(code: int) -> None:
    if code:
        torch.cuda.synchronize()
        torch.cuda.check_error(code)


class Call:
    """One operator's arguments on their way to the CPU, and its results on their way back."""

    def __init__(self) -> None:
        self.operands: list[Operand] = []
        # Each copy on the CPU that the operator may change, with its original.
        self.changed: list[tuple[Any, Any]] = []
        self.packed: list[Any] = []
        self.device: Any = None

    def to_host(self, value: Any, reads: bool, writes: bool) -> Any:
        if isinstance(value, torch.device) and value.type == "cuda":
            self.device = value
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor) or not value.is_cuda:
            return value
        self.device = value.device
        copy = torch.empty_strided(value.size(), value.stride(), dtype=value.dtype, device="cpu")
        if reads and value.numel():
            check(fetch(copy.data_ptr(), value.data_ptr(), copy.untyped_storage().nbytes()))
            self.operands.append(_operand(value))
        copy = _with_bits(copy, value)
        if writes:
            self.changed.append((copy, value))
        return copy

    def store(self, copy: Any, original: Any) -> Any:
        if copy.size() != original.size():
            original.resize_(copy.size())
        if copy.numel():
            self.packed.append(
                _with_bits(copy, original).resolve_conj().resolve_neg().permute(_order(original)).contiguous()
            )
            self.operands.append(_operand(original, self.packed[-1].data_ptr()))
        return original

    def to_device(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        for copy, original in self.changed:
            if copy is value:
                return original
        like = torch.empty_like(value, device="meta")
        return self.store(value, torch.empty_strided(like.size(), like.stride(), dtype=value.dtype, device=self.device))

    def finish(self, name: str, result: Any) -> Any:
        for copy, original in self.changed:
            self.store(copy, original)
        result = _each(result, self.to_device)
        stream = torch._C._cuda_getCurrentRawStream(-1 if self.device.index is None else self.device.index)
        check(perform(f"torch.{name}", stream, self.operands))
        return result


def check_devices(operator: Any, stem: str, arguments: tuple[Any, ...]) -> None:
    """Only for the operators that are known to refuse a tensor on the CPU."""
    is_strict = torch.Tag.pointwise in operator.tags or stem in MATRIX_PRODUCTS.split()
    if is_strict and any(isinstance(it, torch.Tensor) and it.is_cpu and it.dim() for it in arguments):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
        )


def compute(operator: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    try:
        return operator(*arguments, **options)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or any(
            it in str(error) for it in ["not implemented", "on CPU", "(CPU)", "Declaration:"]
        ):
            journal.give_up(
                f"PyTorch's `{operator}` cannot run on the CPU as it is called: {str(error).splitlines()[0][:200]}"
            )
        raise


def _accumulate(operator: Any, stem: str, arguments: list[Any], options: dict[str, Any]) -> Any:
    """A card sums half precision in single precision, which the CPU's kernels do not always."""

    def converted(source: Any, to: Any) -> Callable[[Any], Any]:
        return lambda it: it.to(to) if isinstance(it, torch.Tensor) and it.dtype == source else it

    narrow = arguments[0].dtype
    is_mixed = "norm" not in stem and any(getattr(it, "dtype", narrow) != narrow for it in arguments)
    chooses_type = any(isinstance(it, torch.dtype) for it in [*arguments, *options.values()])
    if narrow not in (torch.float16, torch.bfloat16) or is_mixed or chooses_type:
        return compute(operator, arguments, options)
    wide = compute(operator, _each(arguments, converted(narrow, torch.float32)), options)
    # A layer norm keeps its means and deviations wide.
    if stem == "native_layer_norm":
        return wide[0].to(narrow), *wide[1:]
    return _each(wide, converted(torch.float32, narrow))


def _draw_seed(generator: Any) -> int:
    """Advances the device's generator, so that saving and seeding it work as on a card."""
    generator = generator or torch.cuda.default_generators[torch.cuda.current_device()]
    generator.set_offset(generator.get_offset() + 4)
    return hash((generator.initial_seed(), generator.get_offset())) % 2**63


def _run(stem: str, overload: str, *arguments: Any, **options: Any) -> Any:
    journal.note("PyTorch's own operators ran on the CPU, and only the script's kernels on the emulator.")
    operator, call = getattr(getattr(torch.ops.aten, stem), overload), Call()
    check_devices(operator, stem, arguments)
    declared = {it.name: it for it in operator._schema.arguments}

    def to_host(name: str, value: Any) -> Any:
        # A number that stood for a tensor comes here as a number, which few operators take back.
        is_number = isinstance(value, int | float | complex) and str(declared[name].type) == "Tensor"
        if is_number and not torch._C._should_allow_numbers_as_tensors(stem):
            other = next(it for it in arguments if isinstance(it, torch.Tensor))
            return torch.tensor(value, dtype=torch.result_type(other, value), device="cpu")
        # Batch norms change these without saying so.
        writes = name.startswith("running_") or bool(declared[name].alias_info and declared[name].alias_info.is_write)
        reads = not (declared[name].is_out or name == "self" and stem in OVERWRITING.split())
        return _each(value, lambda it: call.to_host(it, reads, writes))

    given = [to_host(name, value) for name, value in zip(declared, arguments, strict=False)]
    named = {name: to_host(name, value) for name, value in options.items()}
    if torch.Tag.nondeterministic_seeded in operator.tags:
        journal.note("PyTorch's random numbers came from the CPU, and differ from a card's.")
        journal.incomparable()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(_draw_seed(named.get("generator")))
            named.update({"generator": None} if "generator" in named else {})
            return call.finish(stem, compute(operator, given, named))
    if stem in COMPARING.split() and all(isinstance(it, torch.Tensor) for it in given[:2]):
        comparisons.observe(*given[:2])
    is_exact = stem.rstrip("_") in EXACT.split() and options.get("alpha", 1) == 1
    may_widen = not is_exact and not call.changed and stem.strip("_").startswith(tuple(ACCUMULATING.split()))
    result = _accumulate(operator, stem, given, named) if may_widen else compute(operator, given, named)
    if not is_exact:
        _each([result, [copy for copy, _ in call.changed]], functools.partial(_note_rounding, stem))
    return call.finish(stem, result)


def _note_rounding(stem: str, result: Any) -> None:
    if isinstance(result, torch.Tensor) and (result.is_floating_point() or result.is_complex()):
        journal.write("rounded")
        in_tf32 = (
            stem.startswith("convolution")
            or stem in MATRIX_PRODUCTS.split()
            and torch.get_float32_matmul_precision() != "highest"
        )
        size = result.element_size() // (2 if result.is_complex() else 1)
        comparisons.note_rounding(2 if in_tf32 and size == 4 else size)


def _copy(to: Any, source: Any, non_blocking: bool = False) -> Any:
    def layout(tensor: Any) -> object:
        return tensor.dtype, tensor.size(), tensor.is_conj(), tensor.is_neg()

    is_plain = isinstance(source, torch.Tensor) and layout(to) == layout(source)
    if is_plain and to.is_contiguous() and source.is_contiguous():
        # PyTorch's own copy, which makes this a cudaMemcpyAsync.
        return torch.ops.aten.copy_.default.redispatch(
            torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), to, source, non_blocking
        )
    call = Call()
    call.to_host(to, reads=False, writes=True).copy_(call.to_host(source, reads=True, writes=False))
    call.finish("copy_", None)
    if not non_blocking and (to.is_cpu or getattr(source, "is_cpu", False)):
        torch.cuda.current_stream().synchronize()
    return to
