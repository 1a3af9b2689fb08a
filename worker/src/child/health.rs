//! Checks a card with a kernel whose answer is known. It is PTX, so it needs no toolkit.

use std::time::Duration;

use warpdiff_cuda::{Card, GpuRequest, Image, JitOptions};
use warpdiff_repro::{Argument, Buffer, BufferRole, Bytes, Invocation, Pointer};

use super::Children;

const BLOCK: u32 = 256;
/// Enough to reach every multiprocessor of the largest card.
const BLOCKS: u32 = 1024;

impl Children {
    /// Runs the known kernel in a context of its own, and says what went wrong if anything did.
    pub fn check_card(&self, card: &Card) -> Result<(), String> {
        let input = |index: u32| index.wrapping_mul(0x9E37_79B1) ^ 0x5555_AAAA;
        let expected = words(|index| input(index ^ (BLOCK - 1)).wrapping_mul(2 * index + 1));
        let invocation = Invocation {
            grid: [BLOCKS, 1, 1],
            block: [BLOCK, 1, 1],
            arguments: vec![Argument { bytes: vec![0; 8], pointers: vec![Pointer { at: 0, buffer: 0, offset: 0 }] }],
            buffers: vec![Buffer { name: "words".into(), contents: words(input), role: BufferRole::Input }],
            ..Invocation::default()
        };
        let outcome = self.gpu(card).run(&GpuRequest {
            image: Image::Ptx(include_str!("health.ptx").into(), JitOptions::default()),
            entry: "health".into(),
            symbols: Vec::new(),
            invocation,
            repeat: 2,
            timeout: Duration::from_secs(30),
        });
        match (outcome.failure, &outcome.results[..]) {
            (Some(failure), _) => Err(format!("{} could not run a known kernel: {failure}", card.name)),
            (None, [(buffers, _)]) if *buffers == [expected] => Ok(()),
            _ => Err(format!("{} gave a wrong answer for a known kernel", card.name)),
        }
    }
}

fn words(word: impl Fn(u32) -> u32) -> Bytes {
    (0..BLOCKS * BLOCK).flat_map(|index| word(index).to_le_bytes()).collect::<Vec<_>>().into()
}
