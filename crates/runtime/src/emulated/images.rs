//! Finds the PTX in what a process gives the driver to load. All of it is hostile.
//!
//! An image is PTX, a fatbin, or a cubin. A cubin has no PTX of its own, so the shim makes those that are compiled under
//! it carry theirs: the padding of the ELF header then has a `W` and the offset of the text, in which form feeds part the
//! units that were linked.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};
use warpdiff_device::{Halt, Host, Region, Usage};
use warpdiff_syntax::ptx::directive;

use super::link::Link;

const FATBIN_WRAPPER: u32 = 0x4662_43B1;
const FATBIN: u32 = 0xBA55_ED50;
const ELF: u32 = 0x464C_457F;
const PTX_ENTRY: u16 = 1;
const ENTRY_BYTES: u64 = 64;
const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;
// The flags of an entry.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
// The attributes in a cubin's `.nv.info`.
const FRAME_SIZE: u8 = 0x11;
const REGISTER_COUNT: u8 = 0x2F;

pub(super) enum Image {
    /// Its units of PTX, and what the assembler said of each kernel.
    Ptx(Vec<String>, HashMap<String, Usage>),
    MachineCode,
    Invalid,
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(|rest| rest.first_chunk()).copied().unwrap_or([0; N])
}

fn int(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(bytes, at))
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(field(bytes, at))
}

fn read(link: &mut Link, address: u64, size: u64) -> Result<Vec<u8>, Halt> {
    if size > MAX_BYTES {
        return Err(Halt::TooHeavy(format!("a module has more than the emulator's {} MiB", MAX_BYTES >> 20)));
    }
    link.read(Region { address, size })
}

impl Image {
    /// Of a fatbin, the PTX for the newest target that a card of `sm` runs.
    pub fn read(link: &mut Link, address: u64, sm: u32) -> Result<Self, Halt> {
        let start = read(link, address, 16)?;
        Ok(match int(&start, 0) {
            FATBIN_WRAPPER => fatbin(link, word(&start, 8), sm)?,
            FATBIN => fatbin(link, address, sm)?,
            ELF if start[11] == b'W' => {
                let size = u64::from(int(&start, 12));
                let usage = usage(&read(link, address, size)?).unwrap_or_default();
                Self::Ptx(
                    link.read_string(address.wrapping_add(size))?.split('\x0C').map(String::from).collect(),
                    usage,
                )
            }
            _ if start[0] == 0x7F || start.starts_with(b"!<arch>") => Self::MachineCode,
            _ => Some(link.read_string(address)?)
                .filter(|text| directive(text, ".version").is_some())
                .map_or(Self::Invalid, Self::of_text),
        })
    }

    pub fn of_text(ptx: String) -> Self {
        Self::Ptx(vec![ptx], HashMap::new())
    }
}

fn fatbin(link: &mut Link, address: u64, sm: u32) -> Result<Image, Halt> {
    let header = read(link, address, 16)?;
    if int(&header, 0) != FATBIN {
        return Ok(Image::Invalid);
    }
    let mut at = address.wrapping_add(u16::from_le_bytes(field(&header, 6)).into());
    let (end, mut entries) = (at.saturating_add(word(&header, 8)), Vec::new());
    while at.saturating_add(ENTRY_BYTES) <= end && entries.len() < MAX_ENTRIES {
        let entry = read(link, at, ENTRY_BYTES)?;
        let payload = at.saturating_add(int(&entry, 4).into());
        at = payload.saturating_add(word(&entry, 8));
        entries.push((entry, payload));
    }
    let fitting = entries.iter().filter(|(it, _)| u16::from_le_bytes(field(it, 0)) == PTX_ENTRY && int(it, 28) <= sm);
    let Some((entry, payload)) = fitting.max_by_key(|(it, _)| int(it, 28)) else { return Ok(Image::MachineCode) };
    let (flags, whole) = (word(entry, 40), word(entry, 56).min(MAX_BYTES) as usize);
    let stored = read(link, *payload, if flags & (LZ4 | ZSTD) == 0 { word(entry, 8) } else { int(entry, 16).into() })?;
    let bytes = match flags {
        _ if flags & ZSTD != 0 => zstd::bulk::decompress(&stored, whole).ok(),
        _ if flags & LZ4 != 0 => lz4_flex::block::decompress(&stored, whole).ok(),
        _ => Some(stored),
    };
    let text = bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned());
    Ok(text.map_or(Image::MachineCode, Image::of_text))
}

/// Each attribute is a format, a kind, and either a value or the length of one that follows.
fn usage(cubin: &[u8]) -> Option<HashMap<String, Usage>> {
    const HAS_LENGTH: u8 = 4;
    let file = object::File::parse(cubin).ok()?;
    let (mut rest, mut all) = (file.section_by_name(".nv.info")?.data().ok()?, HashMap::<String, Usage>::new());
    while let [format, kind, low, high, ref after @ ..] = *rest {
        let value;
        (value, rest) =
            after.split_at_checked(if format == HAS_LENGTH { u16::from_le_bytes([low, high]).into() } else { 0 })?;
        if let FRAME_SIZE | REGISTER_COUNT = kind {
            let name = file.symbol_by_index(SymbolIndex(int(value, 0) as usize)).ok()?.name().ok()?.to_owned();
            let usage = all.entry(name).or_default();
            *if kind == FRAME_SIZE { &mut usage.frame } else { &mut usage.registers } = int(value, 4);
        }
    }
    Some(all)
}
