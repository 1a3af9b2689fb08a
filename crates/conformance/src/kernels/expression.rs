//! Random expressions, from templates.
//!
//! In a template, `$T` is an operand of the expression's own kind, `$u32` and the like are operands of that kind, `$C`
//! is a condition, `$K` a constant of the own kind, and `$S` one operand that is the same wherever it appears.

use super::Writer;

pub(super) const KINDS: [&str; 6] = ["u32", "i32", "u64", "i64", "f32", "f64"];
/// How many variables each kind has.
pub(super) const VARIABLES: usize = 3;

#[rustfmt::skip]
const INTEGER: &[&str] = &[
    "add($T, $T)", "sub($T, $T)", "mul($T, $T)", "add(mul($T, $T), $T)", "add(add($T, $T), neg($T))", "neg($T)", "~$T",
    "magnitude($T)", "quotient($T, $T)", "modulo($T, $T)", "quotient($T, $K)", "modulo($T, $K)", "mul($T, $K)",
    "$T & $T", "$T | $T", "$T ^ $T", "($S & $T) | (~$S & $T)", "shl($T, $u32)", "shr($T, $u32)", "rotate($T, $u32)",
    "shr($T, $K) & $K", "add(shl($T, $K), $T)", "shr(shl($T, $K), $K)", "min($T, $T)", "max($T, $T)",
    "min(max($T, $K), $K)", "max(min($S, $T), sub($T, $S))", "min(add($T, $T), $T)", "magnitude(sub($T, $T))",
    "$C ? $T : $T", "$S > $T ? $S : $K", "add($S, $T) < $S", "$C", "(signed char)$T", "(unsigned char)$T", "(short)$T",
    "(unsigned short)$T", "(short)$T * (signed char)$T", "$u32", "$i32", "$u64", "$i64", "$u64 >> 32",
];

#[rustfmt::skip]
const WORD: &[&str] = &[
    "__popc($u32)", "__clz($i32)", "__ffs($i32)", "__brev($u32)", "__popcll($u64)", "__clzll($i64)",
    "__umulhi($u32, $u32)", "__mulhi($i32, $i32)", "__umul24($u32, $u32)", "__mul24($i32, $i32)",
    "__usad($u32, $u32, $u32)", "__sad($i32, $i32, $u32)", "__hadd($i32, $i32)", "__urhadd($u32, $u32)",
    "__byte_perm($u32, $u32, $u32 & 0x7777)", "__byte_perm($u32, $u32, $K & 0x7777)",
    "__funnelshift_l($u32, $u32, $u32)", "__funnelshift_rc($u32, $u32, $u32)", "__dp4a($i32, $i32, $i32)",
    "__dp2a_hi($u32, $u32, $u32)", "__vadd2($u32, $u32)", "__vsubss4($u32, $u32)", "__vabsdiffu4($u32, $u32)",
    "__vmaxs2($u32, $u32)", "__vminu2($u32, $u32)", "__vcmpgts4($u32, $u32)", "__vavgu2($u32, $u32)", "__vneg2($u32)",
    "__float2int_rn(tame($f32))", "__float2uint_ru(fabsf(tame($f32)))", "(i32)tame($f64)", "bits($f32)",
    "array[$u32 % 8]",
];

#[rustfmt::skip]
const DOUBLE_WORD: &[&str] = &[
    "(u64)$u32 * $u32", "add((i64)$i32 * $i32, $i64)", "(u64)$u32 << 32 | $u32", "__umul64hi($u64, $u64)",
    "__mul64hi($i64, $i64)", "__brevll($u64)", "(i64)tame($f32)", "__double2ll_rd(tame($f64))", "bits($f64)",
];

#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "$T + $T", "$T - $T", "$T * $T", "$T / $T", "$T * $K", "fma($T, $T, $T)", "fma(-$S, $S, $T)", "-$T", "fabs($T)",
    "sqrt(fabs($T))", "least($T, $T)", "greatest($T, $T)", "floor($T)", "ceil($T)", "trunc($T)", "rint($T)",
    "copysign($T, tame($T))", "$C ? $T : $T", "$S < $T ? $S : $K", "tame($T)", "tame($T)", "$f32", "$f64", "$i32",
    "$u32", "$i64", "$u64", "(short)$i32", "__fadd_rd($f32, $f32)", "__fmaf_ru($f32, $f32, $f32)",
    "__fdiv_rz($f32, $f32)", "__frcp_rn($f32)", "__dmul_ru($f64, $f64)", "__double2float_rz($f64)",
    "__saturatef(tame($f32)) + 0.0f",
];

/// Each argument depends on the thread, since a compiler may work out a constant one more exactly than the card.
#[rustfmt::skip]
const LIBRARY: &[&str] = &[
    "sin(tame($T) + opaque)", "cos(tame($T) + opaque)", "tan(tame($T) + opaque)", "exp(tame($T) + opaque)",
    "log(fabs(tame($T) + opaque))", "power(fabs(tame($T) + opaque), (f32)0.1 * opaque)",
    "angle(tame($T) + opaque, opaque)", "tanh(tame($T) + opaque)", "erf(tame($T) + opaque)", "cbrt(tame($T) + opaque)",
    "rsqrt(fabs(tame($T) + opaque))", "lgamma(tame($T) + opaque)", "remainder_of(tame($T) + opaque, opaque)",
    "asinh(tame($T) + opaque)",
    "__expf(tame($f32) + opaque)", "__sinf(tame($f32) + opaque)", "__log2f(tame($f32) + opaque)",
    "__fdividef($f32, tame($f32) + opaque)",
];

const COMPARISONS: &[&str] = &["$T < $T", "$T <= $T", "$T > $K", "$T >= $T", "$T == $K", "$T != $T", "!($T > $T)"];
const LOGIC: &[&str] = &["$C && $C", "$C || $C", "$C != $C", "$u32 & 1", "thread % 32 < $u32 % 32", "thread & 32"];

impl Writer {
    pub(super) fn any_kind(&mut self) -> &'static str {
        self.random.pick(&["u32", "u32", "i32", "i32", "i32", "u64", "i64", "f32", "f32", "f64"])
    }

    pub(super) fn variable(&mut self, kind: &str) -> String {
        format!("{kind}_{}", self.random.below(VARIABLES as u64))
    }

    pub(super) fn expression(&mut self, kind: &str, depth: u32) -> String {
        if depth == 0 || self.random.one_in(6) {
            return self.leaf(kind);
        }
        let templates = match kind {
            "f32" | "f64" if self.library && self.random.one_in(8) => LIBRARY,
            "f32" | "f64" => FLOAT,
            "u32" | "i32" if self.random.one_in(4) => WORD,
            "u64" | "i64" if self.random.one_in(4) => DOUBLE_WORD,
            _ => INTEGER,
        };
        format!("({kind})({})", self.fill_one_of(templates, kind, depth - 1))
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        let (kind, logic) = (self.any_kind(), depth > 0 && self.random.one_in(3));
        format!("(bool)({})", self.fill_one_of(if logic { LOGIC } else { COMPARISONS }, kind, depth.saturating_sub(1)))
    }

    /// Draws a template and fills it with operands of at most `depth` levels.
    pub(super) fn fill_one_of(&mut self, templates: &[&str], kind: &str, depth: u32) -> String {
        let mut parts = self.random.pick(templates).split('$');
        let (mut text, same) = (parts.next().unwrap_or_default().to_owned(), self.leaf(kind));
        for part in parts {
            let (hole, rest) = part.split_at(if part.starts_with(char::is_uppercase) { 1 } else { 3 });
            text += &match hole {
                "T" => self.expression(kind, depth),
                "C" => self.condition(depth),
                "K" => self.constant(kind),
                "S" => same.clone(),
                other => self.expression(other, depth),
            };
            text += rest;
        }
        text
    }

    fn leaf(&mut self, kind: &str) -> String {
        match self.random.below(12) {
            0 => self.constant(kind),
            1 if self.counters.is_empty() => format!("({kind})thread"),
            1 => format!("({kind}){}", self.counters[self.random.below(self.counters.len() as u64) as usize]),
            _ => self.variable(kind),
        }
    }

    fn constant(&mut self, kind: &str) -> String {
        if kind.starts_with('f') {
            return format!(
                "({kind}){:?}",
                self.random.pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, 255.0, -3e7, 1e-39])
            );
        }
        let power = 1u64 << self.random.below(if kind.ends_with("64") { 64 } else { 32 });
        let (small, any) = (self.random.below(34), self.random.bits());
        let value = self.random.pick(&[small, small, small.wrapping_neg(), power, power - 1, 0xff, 0xffff, any]);
        format!("({kind}){value:#x}ull")
    }
}
