//! Programs that do not fit a small budget: loops that are replayed, and kernels that are sampled.

use warpdiff_emulator::{Finding, FindingKind};

use crate::*;

const BLOCKS: u64 = 64;
/// A block of `slow` takes about 3,000.
const ONE_LAUNCH: u64 = 200_000;
/// `slow` sets `to[block]` to `from[0] + 1`, and `put` sets `to[from[1] - 1]`.
const KERNELS: &str = "
    .entry slow(.param .u64 to, .param .u64 from) { .reg .u64 %a<3>; .reg .u32 %v<3>; .reg .pred %p;
      mov.u32 %v0, 0; turn: add.u32 %v0, %v0, 1; setp.lt.u32 %p, %v0, 1000; @%p bra turn;
      ld.param.u64 %a0, [to]; ld.param.u64 %a1, [from]; mov.u32 %v1, %ctaid.x; mad.wide.u32 %a2, %v1, 4, %a0;
      ld.global.u32 %v2, [%a1]; add.u32 %v2, %v2, 1; st.global.u32 [%a2], %v2; ret; }
    .entry put(.param .u64 to, .param .u64 from) { .reg .u64 %a<3>; .reg .u32 %v;
      ld.param.u64 %a0, [to]; ld.param.u64 %a1, [from]; ld.global.u32 %v, [%a1+4]; sub.u32 %v, %v, 1;
      mad.wide.s32 %a2, %v, 4, %a0; st.global.u32 [%a2], 1; ret; }";

impl Process {
    fn filled(&mut self, ints: u64, value: u32) -> u64 {
        let address = self.allocate(4 * ints);
        self.fill(address, ints, value);
        address
    }

    fn fill(&mut self, address: u64, ints: u64, value: u32) {
        let (to, extent, timing) = (address.into(), (4 * ints).into(), Timing::Asynchronous);
        self.send(Command::Fill { to, pattern: value.to_le_bytes(), extent, stream: LEGACY_STREAM, timing });
    }

    fn launch(&mut self, name: &str, blocks: u64, to: u64, from: u64) -> Result<Reply, Failure> {
        let configuration = Configuration { grid: [blocks as u32, 1, 1], block: [1; 3], ..Configuration::default() };
        let kernel = self.kernel(name);
        self.attempt(Command::Launch { kernel, configuration, parameters: words(&[to, from]), stream: LEGACY_STREAM })
    }
}

#[test]
fn a_loop_on_unchanged_inputs_costs_one_launch_and_any_change_is_seen() {
    for clears in [false, true] {
        let mut process = Process::new(KERNELS, |it| it.fuel = ONE_LAUNCH + 30 * 5100);
        let (to, from) = (process.allocate(4 * BLOCKS), process.filled(1, 6));
        for _ in 0..20 {
            if clears {
                process.fill(to, BLOCKS, 0);
            }
            process.launch("slow", BLOCKS, to, from).unwrap();
            assert_eq!(process.int_at(to + 4 * (BLOCKS - 1)), 7);
        }
        process.fill(from, 1, 8);
        assert!(matches!(process.launch("slow", BLOCKS, to, from), Err(Failure::Halt(Halt::TooHeavy(_)))));
    }
    let mut process = Process::new(KERNELS, |_| ());
    let counter = process.filled(BLOCKS, 0);
    for turn in 1..=6 {
        process.launch("slow", BLOCKS, counter, counter).unwrap();
        assert_eq!(process.int_at(counter), turn);
    }
}

/// Runs the program twice as the worker does, and answers the findings that count.
fn sampled(program: impl Fn(&mut Process)) -> (Sample, Vec<FindingKind>) {
    let [first, second] = [Sampling::First, Sampling::Second].map(|sampling| {
        let mut process = Process::new(KERNELS, |it| (it.fuel, it.sampling) = (ONE_LAUNCH, Some(sampling)));
        program(&mut process);
        process.device.into_observed().sample.unwrap()
    });
    let kinds = first.confirmed(Some(&second)).0.iter().map(|finding: &Finding| finding.kind).collect();
    (first, kinds)
}

#[test]
fn the_last_block_of_a_heavy_kernel_is_checked() {
    for (ints, want) in [(BLOCKS, vec![]), (BLOCKS - 1, vec![FindingKind::OutOfBounds])] {
        let (sample, kinds) = sampled(|process| {
            let (to, from) = (process.allocate(4 * ints), process.filled(1, 0));
            process.launch("slow", BLOCKS, to, from).unwrap();
        });
        assert_eq!(kinds, want);
        assert!((1..BLOCKS / 4).contains(&sample.coverage[0].checked_blocks), "{sample:?}");
    }
}

#[test]
fn what_skipped_blocks_leave_convicts_no_later_kernel_and_an_independent_fault_still_shows() {
    // The index is 0 once `slow` has run, and -1 where its block was skipped.
    let after_slow = |process: &mut Process| {
        let (ones, zero) = (process.filled(BLOCKS, 0), process.filled(1, 0));
        process.launch("slow", BLOCKS, ones, zero).unwrap();
        ones + 2 * BLOCKS
    };
    let (sample, kinds) = sampled(|process| {
        let (middle, single) = (after_slow(process), process.allocate(4));
        process.launch("put", 1, single, middle).unwrap();
        process.send(Command::Synchronize);
    });
    assert_eq!((kinds, sample.coverage[1].checked_blocks), (vec![], 0));

    let (_, kinds) = sampled(|process| {
        let (middle, single, pinned) = (after_slow(process), process.allocate(4), process.send(pinned_ints()));
        process.send(copy(pinned, middle));
        process.launch("put", 1, single, pinned).unwrap();
    });
    assert_eq!(kinds, []);

    // The host takes the index from the device, or has a wrong one of its own.
    for (own_index, want) in [(None, vec![]), (Some(2), vec![FindingKind::OutOfBounds])] {
        let (sample, kinds) = sampled(|process| {
            let (middle, single, pinned) = (after_slow(process), process.allocate(4), process.send(pinned_ints()));
            process.send(copy(pinned, middle));
            let index = process.filled(2, own_index.unwrap_or(process.int_at(pinned)));
            process.launch("put", 1, single, index).unwrap();
        });
        assert!(sample.needs_second_run() && kinds == want, "{sample:?}");
    }
}

fn copy(to: u64, from: u64) -> Command<'static> {
    let transfer = Transfer { kind: 4, stream: LEGACY_STREAM, timing: Timing::Synchronous };
    Command::Copy { to: to.into(), from: from.into(), extent: 8.into(), transfer }
}

fn pinned_ints() -> Command<'static> {
    Command::Allocate { space: Space::Pinned, size: 8, name: None }
}

#[test]
fn a_library_call_that_is_too_heavy_is_skipped_and_the_kernels_after_it_are_checked() {
    let (sample, kinds) = sampled(|process| {
        let routine = Routine::new(|workspace| workspace.spend(u64::MAX));
        process.send(Command::Compute { routine, stream: LEGACY_STREAM });
        let (single, index) = (process.allocate(4), process.filled(2, 2));
        process.launch("put", 1, single, index).unwrap();
    });
    assert_eq!((kinds, sample.coverage[0].checked_blocks), (vec![FindingKind::OutOfBounds], 0));
}
