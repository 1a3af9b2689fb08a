//! The card's special function unit, which reads and writes subnormals as zero.

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

fn through(x: f32, function: impl Fn(f64) -> f64) -> f32 {
    flushed(function(flushed(x).into()) as f32)
}

pub(super) fn rcp(x: f32) -> f32 {
    through(x, |x| 1.0 / x)
}

pub(super) fn rsqrt(x: f32) -> f32 {
    through(x, |x| 1.0 / x.sqrt())
}

pub(super) fn sqrt(x: f32) -> f32 {
    through(x, f64::sqrt)
}

pub(super) fn ex2(x: f32) -> f32 {
    through(x, libm::exp2)
}

pub(super) fn lg2(x: f32) -> f32 {
    through(x, libm::log2)
}

pub(super) fn sin(x: f32) -> f32 {
    through(x, libm::sin)
}

pub(super) fn cos(x: f32) -> f32 {
    through(x, libm::cos)
}

pub(super) fn tanh(x: f32) -> f32 {
    libm::tanh(x.into()) as f32
}
