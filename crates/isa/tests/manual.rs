//! What the conformance suite cannot show: forms that an H100 does not run, worked by hand from the PTX manual, and
//! opcodes that must be refused.

use warpdiff_isa::matrix::{Mma, Transfer};
use warpdiff_isa::{Atomic, Operation, Selector, Type};

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

fn pair(upper: f32, lower: f32) -> u64 {
    single(upper) << 32 | single(lower)
}

#[track_caller]
fn check(opcode: &str, sources: &[u64], expected: u64) {
    let operation = Operation::decode(opcode, sources.len()).expect(opcode);
    let result = operation.eval(std::array::from_fn(|at| sources.get(at).copied().unwrap_or(0)), false).results[0];
    assert_eq!(result, expected, "{opcode} gave {result:#x}");
}

#[test]
fn pairs_of_f32_round_each_half() {
    check("add.f32x2", &[pair(1.0, -2.0), pair(0.5, 8.0)], pair(1.5, 6.0));
    check("add.rp.f32x2", &[pair(1.0, -1.0), pair(1e-20, -1e-20)], pair(1.0 + f32::EPSILON, -1.0));
    check("fma.rn.ftz.f32x2", &[pair(2.0, -1e-40), pair(3.0, 1e30), pair(1.0, -0.0)], pair(7.0, -0.0));
}

#[test]
fn mixed_precision_widens_all_but_the_last_source() {
    check("add.f32.f16", &[0x3c00, single(0.25)], single(1.25));
    check("sub.sat.f32.bf16", &[0x4040, single(0.5)], single(1.0));
    check("fma.rn.f32.bf16", &[0x4000, 0x4040, single(0.5)], single(6.5));
}

#[test]
fn three_source_extrema() {
    let (values, with_nan) = ([-5.0, 2.0, 3.0].map(single), [1.0, 2.0, f32::NAN].map(single));
    check("max.f32", &values, single(3.0));
    check("max.abs.f32", &values, single(5.0));
    check("min.f32", &with_nan, single(1.0));
    check("min.NaN.f32", &with_nan, 0x7fff_ffff);
    let reduce = Atomic::decode("min.abs", Type::F32, false).unwrap();
    assert_eq!(reduce.apply(single(-5.0), single(-2.0), 0), single(2.0));
}

#[test]
fn four_and_six_bit_floats_saturate() {
    check("cvt.rn.satfinite.e2m1x2.f32", &[single(-100.0), single(2.5)], 0xf4);
    check("cvt.rn.satfinite.relu.e2m1x2.f32", &[single(-1.0), single(f32::NAN)], 0x07);
    check("cvt.rn.f16x2.e2m1x2", &[0xf1], 0xc600_3800);
    check("cvt.rn.satfinite.e2m3x2.f32", &[single(f32::INFINITY), single(-0.125)], 0x1f21);
    check("cvt.rn.f16x2.e2m3x2", &[0x1f21], 0x4780_b000);
    check("cvt.rn.satfinite.e3m2x2.f32", &[single(1.0), single(99.0)], 0x0c1f);
    check("cvt.rn.f16x2.e3m2x2", &[0x0c1f], 0x3c00_4f00);
}

#[test]
fn scales_are_bare_exponents() {
    check("cvt.rz.ue8m0x2.f32", &[single(3.0), single(1.0)], 0x807f);
    check("cvt.rp.ue8m0x2.bf16x2", &[0x4040_3f80], 0x817f);
    check("cvt.rp.satfinite.ue8m0x2.f32", &[single(f32::MAX), single(f32::NAN)], 0xfeff);
    check("cvt.rn.bf16x2.ue8m0x2", &[0x8000], 0x4000_0040);
    check("cvt.rn.satfinite.tf32.f32", &[single(f32::MAX)], 0x7f7f_e000);
}

#[test]
fn what_is_not_fully_understood_is_refused() {
    for (opcode, sources) in [
        ("add.s32", 3),
        ("add.s32.s32", 2),
        ("add.sat.u32", 2),
        ("add.rn.rz.f32", 2),
        ("add.future.f32", 2),
        ("mul.s32", 2),
        ("fma.f32", 3),
        ("fma.rn.oob.f16", 3),
        ("cvt.f32.s32", 1),
        ("cvt.rs.f16x2.f32", 3),
        ("setp.ltu.s32", 2),
        ("mov.b32", 1),
        ("", 0),
    ] {
        assert_eq!(Operation::decode(opcode, sources), None, "{opcode}");
    }
    let byte = Selector { part: "b0", negated: false };
    assert_eq!(Operation::decode_selected("add.s32", Selector::NONE, &[byte; 2]), None);
    assert_eq!(Mma::decode("mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"), None);
    assert_eq!(Mma::decode("mma.sync.aligned.m16n8k0.row.col.f32.f16.f16.f32"), None);
    assert_eq!(Transfer::decode("wmma.load.a.sync.aligned.col.m8n8k32.s4"), None);
}
