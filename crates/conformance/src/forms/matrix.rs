//! `mma.sync`, `wmma`, `ldmatrix`, `stmatrix` and `movmatrix`.

use warpdiff_isa::matrix::{Mma, Transfer};

use super::{Form, registers, spellings};
use crate::values::Domain;

const SHAPES: &str = "m8n8k4|m8n8k16|m8n8k32|m8n8k128|m16n8k4|m16n8k8|m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256";
const WMMA_SHAPES: &str = "m16n16k16|m32n8k16|m8n32k16|m16n16k8|m8n8k4|m8n8k32|m8n8k128";

pub(super) fn forms() -> Vec<Form> {
    let (mma, wmma) = (format!("mma sync aligned {SHAPES}"), format!("sync aligned row|col row|col {WMMA_SHAPES}"));
    let products = [
        format!("{mma} row|col row|col f16|f32 f16|bf16|tf32|e4m3|e5m2 f16|bf16|tf32|e4m3|e5m2 f16|f32"),
        format!("{mma} row col rn|rz|rm|rp? f64 f64 f64 f64"),
        format!("{mma} row col satfinite? s32 s8|u8|s4|u4 s8|u8|s4|u4 s32"),
        format!("{mma} row col s32 b1 b1 s32 and|xor popc"),
        format!("wmma mma {wmma} f16|f32 f16.f16|bf16.bf16|tf32.tf32? f16|f32"),
        format!("wmma mma {wmma} rn|rz|rm|rp? f64 f64 f64 f64"),
        format!("wmma mma {wmma} s32 s8.s8|u8.u8|s4.s4|u4.u4 s32 satfinite?"),
        format!("wmma mma and|xor popc {wmma} s32 b1 b1 s32"),
    ];
    let elements = "f16|bf16|tf32|f32|f64|s8|u8|s4|u4|b1|s32";
    let transfers = format!("wmma load.a|load.b|load.c|store.d sync aligned row|col {WMMA_SHAPES} shared {elements}");
    let movement = "movmatrix.sync.aligned.m8n8.trans.b16";
    let forms = (products.iter().flat_map(|pattern| spellings(pattern)).filter_map(|opcode| product(&opcode)))
        .chain(
            spellings(&transfers)
                .into_iter()
                .flat_map(|opcode| [false, true].map(|strided| transfer(&opcode, strided)))
                .flatten(),
        )
        .chain(
            spellings("ldmatrix|stmatrix sync aligned m8n8 x1|x2|x4 trans? shared b16")
                .into_iter()
                .map(|opcode| rows(&opcode)),
        )
        .chain([Form::new(movement, format!("{movement} %d0, %a0;"), &[Domain::uniform(32)], &[32])]);
    forms.collect()
}

fn product(opcode: &str) -> Option<Form> {
    let mma = Mma::decode(opcode)?;
    let is_type = |word: &&str| word.ends_with(|last: char| last.is_ascii_digit()) && !word.starts_with('m');
    let types = match opcode.split('.').filter(is_type).collect::<Vec<_>>()[..] {
        [_, "f16", _, _] if opcode.starts_with("wmma") => return None,
        [_, a, b, c] => [a, b, c],
        [_, c] => ["f16", "f16", c],
        _ => return None,
    };
    let [results, counts @ ..] = mma.registers();
    let (mut text, mut sources) = (format!("{opcode} {{{}}}", registers('d', 0..results)), Vec::new());
    for (ty, count) in types.into_iter().zip(counts) {
        text += &format!(", {{{}}}", registers('a', sources.len()..sources.len() + count));
        sources.extend(vec![Domain::fragment(ty); count]);
    }
    Some(Form { threads: 1024, ..Form::new(opcode, text + ";", &sources, &vec![mma.register_bits(); results]) })
}

/// Fills each warp's 2 KiB of shared memory, whose address goes to `%r7`, from `%a0` to `%a7`. After `middle`, reads it
/// back if `stores`. The sources and results of `middle` come after these.
fn through_shared(name: String, middle: &str, stores: bool, count: usize, bits: u32) -> Form {
    let each = |line: fn(usize) -> String| (0..8).map(line).collect::<String>();
    let mut body = each(|at| format!("st.shared.b64 [%mine+{}], %a{at};\n", at * 8));
    body += &format!("mad.lo.s32 %r7, %lane, -64, %mine;\nbar.warp.sync -1;\n{middle};\nbar.warp.sync -1;\n");
    let (mut sources, mut results) = (vec![Domain::uniform(64); 8], vec![bits; count]);
    if stores {
        body += &each(|at| format!("ld.shared.b64 %d{at}, [%mine+{}];\n", at * 8));
        sources.extend(vec![Domain::uniform(bits); count]);
        results = vec![64; 8];
    }
    Form { threads: 128, ..Form::new(name, body, &sources, &results) }
}

fn operands(stores: bool, count: usize) -> String {
    if stores {
        format!("[%r7], {{{}}}", registers('a', 8..8 + count))
    } else {
        format!("{{{}}}, [%r7]", registers('d', 0..count))
    }
}

fn transfer(opcode: &str, strided: bool) -> Option<Form> {
    let transfer = Transfer::decode(opcode)?;
    let (stores, count) = (opcode.contains("store"), transfer.registers());
    let stride = if strided { format!(", {}", 2 * transfer.default_stride()) } else { String::new() };
    let middle = format!("{opcode} {}{stride}", operands(stores, count));
    Some(through_shared(format!("{opcode}{stride}"), &middle, stores, count, transfer.register_bits()))
}

/// Each lane names a different row, out of order.
fn rows(opcode: &str) -> Form {
    let stores = opcode.starts_with("st");
    let count = [1, 2, 4].into_iter().find(|count| opcode.contains(&format!(".x{count}"))).unwrap_or(1);
    let middle = format!(
        "mul.lo.u32 %r0, %lane, 37;\nand.b32 %r0, %r0, 127;\nmad.lo.u32 %r7, %r0, 16, %r7;\n{opcode} {}",
        operands(stores, count)
    );
    through_shared(opcode.to_owned(), &middle, stores, count, 32)
}
