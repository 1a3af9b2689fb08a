//! The shim's own calls, which stand in for what a Python package does inside itself.

use warpdiff_device::{Code, Command, Failure, Halt, Host, Operand, Region, Routine};

use super::cudart::Done;
use super::link::Call;
use super::{Session, driver};

const MAX_WORDS: u64 = 1 << 20;
const MAX_PACKED: u64 = 1 << 30;
const MAX_NAME: usize = 100;

impl Session {
    pub(super) fn package_call(&mut self, call: &Call) -> Done {
        let [a, b, c, d, ..] = call.words;
        match call.name.as_str() {
            "warpdiffFetch" => self.just(Command::Fetch { from: Region { address: b, size: c }, to: a }),
            "warpdiffPerform" => self.perform(a, call.stream(b), c, d),
            "warpdiffRelease" => self.just(Command::Release(a)),
            "warpdiffFinish" => {
                self.caller.function = "the end of the script".into();
                self.just(Command::Synchronize)
            }
            "warpdiffSymbol" => {
                let name = self.link.read_string(a)?;
                self.put(c, driver::symbol(&name[..name.floor_char_boundary(MAX_NAME)], b as u32).as_bytes())
            }
            "warpdiffStaticRuntime" => {
                let library = self.link.read_string(a)?;
                let library = &library[..library.floor_char_boundary(MAX_NAME)];
                let why =
                    format!("{library} has its own copy of the CUDA runtime, which works only with NVIDIA's driver");
                Err(Halt::Unsupported(why).into())
            }
            _ => self.refuse(Code::InvalidValue, "there is no such call"),
        }
    }

    /// Each operand is its address, the size of an element, the host's address of its new elements or 0, the number of its
    /// axes, and each one's count and stride.
    fn perform(&mut self, name: u64, stream: u64, words: u64, count: u64) -> Done {
        let name = self.link.read_string(name)?;
        self.caller.function = name[..name.floor_char_boundary(MAX_NAME)].into();
        let words = self.link.read_words(words, count.min(MAX_WORDS) as usize)?;
        let (mut rest, mut operands) = (&words[..], Vec::new());
        while let [address, element @ 1..=16, packed, axes @ ..=64, ref after @ ..] = *rest {
            let (axes, after) = after.split_at_checked(2 * axes as usize).ok_or(Halt::HostLost)?;
            let axes = axes.chunks(2).map(|axis| (axis[0], axis[1].cast_signed())).collect();
            let operand = Operand { start: 0, role: "an array".into(), address, element, alignment: 1, axes };
            operands.push((self.results(&operand, packed)?, operand));
            rest = after;
        }
        let routine = Routine::new(move |workspace| {
            operands.iter().try_for_each(|(results, operand)| match results {
                Some(packed) => workspace.write(operand, packed.clone()),
                None => workspace.touch(operand),
            })
        });
        self.just(Command::Compute { routine, stream })
    }

    fn results(&mut self, operand: &Operand, packed: u64) -> Result<Option<Vec<u8>>, Failure> {
        let size = operand.count().saturating_mul(operand.element);
        if packed == 0 {
            return Ok(None);
        } else if size > MAX_PACKED {
            return Err(Halt::TooHeavy(format!("{} is beyond the emulator's budget", self.caller.function)).into());
        }
        self.capture.note_use(operand.address);
        Ok(Some(self.link.read(Region { address: packed, size })?))
    }
}
