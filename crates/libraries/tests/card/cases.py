"""The calls that record.py makes, in groups that share their handles."""

import functools
import itertools
import operator
import random

# For each letter, the type of its parts and how many it has.
LETTERS = {"S": ("f32", 1), "D": ("f64", 1), "C": ("f32", 2), "Z": ("f64", 2), "H": ("f16", 1)}
# By cudaDataType.
TYPES = {0: ("f32", 1), 1: ("f64", 1), 2: ("f16", 1), 3: ("i8", 1), 4: ("f32", 2), 5: ("f64", 2), 7: ("i8", 2)}
TYPES |= {10: ("i32", 1), 14: ("bf16", 1), 28: ("u8", 1), 29: ("u8", 1)}
ENUMS = {"trans": 3, "transa": 3, "transb": 3, "uplo": 2, "diag": 2, "side": 2}
SIZES = {"m": 4, "n": 3, "k": 2, "kl": 1, "ku": 2, "nrhs": 2, "batch": 2}

# A scalar that ends in ' is real. An array has its shape, which `/trans` turns; `s` is m or n by the side.
GEMM = "transa transb m n k alpha A:m,k/transa lda B:k,n/transb ldb beta C:m,n ldc"
GEMV = "trans m n alpha A:m,n lda x:n|m incx beta y:m|n incy"
TRSM = "side uplo trans diag m n alpha A:s,s lda B:m,n ldb"
RANK = "uplo trans n k alpha A:n,k/trans lda B:n,k/trans ldb beta C:n,n ldc"
XY, PACKED = "x:n incx y:n incy", "AP:n*(n+1)//2"
ROUTINES = {
    "Isamax_v2 Idamax_v2 Icamax_v2 Izamax_v2 Isamin_v2 Idamin_v2 Icamin_v2 Izamin_v2": "n x:n incx index",
    "[SD]asum_v2 Scasum_v2 Dzasum_v2 [SD]nrm2_v2 Scnrm2_v2 Dznrm2_v2": "n x:n incx result'",
    "[SD]dot_v2 [CZ]dotu_v2 [CZ]dotc_v2": f"n {XY} result",
    "[SDCZ]axpy_v2": f"n alpha {XY}",
    "[SDCZ]copy_v2 [SDCZ]swap_v2": f"n {XY}",
    "[SDCZ]scal_v2": "n alpha x:n incx",
    "Csscal_v2 Zdscal_v2": "n alpha' x:n incx",
    "[SDCZ]rot_v2": f"n {XY} c' s",
    "Csrot_v2 Zdrot_v2": f"n {XY} c' s'",
    "[SDCZ]gemv_v2 [SDCZ]gemvBatched [SDCZ]gemvStridedBatched": GEMV,
    "[SDCZ]gbmv_v2": GEMV.replace("alpha A:m,n", "kl ku alpha A:kl+ku+1,n"),
    "[SDCZ]symv_v2 [CZ]hemv_v2": "uplo n alpha A:n,n lda x:n incx beta y:n incy",
    "[SD]sbmv_v2 [CZ]hbmv_v2": "uplo n k alpha A:k+1,n lda x:n incx beta y:n incy",
    "[SD]spmv_v2 [CZ]hpmv_v2": f"uplo n alpha {PACKED} x:n incx beta y:n incy",
    "[SDCZ]trmv_v2 [SDCZ]trsv_v2": "uplo trans diag n A:n,n lda x:n incx",
    "[SDCZ]tbmv_v2 [SDCZ]tbsv_v2": "uplo trans diag n k A:k+1,n lda x:n incx",
    "[SDCZ]tpmv_v2 [SDCZ]tpsv_v2": f"uplo trans diag n {PACKED} x:n incx",
    "[SD]ger_v2 [CZ]geru_v2 [CZ]gerc_v2": "m n alpha x:m incx y:n incy A:m,n lda",
    "[SDCZ]syr_v2": "uplo n alpha x:n incx A:n,n lda",
    "[CZ]her_v2": "uplo n alpha' x:n incx A:n,n lda",
    "[SD]spr_v2 [CZ]hpr_v2": f"uplo n alpha' x:n incx {PACKED}",
    "[SDCZ]syr2_v2 [CZ]her2_v2": f"uplo n alpha {XY} A:n,n lda",
    "[SD]spr2_v2 [CZ]hpr2_v2": f"uplo n alpha {XY} {PACKED}",
    "[SDCZ]gemm_v2 Hgemm [CZ]gemm3m [SDCZH]gemmBatched [SDCZH]gemmStridedBatched": GEMM,
    "[SDCZ]symm_v2 [CZ]hemm_v2": "side uplo m n alpha A:s,s lda B:m,n ldb beta C:m,n ldc",
    "[SDCZ]syrk_v2": "uplo trans n k alpha A:n,k/trans lda beta C:n,n ldc",
    "[CZ]herk_v2": "uplo trans n k alpha' A:n,k/trans lda beta' C:n,n ldc",
    "[SDCZ]syr2k_v2 [SDCZ]syrkx": RANK,
    "[CZ]her2k_v2 [CZ]herkx": RANK.replace("beta", "beta'"),
    "[SDCZ]trsm_v2 [SDCZ]trsmBatched": TRSM,
    "[SDCZ]trmm_v2": f"{TRSM} C:m,n ldc",
    "[SDCZ]geam": "transa transb m n alpha A:m,n/transa lda beta B:m,n/transb ldb C:m,n ldc",
    "[SDCZ]dgmm": "side m n A:m,n lda x:s incx C:m,n ldc",
    "[SDCZ]tpttr": f"uplo n {PACKED} A:n,n lda",
    "[SDCZ]trttp": f"uplo n A:n,n lda {PACKED}",
    "[SDCZ]getrfBatched": "n A:n,n lda pivots infos",
    "[SDCZ]getriBatched": "n A:n,n lda swaps C:n,n ldc infos",
    "[SDCZ]getrsBatched": "trans n nrhs A:n,n lda swaps B:n,nrhs ldb info",
    "[SDCZ]matinvBatched": "n A:n,n lda C:n,n ldc infos",
}


def scalar(kind, value):
    return f"{kind[0]}:" + ",".join(str(it) for it in [value, value and -1][: kind[1]])


def arguments(name, signature, chance, on_device, spare=0):
    """A right call, by the names of its parameters."""
    kind = LETTERS[(name[1] if name[0] == "I" or name[:2] in ("Sc", "Dz") and "copy" not in name else name[0]).upper()]
    v = SIZES | {key: chance.randrange(count) for key, count in ENUMS.items()}
    if "rk" in name or "r2k" in name:
        v["trans"] = chance.choice([0, 2 if "her" in name else 1])
    v["s"], place, words = v["n" if v["side"] else "m"], "@" * on_device, {}
    for parameter in signature.split() + ["batch"] * ("Batched" in name):
        key, _, shape = parameter.partition(":")
        if shape:
            shape, _, turn = shape.partition("/")
            sides = eval(shape.split("|")[bool(v["trans"]) if "|" in shape else 0], v)
            if isinstance(sides, tuple):
                rows, columns = sides[:: -1 if v.get(turn) else 1]
                step = rows + (0 if spare else chance.randrange(2))
                count = step * (columns - 1) + rows + spare
            else:
                step = 1 if key == "AP" or spare else chance.choice([1, 2, -2])
                count = abs(step) * (sides - 1) + 1 + spare
            if "Strided" in name:
                words[key] = f"@{kind[0]}*{(2 * count + 1) * kind[1]}"
            else:
                words[key] = "[2]" * ("Batched" in name) + f"@{kind[0]}*{count * kind[1]}"
        elif key.startswith(("ld", "inc")):
            words[key] = step
            if "Strided" in name:
                words["stride" + key] = count + 1
        elif key.rstrip("'") in ("alpha", "beta", "c", "s", "result"):
            value = chance.choice([2, 2, 0.5, 1, 0] if key.startswith("beta") and not spare else [2, 0.5])
            words[key] = place + scalar((kind[0], 1 if "'" in key else kind[1]), value)
        else:
            fixed = {
                "index": place + "i32:9",
                "info": "i32:9",
                "infos": "@i32:9,9",
                "pivots": "@i32*6",
                "swaps": "@i32:2,3,3,3,2,3",
            }
            words[key] = fixed.get(key, v.get(key))
    return words


def wrong(words):
    for key, value in words.items():
        if key in ENUMS:
            yield from ({key: it} for it in sorted({2, ENUMS[key], 5}))
        elif key in SIZES:
            yield from ({key: it} for it in (-1, 0))
        elif key.startswith("ld"):
            yield {key: value - 1}
        elif key.startswith("inc"):
            yield {key: 0}
        elif key.startswith("alpha"):
            yield {key: value.split(":")[0] + ":0,0"}
        elif key in ("pivots", "swaps"):
            yield {key: 0}
    sizes, strides = [it for it in words if it in SIZES], [it for it in words if it.startswith("ld")]
    yield {it: 0 for it in sizes + strides}
    yield {it: -1 for it in sizes + strides}
    yield {it: 0 for it in words if it.startswith(("ld", "inc"))}


def line(name, words):
    return f"cublas{name} $h " + " ".join(map(str, words.values()))


def blas():
    for patterns, signature in ROUTINES.items():
        chance, group, seen = random.Random(patterns), ["cublasCreate_v2 >h", "cublasCreate_v2 >d"], set()
        group.append("cublasSetPointerMode_v2 $d 1")
        for pattern in patterns.split():
            letters, _, stem = pattern[1:].partition("]") if pattern[0] == "[" else (pattern[0], "", pattern[1:])
            for name in (letter + stem for letter in letters):
                for _ in range(1 + sum(it in ENUMS for it in signature.split()) // 2 + (name[0] == "C")):
                    group.append(line(name, arguments(name, signature, chance, False)))
                family = stem[-7:]
                if family not in seen and (len(seen) < 2 or "Batched" in name or "[SDCZ]" in pattern):
                    seen.add(family)
                    group.append(line(name, arguments(name, signature, chance, True)).replace("$h", "$d"))
                    words = arguments(name, signature, chance, False, spare=16)
                    group += dict.fromkeys(line(name, words | change) for change in wrong(words) if change)
        yield group + ["cublasDestroy_v2 $h", "cublasDestroy_v2 $d"]
    others = ["cublas" + it.strip() for it in OTHER_BLAS.strip().splitlines()]
    yield from (["cublasCreate_v2 >h", *others[at : at + 20]] for at in range(0, len(others), 20))
    yield ["cublasCreate_v2 >h", *mixed_types()]


OTHER_BLAS = """
    Sscal_v2 0 2 f32:2 @f32*2 1
    Sgemm_v2 0 0 0 1 1 1 f32:1 @f32*1 1 @f32*1 1 f32:1 @f32*1 1
    Destroy_v2 0
    SetStream_v2 0 0
    SetPointerMode_v2 $h 2
    GetPointerMode_v2 $h i32:9
    GetMathMode $h i32:9
    SetMathMode $h 7
    SetMathMode $h 19
    GetMathMode $h i32:9
    SetMathMode $h 0
    GetAtomicsMode $h i32:9
    SetAtomicsMode $h 2
    SetSmCountTarget $h -1
    GetSmCountTarget $h i32:9
    GetStream_v2 $h i64:9
    GetProperty 7 i32:9
    SetVector 3 4 f32*5 2 @f32*3 1
    SetVector 3 4 f32*3 1 @f32*7 3
    SetVector 3 4 f32*3 0 @f32*3 1
    SetVector 3 4 f32*3 -1 @f32*3 1
    SetVector 3 0 f32*3 1 @f32*3 1
    SetVector 0 4 f32*3 0 @f32*3 1
    SetVector 3 4 f32*3 1 f32*3 1
    SetVector 3 4 @f32*3 1 @f32*3 1
    SetVector 3 4 f32*3 1 0 1
    GetVector 3 8 @f64*5 2 f64*3 1
    GetVector 3 4 f32*3 1 f32*3 1
    GetVector 3 4 f32*3 1 @f32*3 1
    GetVectorAsync 3 4 @f32*3 1 f32*5 2 0
    SetMatrix 3 2 4 f32*7 4 @f32*6 3
    SetMatrix 3 2 4 f32*7 2 @f32*6 3
    SetMatrix 3 1 4 f32*7 2 @f32*6 3
    SetMatrix 3 2 4 f32*7 0 @f32*6 3
    SetMatrix -1 2 4 f32*7 4 @f32*6 3
    SetMatrix 0 2 4 f32*7 0 @f32*6 0
    GetMatrix 3 2 4 @f32*7 4 f32*8 5
    GetMatrix 3 2 4 @f32*7 4 f32*8 2
    Saxpy_v2_64 $h 3 f32:2 @f32*3 1 @f32*5 -2
    Isamax_v2_64 $h 5 @f32*5 1 i64:-1
    Isamax_v2 $h 4 @f32:1,-3,3,2 1 i32:9
    Sdot_v2 $h 3 @f32*3 1 @f32*3 1 @f32:9
    Snrm2_v2 $h 2 @f32:3e30,4e30 1 f32:9
    Dnrm2_v2 $h 2 @f64:3e200,4e200 1 f64:9
    Sgemm_v2_64 $h 0 1 2 3 4 f32:1 @f32*8 2 @f32*12 3 f32:0 @f32*6 2
    Sgemm_v2_64 $h 0 1 2 3 4 f32:1 @f32*8 1 @f32*12 3 f32:0 @f32*6 2
    Sgemm_v2 $h 0 0 1 1 1 f32:1 @f32:2 1 @f32:3 1 f32:0 @f32:nan 1
    Sgemm_v2 $h 0 0 1 1 1 f32:0 @f32:nan 1 @f32:3 1 f32:2 @f32:1 1
    Sgemm_v2 $h 0 0 1 1 1 0 @f32:2 1 @f32:3 1 f32:0 @f32:1 1
    Sgemm_v2 $h 0 0 1 1 1 f32:1 @f32:2 1 @f32:3 1 0 @f32:1 1
    Sgemm_v2 $h 0 0 2 2 0 f32:1 0 2 0 1 f32:2 @f32*4 2
    SgemmStridedBatched $h 0 0 2 2 2 f32:1 @f32*4 2 0 @f32*8 2 4 f32:0 @f32*8 2 4 2
    Sgeam $h 0 1 2 2 f32:1 @f32*4 2 f32:2 @f32*4 2 =6 2
    Sgeam $h 1 0 2 2 f32:1 @f32*4 2 f32:2 @f32*4 2 =6 2
    Sgeam $h 0 0 2 2 f32:1 @f32*6 2 f32:2 @f32*4 2 =6 3
    Sgeam $h 0 1 2 2 f32:1 @f32*4 2 f32:0 @f32*4 2 =9 2
    Sgeam $h 1 0 2 3 f32:1 @f32*6 3 f32:0 0 2 @f32*6 2
    Sgeam $h 1 0 2 3 f32:1 @f32*6 3 f32:0 0 1 @f32*6 2
    Sgeam $h 1 1 2 2 f32:1 @f32*4 2 f32:0 =6 2 @f32*4 2
    Strmm_v2 $h 0 0 0 0 2 2 f32:1 @f32*4 2 @f32*4 2 =10 2
    Csyrk_v2 $h 0 2 2 2 f32:1,0 @f32*8 2 f32:1,0 @f32*8 2
    Cherk_v2 $h 0 1 2 2 f32:1 @f32*8 2 f32:1 @f32*8 2
    Csyr2k_v2 $h 0 2 2 2 f32:1,0 @f32*8 2 @f32*8 2 f32:1,0 @f32*8 2
    Cher2k_v2 $h 0 1 2 2 f32:1,0 @f32*8 2 @f32*8 2 f32:1 @f32*8 2
    Csyrkx $h 0 2 2 2 f32:1,0 @f32*8 2 @f32*8 2 f32:1,0 @f32*8 2
    Cherkx $h 0 1 2 2 f32:1,0 @f32*8 2 @f32*8 2 f32:1 @f32*8 2
    SgetrfBatched $h 3 [1]@f32:1,2,4,2,4,8,1,1,2 3 @i32*3 @i32:9 1
    SmatinvBatched $h 33 [1]@f32*1089 33 [1]@f32*1089 33 @i32:9 1
    Srotg_v2 $h f32:3 f32:-4 f32:9 f32:9
    Drotg_v2 $h f64:-4 f64:3 f64:9 f64:9
    Drotg_v2 $h f64:0 f64:0 f64:9 f64:9
    Srotm_v2 $h 3 @f32*3 1 @f32*3 1 f32:-1,2,3,4,5
    Srotm_v2 $h 3 @f32*3 1 @f32*5 -2 f32:0,2,3,4,5
    Drotm_v2 $h 3 @f64*3 1 @f64*3 1 f64:1,2,3,4,5
    Drotm_v2 $h 3 @f64*3 1 @f64*3 1 f64:-2,2,3,4,5
    HSHgemvStridedBatched $h 0 2 2 f32:2 @f16*8 2 4 @f16*4 1 2 f32:1 @f16*4 1 2 2
    TSSgemvBatched $h 1 2 2 f32:2 [2]@bf16*4 2 [2]@bf16*2 1 f32:1 [2]@f32*2 1 2
    SgemmEx $h 0 0 4 4 4 f32:2 @f16*16 2 4 @f16*16 2 4 f32:1 @f32*16 0 4
    SgemmEx $h 0 0 4 4 4 f32:2 @f16*16 2 3 @f16*16 2 4 f32:1 @f32*16 0 4
    CgemmEx $h 0 0 4 4 4 f32:2,1 @f32*32 4 4 @f32*32 4 4 f32:1,0 @f32*32 4 4
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 3 @f32*16 0 4 f32:1 @f32*16 0 4 68 -1
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 4 @f16*16 2 4 f32:1 @f32*16 0 4 68 -1
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 4 @f32*16 0 4 f32:1 @f32*16 0 4 68 99
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 4 @f32*16 0 4 f32:1 @f32*16 0 4 68 5
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 4 @f32*16 0 4 f32:1 @f32*16 0 4 68 50
    GemmEx $h 0 0 4 4 4 f32:2 @f32*16 0 4 @f32*16 0 4 f32:1 @f32*16 0 4 0 -1
    GemmEx $h 0 0 4 4 4 f64:2 @f64*16 1 4 @f64*16 1 4 f64:1 @f64*16 1 4 1 -1
    GemmEx $h 0 0 4 4 4 f16:2 @f16*16 2 4 @f16*16 2 4 f16:1 @f16*16 2 4 2 -1
    GemmEx $h 1 0 3 3 3 i32:1 @i8*9 3 3 @i8*9 3 3 i32:0 @i32*9 10 3 72 -1
    GemmEx $h 1 0 3 3 3 i32:1 @i8*12 3 4 @i8*12 3 4 i32:0 @i32*9 10 3 72 -1
    GemmEx $h 1 0 3 3 4 i32:1 @i8*12 3 4 @i8*12 3 4 i32:0 @i32*9 10 3 72 -1
    GemmEx $h 0 0 4 4 4 i32:3 @i8*16 3 4 @i8*16 3 4 i32:2 @i32*16 10 4 72 -1
    GemmEx $h 0 1 4 4 4 i32:1 @i8*16 3 4 @i8*16 3 4 i32:0 @i32*16 10 4 72 -1
    GemmBatchedEx $h 0 1 2 2 2 f32:2 [2]@f16*4 2 2 [2]@f16*4 2 2 f32:1 [2]@f32*4 0 2 2 68 -1
    GemmBatchedEx $h 0 1 2 2 2 f32:2 [2]@f16*4 2 1 [2]@f16*4 2 2 f32:1 [2]@f32*4 0 2 2 68 -1
    GemmStridedBatchedEx $h 0 1 2 2 2 f32:2 @bf16*8 14 2 4 @bf16*8 14 2 4 f32:1 @bf16*8 14 2 4 2 68 -1
    GemmStridedBatchedEx $h 0 1 2 2 2 f32:2 @bf16*8 14 2 4 @bf16*8 14 1 4 f32:1 @bf16*8 14 2 4 2 68 -1
    CopyEx $h 3 @f16*3 2 1 @f16*3 2 1
    CopyEx $h 3 @f16*3 2 1 @f32*3 0 1
    SwapEx $h 3 @f32*3 0 1 @f32*3 0 1
    IamaxEx $h 3 @f16*3 2 1 i32:9
    IaminEx $h 3 @f64*3 1 1 i32:9
"""


def array(number, count):
    return f"@{TYPES[number][0]}*{count * TYPES[number][1]}"


def scale_type(compute, c):
    return {64: 2, 65: 2, 72: 10, 73: 10}.get(compute, (compute in (70, 71)) + 4 * (c in (4, 5)))


PAIRS = [(0, 0), (1, 1), (2, 2), (2, 0), (0, 2), (14, 14), (14, 0), (3, 10), (3, 0), (3, 3), (4, 4), (7, 4), (5, 5)]


def mixed_types():
    for compute, (ab, c) in itertools.product([64, 68, 69, 70, 72, 74, 75, 77], PAIRS):
        one, a = scalar(TYPES[scale_type(compute, c)], 1), f"{array(ab, 16)} {ab} 4"
        yield f"cublasGemmEx $h 1 0 4 4 4 {one} {a} {a} {one} {array(c, 16)} {c} 4 {compute} -1"
    for x, result, execution in [
        (2, 2, 0),
        (2, 0, 0),
        (2, 2, 2),
        (14, 14, 0),
        (0, 0, 0),
        (0, 0, 1),
        (1, 1, 1),
        (4, 4, 4),
        (4, 0, 0),
        (4, 0, 4),
        (5, 5, 5),
        (5, 1, 1),
    ]:
        vector, two = f"{array(x, 3)} {x} 1", f"{scalar(TYPES[result], 2)} {result}"
        yield from (f"cublas{name}Ex $h 3 {vector} {vector} {two} {execution}" for name in ("Dot", "Dotc"))
        yield from (f"cublas{name}Ex $h 3 {vector} {two} {execution}" for name in ("Nrm2", "Asum"))
        yield f"cublasAxpyEx $h 3 {two} {vector} {vector} {execution}"
        yield f"cublasScalEx $h 3 {two} {vector} {execution}"


def matmul(
    compute=68,
    ab=0,
    c=0,
    d=None,
    scale=None,
    turns=(0, 0),
    desc=(),
    layouts=(),
    shapes=None,
    alpha=None,
    beta=None,
    count=400,
):
    d, scale = c if d is None else d, scale_type(compute, c) if scale is None else scale
    shapes = shapes or ["16 16 16"] * 4
    lines = ["Create >h", f"MatmulDescCreate >op {compute} {scale}", "MatmulPreferenceCreate >p"]
    lines += [f"MatmulDescSetAttribute $op {3 + at} i32:{turn} 4" for at, turn in enumerate(turns) if turn]
    lines += [f"MatmulDescSetAttribute $op {it}" for it in desc]
    lines += [
        f"MatrixLayoutCreate >{name} {kind} {shape}"
        for name, kind, shape in zip("abcd", [ab, ab, c, d], shapes, strict=False)
    ]
    lines += [f"MatrixLayoutSetAttribute ${name} {it}" for names, it in layouts for name in names]
    lines.append("MatmulAlgoGetHeuristic $h $op $a $b $c $d $p 1 raw*96 i32:9")
    alpha, beta = alpha or scalar(TYPES[scale], 2), beta or scalar(TYPES[scale], 1)
    lines.append(
        f"Matmul $h $op {alpha} {array(ab, count)} $a {array(ab, count)} $b {beta} {array(c, count)} $c {array(d, count)} $d 0 0 0 0"
    )
    return ["cublasLt" + it for it in lines]


def lt():
    groups = list(lt_groups())
    yield from (functools.reduce(operator.iadd, groups[at : at + 20], []) for at in range(0, len(groups), 20))


def lt_groups():
    for compute, (ab, c) in [
        *((68, it) for it in PAIRS),
        (64, (2, 2)),
        (64, (2, 0)),
        (70, (1, 1)),
        (70, (5, 5)),
        (72, (3, 10)),
        (77, (0, 0)),
        (77, (2, 2)),
        (74, (0, 0)),
    ]:
        yield matmul(compute, ab, c, turns=(1, 0))
    yield from (matmul(72, 3, 10, turns=turns, shapes=[f"3 3 {ld}"] * 4) for turns in [(1, 0), (0, 0)] for ld in (3, 4))
    yield matmul(72, 3, 3, scale=0, turns=(1, 0), alpha="f32:0.25")
    yield from (matmul(68, 2, 2, scale=2), matmul(64, 2, 2, scale=0), matmul(72, 3, 10), matmul(68, 2, 2, d=0))
    scales = ["17 &@f32:2 8", "18 &@f32:0.25 8"]
    yield from (matmul(68, 28, c, d, turns=(1, 0), desc=scales) for c, d in [(14, 14), (0, 0), (2, 2), (28, 28)])
    yield matmul(68, 28, 14, 28, turns=(1, 0), desc=[*scales, "20 &@f32:0.5 8", "21 &@f32:0 8"])
    yield from (matmul(68, 28, 14), matmul(68, 29, 14, turns=(1, 0)), matmul(desc=scales))
    yield from (
        matmul(68, 28, 14, turns=(1, 0), shapes=it)
        for it in (["8 8 8"] * 4, ["16 16 16", "16 3 16", "16 3 16", "16 3 16"])
    )
    odd = ["5 3 6", "3 4 3", "5 4 5", "5 4 7"]
    yield from (matmul(shapes=odd), matmul(ab=2, c=2, shapes=odd), matmul(turns=(1, 0), shapes=odd))
    yield from (
        matmul(shapes=odd[:at] + [it] + odd[at + 1 :])
        for at, it in [(0, "5 3 4"), (1, "2 4 3"), (2, "5 3 5"), (3, "4 4 7"), (3, "5 4 4")]
    )
    yield matmul(shapes=["5 0 5", "0 4 1", "5 4 5", "5 4 5"])
    yield matmul(turns=(1, 1), shapes=["3 5 3", "4 3 4", *odd[2:]])
    yield from (matmul(layouts=[(names, "1 i32:1 4")]) for names in ("abcd", "a", "cd", "d"))
    yield matmul(shapes=["5 3 3", "3 4 4", "5 4 4", "5 4 4"], layouts=[("abcd", "1 i32:1 4")])
    batches = [("abcd", "5 i32:2 4"), ("acd", "6 i64:40 8")]
    yield from (
        matmul(shapes=odd, layouts=it) for it in (batches, [("bcd", "5 i32:2 4"), batches[1]], [("ab", "5 i32:2 4")])
    )
    yield matmul(desc=["2 i32:1 4"], alpha="@f32:2", beta="@f32:3")
    yield from (
        matmul(desc=[f"2 i32:{mode} 4"], alpha="@f32*16", beta=beta)
        for mode, beta in [(2, "@f32*16"), (3, "f32:2"), (4, "f32:2")]
    )
    for epilogue in (2, 4, 6, 32, 36, 130, 134, 160, 164, 136, 152, 192, 208, 256, 512, 3):
        aux = ["11 &@u8*256 8", "12 i64:128 8"] if epilogue & 10 else ["11 &@f32*256 8", "12 i64:16 8"]
        desc = [f"7 i32:{epilogue} 4", *["8 &@f32*16 8"] * bool(epilogue & 0x314), *(aux if epilogue & 128 else [])]
        yield matmul(desc=desc, turns=(0, int(epilogue >= 256)), alpha="f32:0.125")
    yield matmul(ab=2, c=2, desc=["7 i32:4 4", "8 &@f16*16 8"])
    yield matmul(ab=2, c=0, desc=["7 i32:4 4", "8 &@f32*16 8"])
    yield matmul(ab=14, c=14, desc=["7 i32:4 4", "8 &@f32*16 8", "26 i32:0 4"])
    yield matmul(68, 28, 0, turns=(1, 0), desc=["7 i32:4 4", "8 &@bf16*16 8"])
    yield from (matmul(desc=[it]) for it in ("7 i32:4 4", "5 i32:1 4", "8 &@f32*16 8", "7 i32:160 4", "11 &@f32*256 8"))
    yield matmul(desc=["7 i32:4 4", "8 &@f32*16 8"], layouts=[("abcd", "1 i32:1 4")])
    group = [
        "Create >h",
        "MatmulDescCreate >op 68 0",
        "MatrixLayoutCreate >a 0 3 2 4",
        "MatmulPreferenceCreate >p",
        "MatrixTransformDescCreate >t 0",
    ]
    for kind, handle, attributes in [
        ("MatmulDesc", "op", 38),
        ("MatrixLayout", "a", 9),
        ("MatmulPreference", "p", 13),
        ("MatrixTransformDesc", "t", 5),
    ]:
        for attribute in range(attributes):
            group.append(f"{kind}GetAttribute ${handle} {attribute} 0 0 i64:0")
            group += [f"{kind}GetAttribute ${handle} {attribute} u8*8 {size} i64:0" for size in (4, 8)]
        group += [f"{kind}SetAttribute ${handle} 1 {it}" for it in ("u8*16 2", "u8*16 16", "0 4")]
    group += [
        "MatrixLayoutCreate >b 0 2 3 2",
        "MatrixLayoutCreate >c 2 3 2 3",
        "MatrixLayoutCreate >r 0 3 2 2",
        "MatrixLayoutSetAttribute $r 1 i32:1 4",
    ]
    group += [
        "MatrixTransform $h $t f32:2 @f32*7 $a f32:0 0 0 @f32*6 $r 0",
        "MatrixTransform $h $t f32:2 @f32*7 $a f32:0 0 0 @f16*6 $c 0",
    ]
    group += [
        "MatrixTransform $h $t f32:2 @f32*7 $a f32:1 @f32*6 $b @f32*7 $a 0",
        "MatrixTransformDescSetAttribute $t 3 i32:1 4",
        "MatrixTransform $h $t f32:2 @f32*7 $a f32:1 @f32*6 $b @f32*7 $a 0",
    ]
    group += [
        "MatmulDescCreate >x 0 0",
        "MatmulDescCreate 0 68 0",
        "MatrixLayoutCreate >x 99 1 1 1",
        "MatrixLayoutCreate >s 0 2 2 2",
    ]
    group += [
        f"Matmul {h} {op} {alpha} @f32*4 {a} @f32*4 $s f32:0 {c} @f32*4 $s 0 0 0 0"
        for h, op, alpha, a, c in [
            ("0", "$op", "f32:1", "$s", "@f32*4 $s"),
            ("$h", "$op", "f32:1", "0", "@f32*4 $s"),
            ("$h", "$op", "f32:1", "$s", "0 $s"),
            ("$h", "$op", "f32:1", "$s", "0 0"),
        ]
    ]
    group += [
        "MatmulAlgoGetHeuristic $h $op $s $s $s $s $p 0 raw*96 i32:9",
        "MatmulDescDestroy $op",
        "MatmulDescDestroy 0",
        "MatrixLayoutDestroy 0",
        "Destroy $h",
    ]
    yield ["cublasLt" + it for it in group]


TRANSFORMS = {"C2C": 0x29, "R2C": 0x2A, "C2R": 0x2C, "Z2Z": 0x69, "D2Z": 0x6A, "Z2D": 0x6C}


def execute(name, count, in_place=False, direction=-1, data=None):
    buffer = f"@{'f64' if 'Z' in name else 'f32'}*{count}"
    return f"cufftExec{name} $p {data or buffer} {'=1' if in_place else buffer}" + f" {direction}" * (
        name[0] == name[2]
    )


def fft():
    for name, kind in TRANSFORMS.items():
        group = []
        plans = [f"1d >p {n} {kind} {batch}" for n, batch in [(1, 1), (8, 1), (8, 3), (15, 2), (131, 1)]]
        plans += [
            f"2d >p 4 6 {kind}",
            f"2d >p 3 5 {kind}",
            f"3d >p 2 3 4 {kind}",
            f"Many >p 2 i32:4,6 0 7 7 0 7 7 {kind} 2",
        ]
        for plan in plans:
            group += ["cufftPlan" + plan, execute(name, 264), execute(name, 264, True, 1), "cufftDestroy $p"]
        for plan in [
            "1 i32:6 i32:6 2 13 i32:6 3 1",
            "2 i32:3,4 i32:3,5 1 16 i32:4,6 2 50",
            "1 i32:6 i32:0 1 6 i32:0 1 6",
            "1 i32:6 i32:6 2 13 0 3 1",
            "2 i32:3,4 i32:1,4 1 12 i32:1,4 1 12",
            "2 i32:3,4 i32:3,3 1 12 i32:3,3 1 12",
        ]:
            group += [f"cufftPlanMany >p {plan} {kind} 2", execute(name, 264)]
        yield group
    yield ["cufft" + it.strip() for it in OTHER_FFT.strip().splitlines()]


OTHER_FFT = """
    Plan1d >p 0 41 1
    Plan1d >p -4 41 1
    Plan1d >p 8 41 0
    Plan1d >p 8 41 -1
    Plan1d >p 8 7 1
    Plan1d 0 8 41 1
    Plan2d >p 0 4 41
    PlanMany >p 0 i32:4 0 1 0 0 1 0 41 1
    PlanMany >p 4 i32:2,2,2,2 0 1 0 0 1 0 41 1
    PlanMany >p 1 0 0 1 0 0 1 0 41 1
    PlanMany >p 1 i32:4 i32:4 0 4 i32:4 1 4 41 1
    PlanMany >p 1 i32:4 i32:4 -1 4 i32:4 1 4 41 1
    PlanMany >p 1 i32:4 i32:4 1 0 i32:4 1 0 41 1
    PlanMany >p 1 i32:4 i32:4 1 0 i32:4 1 4 41 2
    PlanMany >p 1 i32:4 i32:2 1 4 i32:2 1 4 41 2
    Plan1d >p 8 41 1
    ExecC2C $p @f32*16 @f32*16 0
    ExecC2C $p @f32*16 @f32*16 2
    ExecC2C $p @f32*16 0 1
    ExecR2C $p @f32*16 @f32*16
    ExecC2R $p @f32*16 @f32*16
    ExecZ2Z $p @f64*16 @f64*16 1
    ExecC2C 12345 @f32*16 @f32*16 1
    XtExec $p @f32*16 @f32*16 1
    SetStream $p 0
    SetStream 12345 0
    MakePlan1d $p 4 41 1 raw*8
    Destroy $p
    Destroy $p
    ExecC2C $p @f32*16 @f32*16 1
    Destroy 0
    Plan1d >p 8 42 1
    ExecC2C $p @f32*16 @f32*16 -1
    ExecC2R $p @f32*16 @f32*16
    XtExec $p @f32*8 @f32*10 1
    Create >p
    ExecC2C $p @f32*16 @f32*16 1
    GetSize $p raw*8
    SetStream $p 0
    GetSize1d $p 8 41 1 raw*8
    GetSize1d $p 0 41 1 raw*8
    SetAutoAllocation $p 0
    MakePlan2d $p 2 4 41 raw*8
    SetWorkArea $p @raw*4096
    ExecC2C $p @f32*16 @f32*16 1
    Estimate1d 8 41 1 raw*8
    Estimate2d 0 8 41 raw*8
    Create >p
    MakePlanMany64 $p 1 i64:6 0 1 0 0 1 0 105 2 raw*8
    ExecZ2Z $p @f64*24 @f64*24 -1
    Create >p
    MakePlan1d $p 8 41 1 0
    Create >p
    XtMakePlanMany $p 1 i64:8 0 1 1 0 0 1 1 4 2 raw*8 4
    XtExec $p @f32*16 @f32*20 -1
    Create >p
    XtMakePlanMany $p 1 i64:8 0 1 1 6 0 1 1 6 1 raw*8 6
    XtExec $p @f16*16 @f16*16 -1
    Create >p
    XtMakePlanMany $p 1 i64:6 0 1 1 6 0 1 1 6 1 raw*8 6
    Create >p
    XtMakePlanMany $p 1 i64:8 0 1 1 4 0 1 1 5 1 raw*8 4
"""


def generator_cases(kind, place):
    at, quasi = "" if place else "@", kind >= 200
    bits = lambda count: (
        f"GenerateLongLong $g {at}u32*{2 * count} {count}" if kind == 203 else f"Generate $g {at}u32*{count} {count}"
    )
    uniform = lambda count: f"GenerateUniform $g {at}u32*{count} {count}"
    double = lambda count: f"GenerateUniformDouble $g {at}u32*{2 * count} {count}"
    normal = lambda count, log="": f"Generate{log}Normal $g {at}f32*{count} {count} f=1 f=0.5"
    wide = lambda count, log="": f"Generate{log}NormalDouble $g {at}f64*{count} {count} d=1 d=0.5"
    restart = "SetQuasiRandomGeneratorDimensions $g 3" if quasi else "SetPseudoRandomGeneratorSeed $g 81985529216486895"
    group = [
        f"CreateGenerator{place} >g {kind}",
        bits(6),
        restart,
        bits(9),
        uniform(5001),
        bits(300000),
        uniform(6),
    ]
    for call in (double, normal, wide):
        group += [
            restart,
            "SetGeneratorOffset $g 0",
            call(6),
            call(9000),
            bits(6),
            "SetGeneratorOffset $g 4099",
            call(12),
        ]
    group += [
        normal(6, "Log"),
        wide(6, "Log"),
        normal(3),
        wide(3),
        normal(6),
        bits(3),
        normal(6),
        double(3),
        bits(3),
        bits(4),
        f"Generate $g {at}u32*1 0",
    ]
    group += [
        f"GenerateLongLong $g {at}u32*6 3",
        f"Generate $g {at}u32*3 3",
        "SetPseudoRandomGeneratorSeed $g 1",
        bits(6),
        "GenerateSeeds $g",
        bits(6),
    ]
    group += [
        "SetStream $g 0",
        bits(6),
        *(f"SetQuasiRandomGeneratorDimensions $g {it}" for it in (0, 20001, 900)),
        bits(2700),
    ]
    for ordering in (100, 101, 103, 201, 7):
        group += [f"SetGeneratorOrdering $g {ordering}", bits(9000)]
    yield ["curand" + it for it in group + ["DestroyGenerator $g"]]


def rand():
    """Integers and uniform numbers are summed as their bits."""
    for kind, place in [(100, ""), (101, "Host"), (121, ""), (161, ""), (200, ""), (201, "Host"), (203, "")]:
        yield from generator_cases(kind, place)
    others = [
        "CreateGenerator >g 7",
        "CreateGenerator 0 100",
        "Generate 0 @u32*2 2",
        "DestroyGenerator 0",
        "SetStream 0 0",
        "SetPseudoRandomGeneratorSeed 0 1",
    ]
    yield ["curand" + it for it in others + ["GetProperty 7 i32:9"]]
