//! The calls that copy and fill.

use warpdiff_device::{Code, Command, Extent, Failure, LEGACY_STREAM, Pitched, Region, Timing, Transfer};

use super::Done;
use crate::emulated::Session;
use crate::emulated::link::Call;

// The values of `cudaMemcpyKind`.
const DEVICE_TO_DEVICE: u64 = 3;
const INFERRED: u64 = 4;
/// The size of `cudaMemcpyAttributes` in ints, and the value of `cudaMemcpySrcAccessOrderDuringApiCall`.
const BATCH_ATTRIBUTE_INTS: usize = 6;
const DURING_CALL: u32 = 2;

pub(super) fn rows(address: u64, pitch: u64) -> Pitched {
    Pitched { address, pitch, slice: 0 }
}

/// From a `cudaPos` and the `cudaPitchedPtr` after it.
fn in_box(words: &[u64], height: u64) -> Pitched {
    let (x, y, z, start, pitch, rows) = (words[0], words[1], words[2], words[3], words[4], words[6]);
    let slice = pitch.saturating_mul(if rows == 0 { height } else { rows });
    let offset = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
    Pitched { address: start.saturating_add(offset), pitch, slice }
}

impl Session {
    pub(super) fn copy_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, ..] = call.words;
        let (function, timing) = call.timed_function();
        // The twin that takes a stream has it as its last argument.
        let stream = |handle: u64| call.stream(if timing == Timing::Asynchronous { handle } else { 0 });
        let transfer = |kind: u64, handle: u64| Transfer { kind: kind as u32, stream: stream(handle), timing };
        let fill = |to, value: u64, extent, handle| Command::Fill {
            to,
            pattern: [value as u8; 4],
            extent,
            stream: stream(handle),
            timing,
        };
        Some(match function {
            "cudaMemcpy" => self.copy(a.into(), b.into(), c.into(), transfer(d, e)),
            "cudaMemcpy2D" if f == 1 && [b, d].iter().any(|pitch| (1..e).contains(pitch)) => {
                self.refuse(Code::InvalidValue, "the row is wider than a pitch")
            }
            "cudaMemcpy2D" => self.copy(rows(a, b), rows(c, d), Extent(e, f, 1), transfer(g, h)),
            "cudaMemcpy3D" => self.fields(a).and_then(|words| self.copy_3d(&words, transfer(words[19], b))),
            "cudaMemcpyPeer" => self
                .require_device(b)
                .and_then(|_| self.require_device(d))
                .and_then(|_| self.copy(a.into(), c.into(), e.into(), transfer(DEVICE_TO_DEVICE, f))),
            // Its structure has a device after each side, and no kind.
            "cudaMemcpy3DPeer" => self.fields::<21>(a).and_then(|words| {
                self.require_device(words[8])?;
                self.require_device(words[17])?;
                let plain = std::array::from_fn(|at| words[(at + (at / 8).min(2)).min(20)]);
                self.copy_3d(&plain, transfer(DEVICE_TO_DEVICE, b))
            }),
            "cudaMemcpyBatch" => self.copy_batch(
                [a, b, c],
                d,
                (e, g),
                transfer(INFERRED, if self.runtime_version < 13_000 { i } else { h }),
            ),
            "cudaMemcpyToSymbol" => self.variable(a).and_then(|variable| {
                let from = Region { address: b, size: c };
                self.just(Command::CopyToVariable { variable, offset: d, from, transfer: transfer(e, f) })
            }),
            "cudaMemcpyFromSymbol" => self.variable(b).and_then(|variable| {
                let to = Region { address: a, size: c };
                self.just(Command::CopyFromVariable { variable, offset: d, to, transfer: transfer(e, f) })
            }),
            "cudaMemset" => self.just(fill(a.into(), b, c.into(), d)),
            "cudaMemset2D" => self.just(fill(rows(a, b), c, Extent(d, e, 1), f)),
            // Its two structures are passed on the stack.
            "cudaMemset3D" => self.just(fill(in_box(&[0, 0, 0, g, h, i, j], l), a, Extent(k, l, m), b)),
            _ => return None,
        })
    }

    pub(in crate::emulated) fn copy(&mut self, to: Pitched, from: Pitched, extent: Extent, transfer: Transfer) -> Done {
        self.just(Command::Copy { to, from, extent, transfer })
    }

    fn copy_3d(&mut self, words: &[u64; 20], transfer: Transfer) -> Done {
        if words[16..19].contains(&0) {
            return Ok(());
        }
        let (to, from, extent) = self.boxes(words)?;
        self.copy(to, from, extent, transfer)
    }

    /// The destination, the source and the extent in a `cudaMemcpy3DParms`.
    pub(super) fn boxes(&mut self, words: &[u64; 20]) -> Result<(Pitched, Pitched, Extent), Failure> {
        // Where there is an array, its side of the copy and the extent count texels.
        let texel = match words[0].max(words[8]) {
            0 => 1,
            array => self.array_shape(array)?.texel_size(),
        };
        let extent @ Extent(width, height, depth) = Extent(words[16].saturating_mul(texel), words[17], words[18]);
        let mut side = |words: &[u64]| match *words {
            [array, _, _, _, pointer, ..] if (array == 0) == (pointer == 0) => {
                self.refuse(Code::InvalidValue, "each side needs an array or a pointer, and not both")
            }
            [0, x, y, _, _, pitch, _, rows, ..] => match () {
                () if (height > 1 || depth > 1) && width > pitch || depth > 1 && height > rows => self.refuse(
                    Code::InvalidPitchValue,
                    &format!("{width} bytes by {height} rows are more than a slice of {pitch} by {rows}"),
                ),
                () if pitch > 0 && x.saturating_add(width) > pitch || rows > 0 && y.saturating_add(height) > rows => {
                    self.refuse(
                        Code::InvalidValue,
                        &format!("{width} bytes by {height} rows from ({x}, {y}) leave a slice of {pitch} by {rows}"),
                    )
                }
                () => Ok(in_box(&words[1..], height)),
            },
            _ => self.in_array(words[0], [words[1].saturating_mul(texel), words[2], words[3]], extent),
        };
        let (from, to) = (side(words)?, side(&words[8..])?);
        Ok((to, from, extent))
    }

    fn copy_batch(
        &mut self,
        [to, from, sizes]: [u64; 3],
        count: u64,
        (attributes, kinds): (u64, u64),
        transfer: Transfer,
    ) -> Done {
        if count == 0 || !(1..=count).contains(&kinds) || transfer.stream == LEGACY_STREAM {
            return self.refuse(
                Code::InvalidValue,
                "a batch needs copies, attributes, and a stream other than the legacy one",
            );
        }
        let (to, from, sizes) = (self.words(to, count)?, self.words(from, count)?, self.words(sizes, count)?);
        let attributes = self.ints(attributes, kinds as usize * BATCH_ATTRIBUTE_INTS)?;
        (0..to.len()).try_for_each(|at| self.copy(to[at].into(), from[at].into(), sizes[at].into(), transfer))?;
        // Such a source may be changed as soon as the call returns.
        if attributes.chunks(BATCH_ATTRIBUTE_INTS).any(|it| it[0] == DURING_CALL) {
            self.just(Command::SynchronizeStream(transfer.stream))?;
        }
        Ok(())
    }
}
