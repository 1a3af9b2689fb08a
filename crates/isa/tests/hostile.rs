//! No opcode and no operand makes anything panic.

use proptest::prelude::*;
use proptest::sample::select;
use warpdiff_isa::matrix::{Mma, Transfer};
use warpdiff_isa::{Operation, Selector};

const OPCODES: &str = "add.sat.s32 mad.hi.sat.s32 mad.wide.u32 mul.hi.u64 madc.hi.cc.s64 div.s64 rem.s16 abs.s64 \
    dp2a.hi.s32.u32 shl.b64 shr.s16 shf.l.clamp.b32 bfe.s64 bfi.b64 fns.b32 szext.wrap.s32 bmsk.clamp.b32 prmt.b32.f4e \
    set.ltu.and.ftz.f16x2.f16x2 fma.rm.f64 div.rp.ftz.f32 sqrt.rz.f64 fma.rn.relu.bf16x2 max.NaN.xorsign.abs.f16x2 \
    sin.approx.f32 ex2.approx.f16x2 lg2.approx.f32 tanh.approx.f32 rcp.approx.ftz.f64 rsqrt.approx.f64 \
    div.full.ftz.f32 cvt.rpi.s64.f64 cvt.rm.f16.f64 cvt.rni.ftz.f32.f32 cvt.rna.satfinite.tf32.f32 cvt.rp.ue8m0x2.f32 \
    cvt.rn.satfinite.e2m1x2.f32 cvt.rn.f16x2.e3m2x2 cvt.pack.sat.s2.s32.b32 vshl.s32.s32.u32.sat.clamp.min \
    vmad.s32.u32.u32.sat.shr7 vavrg4.s32.s32.s32.add vset2.s32.u32.lt \
    mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e5m2.f16 \
    mma.sync.aligned.m8n8k4.col.row.f32.f16.f16.f16 mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.xor.popc \
    wmma.mma.sync.aligned.row.col.m8n32k16.f32.bf16.bf16.f32 wmma.load.b.sync.aligned.col.m8n8k32.u4 \
    wmma.store.d.sync.aligned.row.m32n8k16.f16";

/// A real opcode, with some of its words swapped for those of others.
fn opcode() -> impl Strategy<Value = String> {
    let words: Vec<_> = OPCODES.split(['.', ' ']).chain(["", "é4", "m0n0k0", "b128", "pred"]).collect();
    let swaps = prop::collection::vec((any::<prop::sample::Index>(), select(words)), 0..3);
    (select(OPCODES.split_whitespace().collect::<Vec<_>>()), swaps).prop_map(|(opcode, swaps)| {
        let mut words: Vec<_> = opcode.split('.').collect();
        swaps.into_iter().for_each(|(at, word)| *at.get_mut(&mut words) = word);
        words.join(".")
    })
}

fn operand() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), (0..64u32).prop_map(|bit| 1 << bit), (0..64u32).prop_map(|bit| !0 << bit), 0..70u64]
}

fn selector() -> impl Strategy<Value = Selector<'static>> {
    let odd = (select(&["", "b3", "h1", "h32", "b7654", "b", "b00000", "hé"][..]), any::<bool>());
    prop_oneof![6 => Just(Selector::NONE), 1 => odd.prop_map(|(part, negated)| Selector { part, negated })]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20_000))]

    #[test]
    fn results_fit_their_registers(
        opcode in opcode(),
        [result, selectors @ ..] in prop::array::uniform6(selector()),
        sources in prop::array::uniform4(operand()),
        carry: bool,
    ) {
        for operation in (0..=5).filter_map(|count| Operation::decode_selected(&opcode, result, &selectors[..count])) {
            for (raw, ty) in operation.eval(sources, carry).results.into_iter().zip(operation.results()) {
                prop_assert_eq!(raw.unbounded_shr(ty.bits()), 0);
            }
        }
        if let Some(mma) = Mma::decode(&opcode) {
            let registers = sources.map(|raw| std::array::from_fn(|lane| raw.rotate_left(lane as u32)));
            let product = mma.eval(&registers, &registers[1..], &registers[2..]);
            prop_assert_eq!(product.len(), mma.registers()[0]);
            prop_assert!(product.as_flattened().iter().all(|raw| raw.unbounded_shr(mma.register_bits()) == 0));
        }
        if let Some(transfer) = Transfer::decode(&opcode) {
            let [lane, register, piece, _] = sources.map(|raw| raw as usize);
            prop_assert!(transfer.offset(lane, register, piece, transfer.default_stride()) < 1024);
        }
    }
}
