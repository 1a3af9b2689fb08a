//! One register-to-register instruction a form.

use warpdiff_isa::{Operation, Type};

use super::{Form, registers, spellings};
use crate::values::Domain;

const INTEGERS: &str = "u16|u32|u64|s16|s32|s64";
const BITS: &str = "b16|b32|b64";
const FLOATS: &str = "f16|f16x2|bf16|bf16x2|f32|f64";
const RELATIONS: &str = "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan";

/// These spell more than exists; the forms are those that decode.
fn patterns() -> Vec<String> {
    let convertible = format!("u8|s8|{INTEGERS}|f16|bf16|f32|f64");
    vec![
        format!("add|sub|sad|div|rem|abs|neg|min|max sat|relu? {INTEGERS}|u16x2|s16x2"),
        format!("mul|mad|mul24|mad24 lo|hi|wide sat? {INTEGERS}"),
        format!("add|sub cc {INTEGERS}"),
        format!("mad lo|hi cc {INTEGERS}"),
        format!("addc|subc|madc lo|hi? cc? {INTEGERS}"),
        "dp4a|dp2a lo|hi? u32|s32 u32|s32".into(),
        format!("and|or|xor|not|cnot|shl|shr|popc|clz|brev|fns|bfe|bfi|selp pred|{BITS}|{INTEGERS}|f32|f64"),
        format!("bfind shiftamt? {INTEGERS}"),
        "shf|szext|bmsk l|r? clamp|wrap b32|u32|s32".into(),
        "prmt b32 f4e|b4e|rc8|ecl|ecr|rc16?".into(),
        format!("slct ftz? {BITS}|{INTEGERS}|f32|f64 s32|f32"),
        "testp finite|infinite|number|notanumber|normal|subnormal f32|f64".into(),
        format!("setp {RELATIONS} and|or|xor? ftz? {BITS}|{INTEGERS}|{FLOATS}"),
        format!("set {RELATIONS} ftz? u16|s16|u32|s32|f16|f16x2|bf16|bf16x2|f32 {BITS}|{INTEGERS}|{FLOATS}"),
        format!("set ne|ltu and|or|xor ftz? u16|u32|f16|f16x2|bf16|bf16x2|f32 s32|{FLOATS}"),
        format!("add|sub|mul|fma|mad|div|rcp|sqrt rn|rz|rm|rp? ftz? sat|relu? {FLOATS}"),
        format!("abs|neg|copysign|min|max ftz? NaN? xorsign.abs? {FLOATS}"),
        format!("div|rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh approx|full ftz? {FLOATS}"),
        format!("cvt rn|rz|rm|rp|rni|rzi|rmi|rpi? ftz? sat? {convertible} {convertible}"),
        "cvt rn|rz|rna relu? satfinite? f16x2|bf16x2|tf32|e4m3x2|e5m2x2 f32|f16x2|e4m3x2|e5m2x2".into(),
        "cvt rn|rz relu|satfinite|relu.satfinite f16|bf16 f32".into(),
        "cvt pack sat u16|s16|u8|s8|u4|s4|u2|s2 s32 b32?".into(),
    ]
}

/// These need sm_100.
fn is_too_new(opcode: &str) -> bool {
    opcode.ends_with("satfinite.tf32.f32") && !opcode.starts_with("cvt.rna")
}

pub(super) fn forms() -> Vec<Form> {
    let opcodes = patterns().into_iter().flat_map(|pattern| spellings(&pattern)).filter(|opcode| !is_too_new(opcode));
    let decoded =
        opcodes.filter_map(|opcode| Some(((1..=4).find_map(|count| Operation::decode(&opcode, count))?, opcode)));
    decoded.map(|(operation, opcode)| single(&opcode, &operation)).chain(with_fixed_operands()).collect()
}

fn single(opcode: &str, operation: &Operation) -> Form {
    let mut sources: Vec<_> = operation.sources().iter().copied().map(Domain::of).collect();
    let mut results: Vec<_> = operation.results().iter().map(|ty| ty.bits()).collect();
    if opcode.starts_with("setp") && matches!(operation.sources()[0], Type::F16 | Type::Bf16) {
        results.pop();
    }
    // The manual restricts these operands.
    match opcode.split('.').next() {
        Some("fns") => sources[1] = sources[1].limited_to(5),
        Some("bfe" | "bfi") if results[0] == 64 => {
            sources.iter_mut().rev().take(2).for_each(|it| *it = it.limited_to(8))
        }
        _ => {}
    }
    let destination = registers('d', 0..results.len()).replace(", ", "|");
    let mut body = format!("{opcode} {destination}, {};", registers('a', 0..sources.len()));
    if operation.reads_carry() {
        body = format!("selp.b32 %r0, 1, 0, %a{};\nadd.cc.u32 %r0, %r0, -1;\n{body}", sources.len());
        sources.push(Domain::of(Type::Pred));
    }
    if operation.writes_carry() {
        body += "\naddc.u32 %d1, 0, 0;";
        results.push(32);
    }
    Form::new(opcode, body, &sources, &results)
}

/// Operands that must be literals, negated predicates, registers wider than their type, and a chain of borrows.
fn with_fixed_operands() -> Vec<Form> {
    let (word, predicate) = (Domain::of(Type::B32), Domain::of(Type::Pred));
    let line =
        |text: String, sources: &[Domain], results: &[u32]| Form::new(&text, format!("{text};"), sources, results);
    let mut forms: Vec<_> =
        (0..256).map(|table| line(format!("lop3.b32 %d0, %a0, %a1, %a2, {table}"), &[word; 3], &[32])).collect();
    for logic in ["and", "or"] {
        let sources = [word, word, word, predicate];
        forms.push(line(format!("lop3.{logic}.b32 %d0|%d1, %a0, %a1, %a2, 128, %a3"), &sources, &[32, 1]));
        forms.push(line(format!("setp.lt.{logic}.s32 %d0|%d1, %a0, %a1, !%a2"), &[word, word, predicate], &[1, 1]));
    }
    for opcode in spellings("cvt u8|s8|u16|s16 u8|s8|s16|u32").into_iter().chain(spellings("cvt rzi u8|s8|u16|s16 f32"))
    {
        forms.push(line(format!("{opcode} %d0, %a0"), &[word], &[32]));
    }
    let chain = "sub.cc.u32 %d0, %a0, %a1;\nsubc.cc.u32 %d1, %a2, %a3;\nsubc.u32 %d2, 0, 0;";
    forms.push(Form::new("sub.cc then subc", chain, &[word; 4], &[32; 3]));
    forms
}
