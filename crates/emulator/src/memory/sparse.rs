//! Long arrays of which a launch may touch only a little, and so must not pay for the rest.

/// Below this many bytes, filling an array is quicker than mapping it.
const SHORT: usize = 256 << 10;
/// glibc may hand out a smaller block from its heap, and must then fill all of it.
const ALWAYS_MAPPED: usize = 65 << 20;

/// The address space that such an array of so many bytes takes.
pub(crate) fn mapped_for(bytes: usize) -> usize {
    if bytes < SHORT { bytes } else { bytes.max(ALWAYS_MAPPED) }
}

/// Of an integer type. It takes time and memory only where it is touched.
pub(crate) fn sparse_zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let mut zeros = vec![T::default(); mapped_for(len * size_of::<T>()) / size_of::<T>()];
    zeros.truncate(len);
    zeros
}
