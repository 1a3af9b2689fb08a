//! The pseudorandom engines: XORWOW (Marsaglia), MRG32k3a (L'Ecuyer) and Philox (Salmon and others).
//!
//! A generator has many *lanes*, each a far part of one sequence, and its outputs come from each lane in turn.

const MODULI: [u64; 2] = [4_294_967_087, 4_294_944_443];
const XORWOW_STEP: u32 = 362_437;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Engine {
    Xorwow,
    Mrg,
    Philox,
}

#[derive(Clone, Copy)]
pub(super) enum Lane {
    Xorwow { shifted: [u32; 5], counter: u32 },
    Mrg([[u64; 3]; 2]),
    Philox { key: u64, lane: u32, position: u128 },
}

fn xorshift([first, b, c, d, last]: [u32; 5]) -> [u32; 5] {
    let mixed = first ^ first >> 2;
    [b, c, d, last, last ^ last << 4 ^ mixed ^ mixed << 1]
}

fn philox(key: u64, lane: u32, block: u64) -> [u32; 4] {
    let start = [block as u32, (block >> 32) as u32, lane, 0];
    (0..10u32).fold(start, |[a, b, c, d], round| {
        let (first, second) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
        let low = (key as u32).wrapping_add(round.wrapping_mul(0x9e37_79b9));
        let high = ((key >> 32) as u32).wrapping_add(round.wrapping_mul(0xbb67_ae85));
        [(second >> 32) as u32 ^ b ^ low, second as u32, (first >> 32) as u32 ^ d ^ high, first as u32]
    })
}

impl Lane {
    /// MRG32k3a gives a number from 1 to its first modulus.
    pub fn next(&mut self) -> u32 {
        match self {
            Self::Xorwow { shifted, counter } => {
                (*shifted, *counter) = (xorshift(*shifted), counter.wrapping_add(XORWOW_STEP));
                shifted[4].wrapping_add(*counter)
            }
            Self::Mrg([x, y]) => {
                let [m1, m2] = MODULI;
                *x = [x[1], x[2], (1_403_580 * x[1] + 810_728 * (m1 - x[0])) % m1];
                *y = [y[1], y[2], (527_612 * y[2] + 1_370_589 * (m2 - y[0])) % m2];
                (if x[2] <= y[2] { x[2] + m1 - y[2] } else { x[2] - y[2] }) as u32
            }
            Self::Philox { key, lane, position } => {
                *position += 1;
                philox(*key, *lane, ((*position - 1) / 4) as u64)[(*position - 1) as usize % 4]
            }
        }
    }
}

/// So many steps at once. Both recurrences are linear, so this is where each vector of a basis goes.
struct Jump(Vec<Lane>);

impl Jump {
    fn step(engine: Engine) -> Self {
        let mut basis: Vec<Lane> = match engine {
            Engine::Mrg => (0..3).map(|at| Lane::Mrg([std::array::from_fn(|it| u64::from(it == at)); 2])).collect(),
            _ => {
                let bit = |at: usize| std::array::from_fn(|word| u32::from(word == at / 32) << (at % 32));
                (0..160).map(|at| Lane::Xorwow { shifted: bit(at), counter: 0 }).collect()
            }
        };
        basis.iter_mut().for_each(|lane| _ = lane.next());
        Self(basis)
    }

    fn apply(&self, lane: Lane) -> Lane {
        let mut result = match lane {
            Lane::Mrg(_) => Lane::Mrg([[0; 3]; 2]),
            _ => Lane::Xorwow { shifted: [0; 5], counter: 0 },
        };
        for (at, image) in self.0.iter().enumerate() {
            match (&mut result, lane, image) {
                (Lane::Mrg(sum), Lane::Mrg(own), Lane::Mrg(image)) => {
                    for (half, it) in (0..2).flat_map(|half| (0..3).map(move |it| (half, it))) {
                        sum[half][it] = (sum[half][it] + own[half][at] * image[half][it]) % MODULI[half];
                    }
                }
                (
                    Lane::Xorwow { shifted: sum, counter },
                    Lane::Xorwow { shifted, counter: own },
                    Lane::Xorwow { shifted: image, counter: added },
                ) => {
                    let mask = (shifted[at / 32] >> (at % 32) & 1).wrapping_neg();
                    sum.iter_mut().zip(image).for_each(|(word, image)| *word ^= image & mask);
                    *counter = own.wrapping_add(*added);
                }
                _ => {}
            }
        }
        result
    }

    fn doubled(&self) -> Self {
        Self(self.0.iter().map(|&lane| self.apply(lane)).collect())
    }
}

impl Engine {
    /// Each has gone `steps` on from its start.
    pub fn lanes(self, seed: u64, count: usize, steps: u64) -> Vec<Lane> {
        let (low, high) = (seed as u32, (seed >> 32) as u32);
        let (mut first, spacing) = match self {
            Self::Philox => {
                return (0..count as u32)
                    .map(|lane| Lane::Philox { key: seed, lane, position: steps.into() })
                    .collect();
            }
            Self::Xorwow => {
                let (a, b) =
                    ((low ^ 0xaad2_6b49).wrapping_mul(1_099_087_573), (high ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531));
                let shifted = [
                    a.wrapping_add(123_456_789),
                    a ^ 362_436_069,
                    b.wrapping_add(521_288_629),
                    b ^ 88_675_123,
                    a.wrapping_add(5_783_321),
                ];
                (Lane::Xorwow { shifted, counter: a.wrapping_add(b).wrapping_add(6_615_241) }, 67)
            }
            Self::Mrg => {
                let [a, b] = if seed == 0 { [1, 1] } else { [low ^ 0x5555_5555, high ^ 0xaaaa_aaaa] }.map(u64::from);
                (
                    Lane::Mrg([[a, b, a].map(|it| it * 12345 % MODULI[0]), [b, a, b].map(|it| it * 12345 % MODULI[1])]),
                    76,
                )
            }
        };
        let mut jump = Jump::step(self);
        for bit in 0..spacing {
            first = if u128::from(steps) >> bit & 1 == 1 { jump.apply(first) } else { first };
            jump = jump.doubled();
        }
        std::iter::successors(Some(first), |&lane| Some(jump.apply(lane))).take(count).collect()
    }
}
