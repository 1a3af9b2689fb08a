//! The race checker on the kinds of code and of planted fault that the Indigo suite has (Liu et al., ISPASS 2022).

use warpdiff_emulator::{FindingKind, Schedule};

use crate::support::{compile, parse, read, run, toolkits};

const BLOCK: u32 = 96;
const NO_BARRIER: u32 = 3;
/// The faults that each pattern of `graphs.cu` can have, after none.
const FAULTS: [&[u32]; 6] = [&[0, 1, 2], &[0, 1, NO_BARRIER], &[0, 1, 2], &[0, NO_BARRIER], &[0, 1], &[0, 1]];
/// Vertices, and those with edges. Two of them are the least that can race.
const GRAPHS: [[u32; 2]; 3] = [[5, 2], [40, 40], [300, 120]];

/// The fields of each `Variant`.
fn variants() -> Vec<[u32; 8]> {
    let mut variants = Vec::new();
    for (pattern, faults) in (0..).zip(FAULTS) {
        for (&fault, team) in faults.iter().flat_map(|fault| [1, 32, BLOCK].map(|team| (fault, team))) {
            for ([vertices, busy], flags) in
                GRAPHS.into_iter().flat_map(|graph| (0..8).map(move |flags| (graph, flags)))
            {
                let variant = [pattern, fault, team, vertices, busy, flags & 1, flags >> 1 & 1, flags >> 2];
                variants.extend((fault != NO_BARRIER || team == BLOCK).then_some(variant));
            }
        }
    }
    variants
}

#[test]
fn each_planted_race_is_found_and_no_other() {
    let toolkit = toolkits().pop().unwrap();
    let (mut wrong, mut tried) = (Vec::new(), [0; 2]);
    for (flag, kernel) in [("-lineinfo", "narrow"), ("-lineinfo", "wide"), ("-G", "narrow")] {
        let module = parse(&compile(&toolkit, &read("graphs.cu"), 80, flag).unwrap());
        for (seed, variant) in (0..).zip(variants()) {
            let is_faulty = variant[1] != 0;
            let schedule = [Schedule::Forward, Schedule::Reverse, Schedule::Seeded(seed)][seed as usize % 3];
            let ran = run(&module, kernel, |launch| {
                (launch.grid[0], launch.block[0], launch.checks, launch.schedule) = (3, BLOCK, true, schedule);
                launch.params.push(variant.map(u32::to_le_bytes).concat());
            });
            let kinds: Vec<_> = ran.outcome.findings.iter().map(|finding| finding.kind).collect();
            let is_right = if is_faulty { kinds.contains(&FindingKind::Race) } else { kinds.is_empty() };
            tried[usize::from(is_faulty)] += 1;
            if !is_right || !ran.passed_a_check {
                wrong.push(format!("{kernel} {flag} {variant:?} {schedule:?}: {kinds:?} {:?}", ran.outcome.stop));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(tried, [1296, 1656], "docs/checkers.md gives these figures");
}
