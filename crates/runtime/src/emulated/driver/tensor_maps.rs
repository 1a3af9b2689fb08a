//! The calls that make tensor maps.

use warpdiff_device::{Code, Command, Failure, Halt, MAX_RANK, MapRequest, MapShape, Reply};

use super::Done;
use crate::emulated::Session;
use crate::emulated::link::Call;

const MAP_ALIGNMENT: u64 = 64;

impl Session {
    pub(super) fn tensor_map_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, ..] = call.words;
        Some(match call.function() {
            "cuTensorMapEncodeTiled" => self.encode_map(&call.words, false),
            "cuTensorMapEncodeIm2col" => self.encode_map(&call.words, true),
            "cuTensorMapReplaceAddress" => self.replace_address(a, b),
            _ => return None,
        })
    }

    fn require_map(&mut self, place: u64) -> Done {
        match place.is_multiple_of(MAP_ALIGNMENT) {
            true => self.require(place),
            false => self.refuse(Code::InvalidValue, "a tensor map must be aligned to 64 bytes"),
        }
    }

    fn map_shape(&mut self, words: &[u64], rank: usize, is_im2col: bool) -> Result<MapShape, Failure> {
        if !is_im2col {
            return Ok(MapShape::Tiled(self.ints(words[0], rank)?));
        }
        let mut corner = |address| {
            Ok::<_, Failure>(self.ints(address, rank.saturating_sub(2))?.into_iter().map(u32::cast_signed).collect())
        };
        Ok(MapShape::Im2col {
            lower: corner(words[0])?,
            upper: corner(words[1])?,
            channels: words[2] as u32,
            pixels: words[3] as u32,
        })
    }

    fn encode_map(&mut self, words: &[u64], is_im2col: bool) -> Done {
        self.require_map(words[0])?;
        // The lists of an impossible rank are not read.
        let rank = Some(words[2] as u32 as usize).filter(|&rank| rank <= MAX_RANK).unwrap_or(0);
        let rest = &words[if is_im2col { 10 } else { 7 }..];
        self.require(words[4])?;
        if rank > 1 {
            self.require(words[5])?;
        }
        let request = MapRequest {
            element: words[1] as u32,
            address: words[3],
            sizes: self.link.read_words(words[4], rank)?,
            strides: self.link.read_words(words[5], rank.saturating_sub(1))?,
            shape: self.map_shape(&words[6..], rank, is_im2col)?,
            steps: self.ints(rest[0], rank)?,
            interleave: rest[1] as u32,
            swizzle: rest[2] as u32,
            promotion: rest[3] as u32,
            fill: rest[4] as u32,
        };
        let Reply::TensorMap(map) = self.run(Command::EncodeTensorMap(&request))? else {
            return Err(Halt::HostLost.into());
        };
        self.put(words[0], &map.0)
    }

    /// The address is a map's first word.
    fn replace_address(&mut self, place: u64, address: u64) -> Done {
        self.require_map(place)?;
        match address.is_multiple_of(16) {
            true => self.put(place, &address.to_le_bytes()),
            false => self.refuse(Code::InvalidValue, "the address must be a multiple of 16"),
        }
    }
}
