//! A kernel's parameters, as the compiler sees them.

use serde::{Deserialize, Serialize};

use crate::Element;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parameter {
    /// The C++ type, for messages: `const float*`.
    pub spelling: String,
    /// Of the parameter itself, in bytes: 8 for any pointer.
    pub size: usize,
    pub align: usize,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ParameterKind {
    /// A number or an enum.
    Scalar(Element),
    /// With the type of the numbers that it points at: `f32` for `float2*`, and none for `void*` or a struct.
    Pointer(Option<Element>),
    /// A vector or struct by value, with its element type where that is known.
    Aggregate(Option<Element>),
    /// Only the size is known, as for a PTX source.
    Opaque,
}
