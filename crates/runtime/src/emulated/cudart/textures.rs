//! The calls for arrays, textures and surfaces.

use warpdiff_device::{
    AddressMode, ArrayShape, ChannelFormat, Code, Command, Extent, Failure, Halt, Pitched, Reply, Resource, Sampler,
    Timing, Transfer,
};

use super::copies::rows;
use super::{Done, lacking};
use crate::emulated::Session;
use crate::emulated::link::Call;

/// The sizes of `cudaResourceDesc` and `cudaTextureDesc`, and how much of the second a sampler needs.
const RESOURCE_WORDS: u64 = 8;
const SAMPLER_WORDS: u64 = 9;
const SAMPLER_INTS: usize = 11;

impl Session {
    pub(super) fn texture_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, h, i, ..] = call.words;
        let (function, timing) = call.timed_function();
        let stream = |handle: u64| call.stream(if timing == Timing::Asynchronous { handle } else { 0 });
        let transfer = |kind: u64, handle: u64| Transfer { kind: kind as u32, stream: stream(handle), timing };
        let extent = Extent(f, g, 1);
        Some(match function {
            "cudaMallocArray" => self.create_array(a, b, [c, d, 0], e),
            // Its extent is passed on the stack.
            "cudaMalloc3DArray" => self.create_array(a, b, [g, h, i], c),
            "cudaFreeArray" => self.just(Command::FreeArray(a)),
            "cudaGetChannelDesc" => self.describe_array(b, [a, 0, 0]),
            "cudaArrayGetInfo" => self.describe_array(d, [a, b, c]),
            "cudaMemcpy2DToArray" => {
                self.in_array(a, [b, c, 0], extent).and_then(|to| self.copy(to, rows(d, e), extent, transfer(h, i)))
            }
            "cudaMemcpy2DFromArray" => {
                self.in_array(c, [d, e, 0], extent).and_then(|from| self.copy(rows(a, b), from, extent, transfer(h, i)))
            }
            "cudaMemcpy2DArrayToArray" => self.in_array(a, [b, c, 0], Extent(g, h, 1)).and_then(|to| {
                let from = self.in_array(d, [e, f, 0], Extent(g, h, 1))?;
                self.copy(to, from, Extent(g, h, 1), transfer(i, 0))
            }),
            // These three run on from one row into the next.
            "cudaMemcpyToArray" => {
                self.in_array(a, [b, c, 0], 1.into()).and_then(|to| self.copy(to, d.into(), e.into(), transfer(f, g)))
            }
            "cudaMemcpyFromArray" => self
                .in_array(b, [c, d, 0], 1.into())
                .and_then(|from| self.copy(a.into(), from, e.into(), transfer(f, g))),
            "cudaMemcpyArrayToArray" => self.in_array(a, [b, c, 0], 1.into()).and_then(|to| {
                let from = self.in_array(d, [e, f, 0], 1.into())?;
                self.copy(to, from, g.into(), transfer(h, 0))
            }),
            "cudaGetTextureObjectResourceDesc" | "cudaGetSurfaceObjectResourceDesc" => self.describe_texture(a, b, 0),
            "cudaGetTextureObjectTextureDesc" => self.describe_texture(a, b, 1),
            "cudaCreateTextureObject" if d != 0 => Err(lacking("a resource view")),
            "cudaCreateTextureObject" => self.require(c).and_then(|()| self.create_texture(a, b, Some(c))),
            "cudaCreateSurfaceObject" => self.create_texture(a, b, None),
            "cudaDestroyTextureObject" | "cudaDestroySurfaceObject" => {
                self.cudart.textures.remove(&a);
                self.just(Command::DestroyTexture(a))
            }
            _ => return None,
        })
    }

    fn channel_format(&mut self, address: u64) -> Result<ChannelFormat, Failure> {
        Ok(ChannelFormat(self.ints(address, 5)?.try_into().or(Err(Halt::HostLost))?))
    }

    fn create_array(&mut self, place: u64, format: u64, sides: [u64; 3], flags: u64) -> Done {
        let shape = ArrayShape { format: self.channel_format(format)?, sides, flags: flags as u32 };
        self.give(place, Command::CreateArray(shape))
    }

    pub(super) fn array_shape(&mut self, array: u64) -> Result<ArrayShape, Failure> {
        let Reply::Array(shape) = self.run(Command::DescribeArray(array))? else { return Err(Halt::HostLost.into()) };
        Ok(shape)
    }

    fn describe_array(&mut self, array: u64, places: [u64; 3]) -> Done {
        let ArrayShape { format, sides, flags } = self.array_shape(array)?;
        let answers =
            [format.0.map(u32::to_le_bytes).concat(), sides.map(u64::to_le_bytes).concat(), flags.to_le_bytes().into()];
        places
            .into_iter()
            .zip(answers)
            .filter(|&(place, _)| place != 0)
            .try_for_each(|(place, bytes)| self.put(place, &bytes))
    }

    pub(super) fn in_array(&mut self, array: u64, at: [u64; 3], extent: Extent) -> Result<Pitched, Failure> {
        let Reply::Pitched(place) = self.run(Command::LocateInArray { array, at, extent })? else {
            return Err(Halt::HostLost.into());
        };
        Ok(place)
    }

    fn sampler(&mut self, address: u64) -> Result<Sampler, Failure> {
        use AddressMode::{Border, Clamp, Mirror, Wrap};
        let ints = self.ints(address, SAMPLER_INTS)?;
        if ints[5] != 0 {
            return Err(lacking("an sRGB texture"));
        }
        Ok(Sampler {
            modes: std::array::from_fn(|axis| [Wrap, Clamp, Mirror, Border][ints[axis] as usize % 4]),
            is_linear: ints[3] != 0,
            normalizes: ints[4] != 0,
            border: std::array::from_fn(|channel| f32::from_bits(ints[6 + channel])),
            has_normalized_coordinates: ints[10] != 0,
        })
    }

    fn create_texture(&mut self, place: u64, description: u64, sampler: Option<u64>) -> Done {
        let words = self.words(description, RESOURCE_WORDS)?;
        let (address, format) = (words[1], self.channel_format(description.wrapping_add(16))?);
        let resource = match words[0] as u32 {
            0 => Resource::Array(address),
            1 => return Err(lacking("a mipmapped array")),
            2 => Resource::Linear { address, format, bytes: words[5] },
            3 => Resource::Pitched { address, format, width: words[5], height: words[6], pitch: words[7] },
            _ => return self.refuse(Code::InvalidValue, "there is no such type of resource"),
        };
        self.require(place)?;
        let settings = sampler.map(|address| self.words(address, SAMPLER_WORDS)).transpose()?.unwrap_or_default();
        let sampler = sampler.map(|address| self.sampler(address)).transpose()?;
        let handle = self.run(Command::CreateTexture { resource, sampler })?.value();
        self.cudart.textures.insert(handle, [words, settings]);
        self.put_words(place, &[handle])
    }

    /// Gives back one of the two descriptions from which it was made.
    fn describe_texture(&mut self, place: u64, texture: u64, which: usize) -> Done {
        match self.cudart.textures.get(&texture).map(|both| both[which].clone()) {
            Some(words) => self.put_words(place, &words),
            None => self.refuse(Code::InvalidValue, "the object was destroyed, or never made"),
        }
    }
}
