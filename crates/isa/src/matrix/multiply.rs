//! `mma.sync` and `wmma.mma`.

use super::Lanes;
use super::accumulate::{Accumulation, each_sum};
use super::fragment::{Element, Fragment, Layout, Places, Role, Shape, claim_row_major, claim_sync};
use crate::Operation;
use crate::float::Rounding;
use crate::opcode::Opcode;
use crate::types::{extend, saturate};

/// A dense `D = A * B + C` over a warp's registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mma {
    d: Places,
    a: Places,
    b: Places,
    c: Places,
    method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Integer {
        saturating: bool,
    },
    CountDifferingBits,
    /// One `fma.f64` after another.
    Chained(Operation),
    Fused(Accumulation),
}

impl Mma {
    /// Decodes the whole opcode. Sparse and block-scaled forms give `None`.
    pub fn decode(opcode: &str) -> Option<Mma> {
        let mut opcode = Opcode::untyped(opcode);
        let wmma = match opcode.name {
            "mma" => false,
            "wmma" => opcode.flag("mma").then_some(true)?,
            _ => return None,
        };
        claim_sync(&mut opcode)?;
        let shape = Shape::claim(&mut opcode)?;
        let row_major = [claim_row_major(&mut opcode)?, claim_row_major(&mut opcode)?];
        let [d, a, b, c] = match std::iter::from_fn(|| Element::claim(&mut opcode)).collect::<Vec<_>>()[..] {
            [d, c] if wmma => [d, Element::F16, Element::F16, c],
            [d, a, b, c] => [d, a, b, c],
            _ => return None,
        };
        let quad_pairs = a == Element::F16 && shape.k == 4;
        let any_order = quad_pairs || wmma && a.bits() >= 8;
        let exists = shape.suits(a, wmma)
            && (a == b || !wmma && a.bits() == b.bits() && a.bits() <= 8)
            && [a, b].iter().all(|factor| factor.sums_in(c) && factor.sums_in(d))
            && (c == d || wmma || quad_pairs && d == Element::F32)
            && (any_order || row_major == [true, false]);
        let method = Method::decode(&mut opcode, [d, a, b, c], shape)?;
        let fragment = |role, element, row_major| {
            let tiled = if wmma { Layout::Wmma } else { Layout::Tiled };
            Fragment { role, shape, element, layout: if quad_pairs { Layout::QuadPairs { row_major } } else { tiled } }
                .places()
        };
        (exists && opcode.is_understood()).then(|| Mma {
            d: fragment(Role::Sum, d, true),
            a: fragment(Role::A, a, row_major[0]),
            b: fragment(Role::B, b, row_major[1]),
            c: fragment(Role::Sum, c, true),
            method,
        })
    }

    /// How many registers each of D, A, B and C takes in a thread.
    pub fn registers(&self) -> [usize; 4] {
        [&self.d, &self.a, &self.b, &self.c].map(|places| places.fragment.registers())
    }

    pub fn register_bits(&self) -> u32 {
        self.d.fragment.element.bits().max(32) as u32
    }

    /// Whether the PTX manual leaves the order and rounding of the sums to the card.
    pub fn is_approximate(&self) -> bool {
        matches!(self.method, Method::Fused(_))
    }

    /// How many products it sums, and whether those go one at a time.
    pub fn work(&self) -> (usize, bool) {
        let Shape { m, n, k } = self.d.fragment.shape;
        (m * n * k * self.d.fragment.matrices(), k == 4 || matches!(self.method, Method::Chained(_)))
    }

    /// Gives the registers of D.
    pub fn eval(&self, a: &[Lanes], b: &[Lanes], c: &[Lanes]) -> Vec<Lanes> {
        let (a, b, mut sums) = (self.a.gather(a), self.b.gather(b), self.c.gather(c));
        let shape = self.d.fragment.shape;
        match self.method {
            Method::Integer { saturating } => {
                each_sum(
                    shape,
                    &self.a.fragment.element.integers(&a),
                    &self.b.fragment.element.integers(&b),
                    &mut sums,
                    |row, column, c| {
                        let dot: i32 = row.iter().zip(column).map(|(x, y)| x * y).sum();
                        let sum = i128::from(dot) + extend(c, 32, true);
                        (if saturating { saturate(sum, 32, true) } else { sum }) as u32 as u64
                    },
                );
            }
            Method::CountDifferingBits => each_sum(shape, &a, &b, &mut sums, |row, column, c| {
                (c + row.iter().zip(column).map(|(x, y)| x ^ y).sum::<u64>()) as u32 as u64
            }),
            Method::Chained(fma) => each_sum(shape, &a, &b, &mut sums, |row, column, c| {
                row.iter().zip(column).fold(c, |sum, (&x, &y)| fma.eval([x, y, sum, 0], false).results[0])
            }),
            Method::Fused(accumulation) => accumulation.add_products(&a, &b, shape, &mut sums),
        }
        self.d.scatter(&sums)
    }
}

impl Method {
    fn decode(opcode: &mut Opcode, elements: [Element; 4], shape: Shape) -> Option<Method> {
        use Element::{Float, Integer};
        match elements {
            [_, Integer { bits: 1, .. }, ..] => {
                let methods = [("and", Method::Integer { saturating: false }), ("xor", Method::CountDifferingBits)];
                opcode.choice(&methods).filter(|_| opcode.flag("popc"))
            }
            [_, Integer { .. }, ..] => Some(Method::Integer { saturating: opcode.flag("satfinite") }),
            [_, Element::F64, ..] => {
                let rounding = opcode.choice(&Rounding::TO_FLOAT.map(|(name, _)| (name, name))).unwrap_or("rn");
                Operation::decode(&format!("fma.{rounding}.f64"), 3).map(Method::Chained)
            }
            [Float(d), Float(a), Float(b), Float(c)] => Some(Method::Fused(Accumulation::new([d, a, b, c], shape))),
            _ => None,
        }
    }
}
