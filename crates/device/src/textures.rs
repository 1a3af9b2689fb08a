//! CUDA arrays, and texture and surface objects. An array is an allocation like any other, with its rows end to end.

use std::collections::HashMap;

use warpdiff_emulator::TextureObject;
use warpdiff_isa::texture::{Channel, Image, Sampler, Texel};

use crate::error::{Result, refuse};
use crate::{Code, Device, Extent, Halt, Host, Pitched, Space};

// The flags of `cudaMalloc3DArray`.
const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;
const KNOWN_FLAGS: u32 = 15;
const TEXTURE_ALIGNMENT: u64 = 512;
const PITCH_ALIGNMENT: u64 = 32;
const MAX_LINEAR_TEXELS: u64 = 1 << 28;

/// A `cudaChannelFormatDesc`: the bits of each channel, and their kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelFormat(pub [u32; 5]);

/// As it was asked for. A side of zero is a dimension that it lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArrayShape {
    pub format: ChannelFormat,
    pub sides: [u64; 3],
    pub flags: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Resource {
    Array(u64),
    Linear { address: u64, format: ChannelFormat, bytes: u64 },
    Pitched { address: u64, format: ChannelFormat, width: u64, height: u64, pitch: u64 },
}

#[derive(Default)]
pub(crate) struct Arrays(HashMap<u64, (ArrayShape, Image)>);

impl ChannelFormat {
    fn texel(self) -> Result<Texel> {
        let Self([bits @ .., kind]) = self;
        let channels = bits.iter().take_while(|&&it| it == bits[0]).count();
        let is_valid = matches!(channels, 1 | 2 | 4) && bits[channels..].iter().all(|&it| it == 0);
        let kind = match (kind, bits[0]) {
            (0, 8 | 16 | 32) if is_valid => Channel::Signed,
            (1, 8 | 16 | 32) if is_valid => Channel::Unsigned,
            (2, 16 | 32) if is_valid => Channel::Float,
            (..=3, _) => return refuse(Code::InvalidChannelDescriptor, "a texel has 1, 2 or 4 channels of one size"),
            _ => return Err(Halt::Unsupported(format!("the emulator lacks the channel format of kind {kind}")).into()),
        };
        Ok(Texel { kind, channels, bytes: bits[0] as usize / 8 })
    }
}

impl ArrayShape {
    /// The bytes of a texel.
    pub fn texel_size(&self) -> u64 {
        self.format.0[..4].iter().map(|&bits| u64::from(bits) / 8).sum()
    }

    fn check(&self) -> Result {
        let ([width, height, depth], is_layered) = (self.sides, self.flags & LAYERED != 0);
        let most = match (self.flags & CUBEMAP != 0, is_layered) {
            (true, _) if width != height || depth % 6 != 0 || depth == 0 => [0; 3],
            (true, false) => [1 << 15, 1 << 15, 6],
            (_, true) if depth > 0 => [1 << 15, 1 << 15, 2048],
            (false, false) if depth == 0 => [1 << 17, 1 << 16, 0],
            (false, false) if height > 0 => [1 << 14, 1 << 14, 1 << 15],
            _ => [0; 3],
        };
        match width > 0
            && self.flags & !KNOWN_FLAGS == 0
            && self.sides.iter().zip(most).all(|(&side, most)| side <= most)
        {
            true => Ok(()),
            false => refuse(
                Code::InvalidValue,
                format!("there is no array of {:?} with the flags {}", self.sides, self.flags),
            ),
        }
    }
}

impl Arrays {
    pub fn get(&self, handle: u64) -> Result<&(ArrayShape, Image)> {
        Ok(self
            .0
            .get(&handle)
            .ok_or_else(|| Code::InvalidResourceHandle.because("the array was freed, or never made"))?)
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.0.values().map(|(_, image)| image.address)
    }

    pub fn retain(&mut self, is_live: impl Fn(u64) -> bool) {
        self.0.retain(|_, (_, image)| is_live(image.address));
    }

    /// Where a copy starts in an array. Its first coordinate and its first side count bytes.
    pub fn locate(&self, handle: u64, at: [u64; 3], Extent(width, height, depth): Extent) -> Result<Pitched> {
        let (_, image) = self.get(handle)?;
        let sides = [image.pitch, image.sizes[1], image.sizes[2]].map(|side| side as u64);
        if (0..3).any(|axis| at[axis].saturating_add([width, height, depth][axis]) > sides[axis]) {
            let why = format!("{width} bytes by {height} by {depth} from {at:?} leave an array of {sides:?}");
            return refuse(Code::InvalidValue, why);
        }
        let (pitch, slice) = (sides[0], sides[0] * sides[1]);
        Ok(Pitched { address: image.address + at[0] + at[1] * pitch + at[2] * slice, pitch, slice })
    }
}

impl Device {
    pub(crate) fn create_array(&mut self, shape: ArrayShape, host: &mut dyn Host) -> Result<u64> {
        let texel = shape.format.texel()?;
        shape.check()?;
        let sizes = shape.sides.map(|side| side.max(1) as usize);
        let address =
            self.allocate(Space::Device, (sizes.iter().product::<usize>() * texel.size()) as u64, None, host)?;
        let handle = self.new_handle();
        self.arrays.0.insert(handle, (shape, Image { address, texel, sizes, pitch: sizes[0] * texel.size() }));
        Ok(handle)
    }

    pub(crate) fn free_array(&mut self, handle: u64, host: &mut dyn Host) -> Result {
        if handle != 0 {
            self.free(Space::Device, self.arrays.get(handle)?.1.address, host)?;
            self.arrays.0.remove(&handle);
        }
        Ok(())
    }

    fn image_of(&self, resource: Resource) -> Result<Image> {
        let (address, texel, width, height, pitch) = match resource {
            Resource::Array(handle) => return Ok(self.arrays.get(handle)?.1),
            Resource::Linear { address, format, bytes } => {
                (address, format.texel()?, bytes / format.texel()?.size() as u64, 1, 0)
            }
            Resource::Pitched { address, format, width, height, pitch } => {
                (address, format.texel()?, width, height, pitch)
            }
        };
        let has_rows = matches!(resource, Resource::Pitched { .. });
        let why = match () {
            () if self.allocations.around(address).is_none() => "is in no allocation".into(),
            () if !address.is_multiple_of(TEXTURE_ALIGNMENT) => format!("is not aligned to {TEXTURE_ALIGNMENT} bytes"),
            () if width > if has_rows { 1 << 17 } else { MAX_LINEAR_TEXELS } || height > 65_000 => {
                "is too large".into()
            }
            () if !pitch.is_multiple_of(PITCH_ALIGNMENT) || pitch >= 1 << 21 => {
                format!("needs a pitch that is a multiple of {PITCH_ALIGNMENT}, below 2^21")
            }
            () => {
                return Ok(Image {
                    address,
                    texel,
                    sizes: [width, height, 1].map(|side| side.max(1) as usize),
                    pitch: pitch as usize,
                });
            }
        };
        refuse(Code::InvalidValue, format!("the texture's memory {why}"))
    }

    /// Without a sampler it is a surface.
    pub(crate) fn create_texture(&mut self, resource: Resource, sampler: Option<Sampler>) -> Result<u64> {
        let image = self.image_of(resource)?;
        let is_float = image.texel.kind == Channel::Float;
        match sampler {
            None if !matches!(resource, Resource::Array(_)) => {
                return refuse(Code::InvalidValue, "a surface needs an array");
            }
            Some(it) if it.is_linear && !is_float && (!it.normalizes || image.texel.bytes == 4) => {
                return refuse(
                    Code::InvalidFilterSetting,
                    "a linear filter gives floats, so integers must be read as normalized",
                );
            }
            Some(it) if it.normalizes && (is_float || image.texel.bytes == 4) => {
                return refuse(
                    Code::InvalidNormSetting,
                    "only integers of 8 and 16 bits can be read as normalized floats",
                );
            }
            _ => {}
        }
        let handle = self.new_handle();
        self.emulator.set_texture(handle, Some(TextureObject { image, sampler }));
        Ok(handle)
    }

    /// Kernels that are already queued keep it, as on a card.
    pub(crate) fn destroy_texture(&mut self, handle: u64, host: &mut dyn Host) -> Result {
        self.run_pending(None, host)?;
        self.emulator.set_texture(handle, None);
        Ok(())
    }
}
