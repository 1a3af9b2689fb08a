//! Integer arithmetic, with and without the carry flag.

use crate::opcode::Opcode;
use crate::operation::Family;
use crate::types::{extend, saturate};
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Integer {
    function: Function,
    ty: Type,
    saturating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Add,
    Sub,
    /// The product of the operands' `width` lowest bits, shifted right, and perhaps added to `c`.
    Multiply {
        width: u32,
        shift: u32,
        adds: bool,
    },
    Sad,
    Div,
    Rem,
    Abs,
    Neg,
    Min {
        relu: bool,
    },
    Max {
        relu: bool,
    },
    /// The `count` fields of `a` times as many bytes of `b`, from byte `first`.
    Dot {
        count: u32,
        first: u32,
        b_signed: bool,
    },
}

impl Integer {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        if opcode.name.starts_with("dp") {
            return Self::decode_dot(opcode);
        }
        let ty = opcode.only_type()?;
        let pairs = matches!(ty, U16x2 | S16x2) && matches!(opcode.name, "add" | "min" | "max");
        if !(pairs || ty.is_integer() && ty.bits() >= 16) {
            return None;
        }
        let (function, arity) = match opcode.name {
            "add" => (Function::Add, 2),
            "sub" => (Function::Sub, 2),
            "sad" => (Function::Sad, 3),
            "div" => (Function::Div, 2),
            "rem" => (Function::Rem, 2),
            "abs" if ty.is_signed() => (Function::Abs, 1),
            "neg" if ty.is_signed() => (Function::Neg, 1),
            "min" => (Function::Min { relu: matches!(ty, S32 | S16x2) && opcode.flag("relu") }, 2),
            "max" => (Function::Max { relu: matches!(ty, S32 | S16x2) && opcode.flag("relu") }, 2),
            "mul" | "mad" | "mul24" | "mad24" => return Self::decode_multiply(opcode, ty),
            _ => return None,
        };
        let saturating = ty == S32 && matches!(function, Function::Add | Function::Sub) && opcode.flag("sat");
        Some(Operation::new(Family::Integer(Integer { function, ty, saturating }), ty, &[ty; 3][..arity]))
    }

    fn decode_multiply(opcode: &mut Opcode, ty: Type) -> Option<Operation> {
        let (narrow, adds) = (opcode.name.ends_with("24"), opcode.name.starts_with("mad"));
        if narrow && ty.bits() != 32 {
            return None;
        }
        let (width, high_shift) = if narrow { (24, 16) } else { (ty.bits(), ty.bits()) };
        let (shift, result) = match ty {
            U16 if opcode.flag("wide") => (0, U32),
            S16 if opcode.flag("wide") => (0, S32),
            U32 if !narrow && opcode.flag("wide") => (0, U64),
            S32 if !narrow && opcode.flag("wide") => (0, S64),
            _ => (opcode.choice(&[("lo", 0), ("hi", high_shift)])?, ty),
        };
        let saturating = adds && shift != 0 && ty == S32 && opcode.flag("sat");
        let integer = Integer { function: Function::Multiply { width, shift, adds }, ty, saturating };
        Some(Operation::new(Family::Integer(integer), result, &[ty, ty, result][..2 + usize::from(adds)]))
    }

    fn decode_dot(opcode: &mut Opcode) -> Option<Operation> {
        let [a @ (U32 | S32), b @ (U32 | S32)] = opcode.types[..] else { return None };
        let (count, first) = if opcode.name == "dp4a" { (4, 0) } else { (2, opcode.choice(&[("lo", 0), ("hi", 2)])?) };
        let integer =
            Integer { function: Function::Dot { count, first, b_signed: b == S32 }, ty: a, saturating: false };
        let sum = if a == b { a } else { S32 };
        Some(Operation::new(Family::Integer(integer), sum, &[a, b, sum]))
    }

    pub(crate) fn primitive(self) -> Option<Primitive> {
        Some(match self.function {
            _ if self.saturating => return None,
            Function::Add => Primitive::Add,
            Function::Sub => Primitive::Subtract,
            Function::Multiply { width, shift: 0, .. } if width == self.ty.bits() => Primitive::Multiply,
            Function::Multiply { width, adds: false, .. } if width == self.ty.bits() => Primitive::MultiplyHigh,
            Function::Div => Primitive::Divide,
            Function::Rem => Primitive::Remainder,
            Function::Abs => Primitive::Magnitude,
            Function::Neg => Primitive::Negate,
            Function::Min { relu: false } => Primitive::Least,
            Function::Max { relu: false } => Primitive::Greatest,
            _ => return None,
        })
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        self.ty.each_lane([a, b, c], |[a, b, c]| {
            let exact = self.exact(a, b, c);
            (if self.saturating { saturate(exact, 32, true) } else { exact }) as u64
        })
    }

    #[inline]
    fn exact(&self, raw_a: u64, raw_b: u64, raw_c: u64) -> i128 {
        let ty = self.ty.element();
        let signed = ty.is_signed();
        let (a, b) = (ty.value(raw_a), ty.value(raw_b));
        match self.function {
            Function::Add => a + b,
            Function::Sub => a - b,
            Function::Multiply { width, shift, adds } => {
                let product = extend(raw_a, width, signed).wrapping_mul(extend(raw_b, width, signed)) >> shift;
                // A wide addend does not fit `ty`, and only saturation needs its sign.
                let c = if self.saturating { ty.value(raw_c) } else { raw_c.into() };
                if adds { product.wrapping_add(c) } else { product }
            }
            Function::Sad => (a - b).abs() + i128::from(raw_c),
            // The manual leaves division by zero open; the card sets every bit.
            Function::Div | Function::Rem if b == 0 => -1,
            Function::Div if signed => (a as i64).wrapping_div(b as i64).into(),
            Function::Rem if signed => (a as i64).wrapping_rem(b as i64).into(),
            Function::Div => (raw_a / raw_b).into(),
            Function::Rem => (raw_a % raw_b).into(),
            Function::Abs => a.abs(),
            Function::Neg => -a,
            Function::Min { relu } => a.min(b).max(if relu { 0 } else { i128::MIN }),
            Function::Max { relu } => a.max(b).max(if relu { 0 } else { i128::MIN }),
            Function::Dot { count, first, b_signed } => {
                let width = 32 / count;
                let term = |at| {
                    extend(raw_a >> (at * width), width, signed) * extend(raw_b >> ((first + at) * 8), 8, b_signed)
                };
                (0..count).map(term).sum::<i128>() + i128::from(raw_c)
            }
        }
    }
}

/// `add.cc`, `addc` and their kin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Carrying {
    step: Step,
    ty: Type,
    pub(crate) reads: bool,
    pub(crate) writes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Add,
    Sub,
    Mad { shift: u32 },
}

impl Carrying {
    /// `first` marks the start of a chain, whose `.cc` is already claimed.
    pub(crate) fn decode(opcode: &mut Opcode, first: bool) -> Option<Operation> {
        let ty = opcode.only_type().filter(|ty| matches!(ty, U32 | S32 | U64 | S64))?;
        let (step, arity) = match opcode.name {
            "add" | "addc" => (Step::Add, 2),
            "sub" | "subc" => (Step::Sub, 2),
            _ => (Step::Mad { shift: opcode.choice(&[("lo", 0), ("hi", ty.bits())])? }, 3),
        };
        let carrying = Carrying { step, ty, reads: !first, writes: first || opcode.flag("cc") };
        Some(Operation::new(Family::Carrying(carrying), ty, &[ty; 3][..arity]))
    }

    /// The card subtracts by adding the complement, so after a subtraction a set flag means "no borrow". Chains of one
    /// kind cannot tell; code that mixes `sub.cc` with `addc` relies on it.
    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64, carry: &mut bool) -> u64 {
        let ty = self.ty;
        let (x, y) = match self.step {
            Step::Add => (a, b),
            Step::Sub => (a, !b & ty.mask()),
            Step::Mad { shift } => ((ty.value(a).wrapping_mul(ty.value(b)) >> shift) as u64 & ty.mask(), c),
        };
        let carry_in = if self.reads { *carry } else { self.step == Step::Sub };
        let sum = u128::from(x) + u128::from(y) + u128::from(carry_in);
        if self.writes {
            *carry = sum >> ty.bits() != 0;
        }
        sum as u64
    }
}
