//! The swizzles of shared memory, which the copy engine and the tensor cores share.

/// Permutes pieces of `atom` bytes within each `span` bytes, by the row of 128 bytes that they lie in. Both are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swizzle {
    pub span: usize,
    pub atom: usize,
}

impl Swizzle {
    /// A span of 16 bytes is no swizzle.
    pub const fn over(span: usize) -> Self {
        Self { span, atom: 16 }
    }

    /// The bits that it flips in an address.
    #[inline]
    pub fn of(self, address: usize) -> usize {
        (address / 128 * self.atom) & (self.span - 1)
    }
}
