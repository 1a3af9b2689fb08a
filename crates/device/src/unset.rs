//! Unset bytes that reach the host. Padding and unused tails do so in correct programs, so they are only noted. A later
//! run changes them, and the judge sees whether the program's output changes too.

use crate::{Device, Sampling};

/// Each costs a run. The last stands for all later ones too.
const MAX_GIVEN: usize = 4;
/// A float of these bytes is large but finite, so it shows in a sum and in a maximum.
const FLIPPED: u8 = 0x4B;

impl Device {
    /// The bytes at an address of the emulator's, as the host gets them.
    pub(crate) fn give_to_host(&mut self, address: u64, len: usize) -> Option<Vec<u8>> {
        self.check_seen_by_host(address, len);
        self.note_unset(address, len).or_else(|| self.emulator.read(address, len).map(<[u8]>::to_vec))
    }

    /// Answers the bytes with their unset bits changed, if this run is to change these.
    pub(crate) fn note_unset(&mut self, address: u64, len: usize) -> Option<Vec<u8>> {
        let finding = self.settings.checks.then(|| self.emulator.unset_bytes(address, len))??;
        if self.sampler.has_spoiled() {
            self.sampler.mislead_host();
            return (self.settings.sampling == Some(Sampling::Second))
                .then(|| self.with_unset_changed(address, len))?;
        }
        let given = &mut self.observed.unset_given;
        let known = given.iter().position(|it| it.variable == finding.variable);
        let index = known.unwrap_or(given.len()).min(MAX_GIVEN - 1);
        if index == given.len() {
            given.push(finding);
        }
        self.settings.changed_unset.filter(|&changed| changed == index)?;
        self.with_unset_changed(address, len)
    }

    fn with_unset_changed(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let (bytes, unset) = (self.emulator.read(address, len)?, self.emulator.unset_bits(address, len)?);
        let flipped = |bits: u8| if bits & FLIPPED == 0 { bits } else { bits & FLIPPED };
        Some(bytes.iter().zip(unset).map(|(byte, bits)| byte ^ flipped(bits)).collect())
    }

    /// What a kernel computed from an unset value is a fault whatever the host does with it.
    pub(crate) fn check_seen_by_host(&mut self, address: u64, len: usize) {
        let is_checked = self.settings.checks && !self.sampler.has_spoiled();
        if let Some(finding) = is_checked.then(|| self.emulator.check_copy_to_host(address, len)).flatten() {
            self.note(finding);
        }
    }
}
