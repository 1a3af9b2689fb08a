//! Indices and sizes as sums of products, so that `(M - 1) * K + K` can be seen to be `M * K`.

use std::collections::BTreeMap;

const MAX_TERMS: usize = 16;
const MAX_DEGREE: i32 = 8;
const EPSILON: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    /// The kernel's parameter at this position.
    Size(usize),
    Grid(usize),
    Block(usize),
    BlockIdx(usize),
    ThreadIdx(usize),
    /// A loop's counter, or any other value of which at most a limit is known.
    Local(usize),
}

impl Atom {
    /// Whether it is the same in every thread, all through the launch.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Size(_) | Self::Grid(_) | Self::Block(_))
    }
}

/// Each factor with its power, which is negative for a divisor.
type Product = BTreeMap<Atom, i32>;

/// Division is exact here, which is near enough for a guess. An operation fails where the result grows too large.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Polynomial(BTreeMap<Product, f64>);

impl From<f64> for Polynomial {
    fn from(value: f64) -> Self {
        Self((value.abs() > EPSILON).then(|| (Product::new(), value)).into_iter().collect())
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self([([(atom, 1)].into(), 1.0)].into())
    }
}

impl Polynomial {
    fn sum(terms: impl Iterator<Item = (Product, f64)>) -> Option<Self> {
        let mut sum = BTreeMap::new();
        for (product, factor) in terms {
            *sum.entry(product).or_insert(0.0) += factor;
        }
        sum.retain(|_, factor: &mut f64| factor.abs() > EPSILON);
        let is_small = |(product, factor): (&Product, &f64)| {
            factor.abs() < 1e12 && product.values().map(|power| power.abs()).sum::<i32>() <= MAX_DEGREE
        };
        (sum.len() <= MAX_TERMS && sum.iter().all(is_small)).then_some(Self(sum))
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        Self::sum(self.0.clone().into_iter().chain(other.0.clone()))
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&(-1.0).into())?)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)));
        Self::sum(pairs.map(|((left, a), (right, b))| {
            let mut product = left.clone();
            right.iter().for_each(|(atom, power)| *product.entry(*atom).or_insert(0) += power);
            product.retain(|_, power| *power != 0);
            (product, a * b)
        }))
    }

    /// Only by a single term.
    pub fn over(&self, divisor: &Self) -> Option<Self> {
        let (product, factor) = divisor.0.first_key_value().filter(|_| divisor.0.len() == 1)?;
        self.times(&Self([(product.iter().map(|(atom, power)| (*atom, -power)).collect(), 1.0 / factor)].into()))
    }

    pub fn terms(&self) -> impl Iterator<Item = Self> {
        self.0.iter().map(|(product, factor)| Self([(product.clone(), *factor)].into()))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.keys().flat_map(|product| product.keys().copied())
    }

    pub fn has(&self, atom: Atom) -> bool {
        self.atoms().any(|own| own == atom)
    }

    pub fn has_size(&self) -> bool {
        self.atoms().any(|atom| matches!(atom, Atom::Size(_)))
    }

    pub fn is_uniform(&self) -> bool {
        self.atoms().all(Atom::is_uniform)
    }

    pub fn is_positive(&self) -> bool {
        !self.0.is_empty() && self.0.values().all(|factor| *factor > 0.0)
    }

    pub fn constant(&self) -> Option<f64> {
        self.atoms().next().is_none().then(|| self.0.values().sum())
    }

    /// What `atom` is multiplied by.
    pub fn coefficient(&self, atom: Atom) -> Option<Self> {
        let own = Self::sum(self.0.clone().into_iter().filter(|(product, _)| product.contains_key(&atom)))?;
        own.over(&atom.into()).filter(|coefficient| coefficient.is_uniform() && coefficient.is_positive())
    }

    pub fn substitute(&self, value: &dyn Fn(Atom) -> Option<Self>) -> Option<Self> {
        self.0.iter().try_fold(Self::default(), |sum, (product, factor)| {
            let mut term = Self::from(*factor);
            for (atom, power) in product {
                let value = value(*atom)?;
                for _ in 0..power.abs() {
                    term = if *power > 0 { term.times(&value) } else { term.over(&value) }?;
                }
            }
            sum.plus(&term)
        })
    }

    pub fn evaluate(&self, value: &dyn Fn(Atom) -> f64) -> f64 {
        let term = |(product, factor): (&Product, &f64)| {
            factor * product.iter().map(|(atom, power)| value(*atom).powi(*power)).product::<f64>()
        };
        self.0.iter().map(term).sum()
    }

    /// Without the terms that divide another: `h * w` of `h * w + w + 1`. A length that grew with each overrun
    /// would hide the overrun.
    pub fn leading(&self) -> Self {
        let divides = |small: &Product, large: &Product| {
            small != large && small.iter().all(|(atom, power)| large.get(atom).is_some_and(|other| other >= power))
        };
        let positive = || self.0.iter().filter(|(_, factor)| **factor > 0.0);
        let leads = positive().filter(|(own, _)| !positive().any(|(other, _)| divides(own, other)));
        Self(leads.map(|(product, factor)| (product.clone(), *factor)).collect())
    }

    /// As an expression of the repro format, with quotients rounded up.
    pub fn render(&self, name: &dyn Fn(Atom) -> String) -> String {
        let mut text = String::new();
        for (product, factor) in self.0.iter().rev() {
            let is_whole = |scale: &f64| ((factor * scale).round() - factor * scale).abs() < 1e-6;
            let divisor = (1..=4096).map(f64::from).find(is_whole).unwrap_or(1.0);
            let side = |number: f64, sign: i32| {
                let atoms = product.iter().flat_map(|(atom, power)| (0..power * sign).map(|_| name(*atom)));
                let mut factors: Vec<String> = atoms.collect();
                if number != 1.0 || factors.is_empty() {
                    factors.push(number.to_string());
                }
                factors.join(" * ")
            };
            let (above, below) = (side((factor.abs() * divisor - 1e-6).ceil(), 1), side(divisor, -1));
            text += if *factor < 0.0 {
                " - "
            } else if text.is_empty() {
                ""
            } else {
                " + "
            };
            text += &if below == "1" { above } else { format!("ceil_div({above}, {below})") };
        }
        if text.is_empty() { "0".to_owned() } else { text }
    }
}
