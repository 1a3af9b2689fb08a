//! The race checker against happens-before itself, worked out for every pair of accesses of random programs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpdiff_emulator::{FindingKind, Schedule, Split};

use crate::support::{parse, run};

const BLOCKS: u32 = 3;
const BLOCK: u32 = 72;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Read,
    /// Of a value that no other write has.
    Write,
    WriteOf(u32),
    Atomic,
    BlockAtomic,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// By the threads of the grid from `first` on, `count` of them `stride` apart, each `spread` elements after the last.
    Access {
        action: Action,
        shared: bool,
        /// The bytes in an element.
        size: u32,
        element: u32,
        spread: u32,
        first: u32,
        count: u32,
        stride: u32,
    },
    SyncBlock,
    SyncWarp,
}

/// Stores of different sizes are never held to be of one value, so those of a program have one size.
fn step(store_size: u32) -> impl Strategy<Value = Step> {
    let action = prop_oneof![3 => Just(Action::Read), 1 => Just(Action::Write), 2 => (1..3u32).prop_map(Action::WriteOf), 1 => Just(Action::Atomic), 1 => Just(Action::BlockAtomic)];
    let first = prop_oneof![0..3u32, 0..BLOCK, 0..BLOCKS * BLOCK];
    let count = prop_oneof![3 => Just(1), 1 => 2..40u32, 1 => Just(BLOCKS * BLOCK)];
    let stride = prop::sample::select(&[1, 32, BLOCK][..]);
    let access = (
        action,
        any::<bool>(),
        prop::sample::select(vec![store_size, store_size, 1, 4, 4, 16]),
        0..2u32,
        0..2u32,
        first,
        count,
        stride,
    )
        .prop_map(move |(action, shared, size, element, spread, first, count, stride)| Step::Access {
            action,
            shared,
            size: match action {
                Action::Read => size,
                Action::Write => size.max(4),
                Action::WriteOf(_) => store_size,
                _ => 4,
            },
            element,
            spread,
            first,
            count,
            stride,
        });
    prop_oneof![5 => access, 2 => Just(Step::SyncBlock), 1 => Just(Step::SyncWarp)]
}

fn ptx(steps: &[Step]) -> String {
    let code = steps.iter().enumerate().map(|(at, step)| match *step {
        Step::SyncBlock => "bar.sync 0;\n".into(),
        Step::SyncWarp => "bar.warp.sync -1;\n".into(),
        Step::Access { action, shared, size, element, spread, first, count, stride } => {
            let access = match action {
                Action::Read if size == 16 => "ld.v4.u32 {value, x, y, z}, [address]; lop3.b32 x, x, y, z, 1".into(),
                Action::Write if size == 16 => "st.v4.u32 [address], {value, value, value, value}".into(),
                Action::Read => format!("ld.u{} value, [address]", 8 * size),
                Action::Write => "st.u32 [address], value".into(),
                Action::WriteOf(byte) => format!("st.u{} [address], {}", 8 * size, byte * 0x0101_0101),
                Action::Atomic => "red.add.u32 [address], 4096".into(),
                Action::BlockAtomic => "red.cta.add.u32 [address], 4096".into(),
            };
            format!(
                "sub.u32 rank, id, {first}; rem.u32 value, rank, {stride}; div.u32 rank, rank, {stride}; \
                setp.eq.u32 p, value, 0; setp.lt.and.u32 p, rank, {count}, p; mad.lo.u32 rank, rank, {spread}, {element}; \
                mad.wide.u32 address, rank, {size}, {}; mad.lo.u32 value, id, 4096, {at} + 16; @p {access};\n",
                if shared { "near" } else { "far" }
            )
        }
    });
    format!(
        ".target sm_80 .entry k(.param .u64 data, .param .u64 fresh) {{ .shared .align 16 .u32 tile[1024]; .reg .pred p;
        .reg .b32 id, rank, value, x, y, z; .reg .b64 near, far, address; ld.param.u64 far, [data]; cvta.shared.u64 near, tile;
        mad.lo.u32 id, %ctaid.x, {BLOCK}, %tid.x;\n{} }}",
        code.collect::<String>()
    )
}

fn has_race(steps: &[Step]) -> bool {
    let (mut barriers, mut syncs, mut accesses) = (0, 0, Vec::new());
    for step in steps {
        match *step {
            Step::SyncBlock => barriers += 1,
            Step::SyncWarp => syncs += 1,
            Step::Access { action, shared, size, element, spread, first, count, stride } => {
                for (rank, id) in (0..count).zip((first..BLOCKS * BLOCK).step_by(stride as usize)) {
                    for byte in 0..size {
                        let place = (shared.then_some(id / BLOCK), (element + rank * spread) * size + byte);
                        accesses.push((place, action, id / BLOCK, id % BLOCK, barriers, syncs));
                    }
                }
            }
        }
    }
    accesses.sort_by_key(|access| access.0);
    let mut pairs = accesses.chunk_by(|a, b| a.0 == b.0).flat_map(|rivals| rivals.iter().map(move |one| (one, rivals)));
    pairs.any(|(&(_, action, block, thread, barriers, syncs), rivals)| {
        rivals.iter().any(|&(_, other, its_block, its_thread, its_barriers, its_syncs)| {
            let in_step = thread == its_thread
                || barriers != its_barriers
                || thread / 32 == its_thread / 32 && syncs != its_syncs;
            let agree = match (action, other) {
                (Action::WriteOf(one), Action::WriteOf(another)) => one == another,
                (Action::Read, Action::Read) | (Action::Atomic, Action::Atomic) => true,
                (Action::Atomic | Action::BlockAtomic, Action::Atomic | Action::BlockAtomic) => block == its_block,
                _ => false,
            };
            !(agree || block == its_block && in_step)
        })
    })
}

/// Only the last step can bring a race, so that one which is easy to find does not hide one that is not.
fn program() -> impl Strategy<Value = Vec<Step>> {
    let candidates =
        prop::sample::select(&[1, 2, 4][..]).prop_flat_map(|size| prop::collection::vec(step(size), 2..30));
    (candidates, 0..12usize).prop_map(|(candidates, race_free)| {
        let mut steps = Vec::new();
        for step in candidates {
            steps.push(step);
            match has_race(&steps) {
                true if steps.len() > race_free => break,
                true => steps.truncate(steps.len() - 1),
                false => {}
            }
        }
        steps
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_race_is_found_exactly_when_there_is_one(steps in program(), seed: u64) {
        let module = parse(&ptx(&steps));
        for schedule in [Schedule::Forward, Schedule::Reverse, Schedule::Seeded(seed)] {
            let launched = |split| run(&module, "k", |launch| {
                (launch.grid[0], launch.block[0], launch.checks, launch.schedule) = (BLOCKS, BLOCK, true, schedule);
                launch.split = split;
            });
            let whole = launched(Split::Never);
            if schedule == Schedule::Forward {
                prop_assert_eq!(launched(Split::Always).difference_from(&whole), None);
            }
            let outcome = whole.outcome;
            prop_assert_eq!(outcome.stop, None);
            let found = outcome.findings.iter().any(|finding| finding.kind == FindingKind::Race);
            prop_assert_eq!(found, has_race(&steps), "under {:?}", schedule);
        }
    }
}
