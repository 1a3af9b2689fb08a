//! A grid that is split, and whose blocks are replayed, against the same grid interpreted as one.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpdiff_emulator::{AccessKind, Footprint, Launch, Module, Outcome, Schedule, Split, StopKind};

use crate::support::{Run, compile, parse, read, run, toolkits};

const BLOCKS: u32 = 24;

fn build(flag: &str) -> Arc<Module> {
    parse(&compile(toolkits().last().unwrap(), &read("parts.cu"), 80, flag).unwrap())
}

/// Each byte that is written, and each that is only read. A read that a write of its thread follows may be left out.
fn touched(footprint: &Option<Footprint>) -> [BTreeSet<(u64, usize)>; 2] {
    let [read, written] = [true, false].map(|reads| {
        let areas = footprint.iter().flat_map(|it| &it.areas).filter(|area| (area.kind == AccessKind::Read) == reads);
        let bytes =
            areas.flat_map(|area| area.runs.iter().flat_map(|run| run.0.clone()).map(|at| (area.allocation, at)));
        bytes.collect::<BTreeSet<_>>()
    });
    [&read - &written, written]
}

/// Answers the outcome in parts.
fn compare(module: &Arc<Module>, kernel: &str, adjust: impl Fn(&mut Launch)) -> Result<Outcome, String> {
    let launched = |split, threads| {
        run(module, kernel, |launch| {
            (launch.grid[0], launch.block[0], launch.checks, launch.count) = (BLOCKS, 96, true, true);
            (launch.split, launch.threads) = (split, threads);
            adjust(launch);
        })
    };
    let (whole, alone, together) = (launched(Split::Never, 1), launched(Split::Always, 1), launched(Split::Always, 5));
    let is_same =
        |one: &Run, other: &Run| (&one.outcome, &one.data, &one.rest) == (&other.outcome, &other.data, &other.rest);
    match alone.difference_from(&whole) {
        Some(difference) => Err(difference),
        None if !is_same(&alone, &together) => Err(format!("on five threads: {:?}", together.outcome)),
        None if whole.outcome.stop.is_none()
            && touched(&alone.outcome.footprint) != touched(&whole.outcome.footprint) =>
        {
            Err("another footprint".into())
        }
        None => Ok(alone.outcome),
    }
}

#[test]
fn each_kind_of_kernel_is_split_and_replayed_where_it_can_be_and_ends_the_same() {
    let source = read("parts.cu");
    let headers = source.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split_once(") {  // "));
    for (module, is_optimised) in [(build("-lineinfo"), true), (build("-G"), false)] {
        for (kernel, expected) in headers.clone() {
            for (schedule, checks) in [(Schedule::Forward, true), (Schedule::Reverse, true), (Schedule::Forward, false)]
            {
                let adjust = |it: &mut Launch| (it.schedule, it.checks, it.footprint) = (schedule, checks, checks);
                let outcome =
                    compare(&module, kernel, adjust).unwrap_or_else(|why| panic!("{kernel} {schedule:?}: {why}"));
                let way = match (outcome.parts, outcome.replayed_blocks) {
                    (0, _) => "whole",
                    (_, 0) => "split",
                    (parts, replayed) if parts == replayed => "replayed",
                    _ => "partly replayed",
                };
                let finds = outcome.findings.first().map(|it| format!(", {:?}", it.kind)).unwrap_or_default();
                if is_optimised && checks && schedule == Schedule::Forward {
                    assert_eq!(format!("{way}{finds}"), expected, "{kernel}");
                }
            }
        }
    }
}

#[test]
fn a_grid_that_is_too_heavy_gets_as_far_as_when_it_is_not_split() {
    let module = build("-lineinfo");
    for (fuel, gives_up_early) in [(1_000_000, false), (1_000_000, true), (50_000, false)] {
        let adjust =
            |it: &mut Launch| (it.grid[0], it.block[0], it.fuel, it.gives_up_early) = (2000, 32, fuel, gives_up_early);
        assert_eq!(compare(&module, "long_loops", adjust).unwrap().stop.unwrap().kind, StopKind::OutOfFuel);
    }
    let adjust = |it: &mut Launch| (it.grid[0], it.block[0], it.params[1], it.fuel) = (2, 32, vec![0; 8], 6_000_000);
    assert_eq!(
        compare(&module, "a_fault_behind_a_long_block", adjust).unwrap().stop.unwrap().kind,
        StopKind::IllegalAddress
    );
}

#[test]
fn a_footprint_names_the_line_that_read_each_byte() {
    let module = build("-lineinfo");
    let lines_read = |split| {
        let adjust =
            |it: &mut Launch| (it.grid[0], it.checks, it.footprint, it.split, it.threads) = (40, true, true, split, 3);
        let Footprint { areas, sites, .. } = run(&module, "fields_on_several_lines", adjust).outcome.footprint.unwrap();
        let runs = areas.into_iter().filter(|area| area.kind == AccessKind::Read).flat_map(|area| area.runs);
        runs.map(|(bytes, site)| (bytes, sites[site].location.clone().unwrap().line)).collect::<Vec<_>>()
    };
    let whole = lines_read(Split::Never);
    assert_eq!(whole.len(), 3 * 40 * 32);
    assert_eq!(lines_read(Split::Always), whole);
}

/// Of `a` to `d`, which start as the thread, the block, the thread of the grid and one.
fn instruction() -> impl Strategy<Value = String> {
    let register = || prop::sample::select(&["a", "b", "c", "d", "%tid.x", "3"][..]);
    let guard = prop::sample::select(&["", "", "", "@p", "@!p"][..]);
    (0..27, prop::sample::select(&["a", "b", "c", "d"][..]), register(), register(), guard, 0..40u32).prop_map(
        |(kind, to, x, y, guard, number)| {
            let at = |base: &str, index: &str| format!("mad.wide.u32 address, {index}, 4, {base}; {guard}");
            let near = format!("add.u32 index, %tid.x, {}; {}", number / 30, at("near", "index"));
            let sign = if number % 3 == 0 { "u" } else { "s" };
            match kind {
                0 | 1 => format!("{guard} add.u32 {to}, {x}, {y};"),
                2 => format!("{guard} mad.lo.u32 {to}, {x}, {y}, {number};"),
                3 => format!("{guard} mul24.lo.u32 {to}, {x}, {y};"),
                4 | 5 => format!("setp.lt.u32 p, {x}, {};", number * number),
                6 => format!("and.b32 index, {x}, 63; {} ld.u32 {to}, [address];", at("near", "index")),
                7 => format!("{near} st.u32 [address], {x};"),
                8 | 9 => "bar.sync 0;".into(),
                10 => format!("{} st.u32 [address], {x};", at("far", "id")),
                11 => format!("{} ld.global.u32 {to}, [address+{}];", at("far", "id"), number / 38 * 4),
                12 => format!("xor.b32 index, id, {number}; {} ld.u32 {to}, [address];", at("far", "index")),
                13 => format!("{guard} red.global.add.u32 [far+{}], {x};", 65536 + number / 20 * 4),
                14 => format!("shfl.sync.bfly.b32 {to}, {to}, {}, 31, -1;", number % 32),
                15 => format!("{{ @p bra over; xor.b32 {to}, {to}, {x}; over: }}"),
                16 => format!("{} st.global.u16 [address], {to};", at("unset", "id")),
                17 => format!(
                    "and.b32 index, {x}, 3; {} st.u32 [address], {y}; ld.local.u32 {to}, [stack];",
                    at("own", "index")
                ),
                18 => format!("{guard} sub.u32 {to}, {x}, {y};"),
                19 => format!("{guard} shl.b32 {to}, {x}, {};", number % 34),
                20 => format!("{guard} or.b32 {to}, {x}, {};", number * 3),
                21 => format!("{guard} mul.lo.u32 {to}, {x}, {};", (u32::MAX / 39).wrapping_mul(number)),
                22 => format!("{guard} mul.wide.{sign}32 wide, {x}, {};", number as i32 - 9),
                23 => format!(
                    "add.u32 index, {x}, {}; {guard} cvt.{sign}64.{sign}32 wide, index;",
                    (number << 31).wrapping_sub(200)
                ),
                24 => format!("add.u64 wide, wide, {}; mov.b64 {{index, {to}}}, wide;", u32::MAX - 10 * number),
                25 => format!("{} ld.global.u32 {to}, [address+16384];", at("far", x)),
                _ => format!("{} ld.u{} {to}, [address];", at("unset", "id"), if number == 0 { 32 } else { 16 }),
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_random_kernel_ends_the_same(code in prop::collection::vec(instruction(), 3..16), checks in prop::bool::weighted(0.8)) {
        let ptx = format!(
            ".target sm_80 .entry k(.param .u64 data, .param .u64 fresh) {{ .shared .u32 tile[65]; .local .u32 stack[4];
            .reg .pred p; .reg .b32 a, b, c, d, id, index; .reg .b64 near, far, unset, own, address, wide;
            ld.param.u64 far, [data]; ld.param.u64 unset, [fresh]; cvta.shared.u64 near, tile; cvta.local.u64 own, stack;
            mov.u32 a, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 id, b, 64, a; mov.u32 c, id; mov.u32 d, 1; cvt.u64.u32 wide, id; setp.lt.u32 p, a, 40;
            mad.wide.u32 address, a, 4, near; st.u32 [address], c; st.local.u32 [stack], b; bar.sync 0;
            mad.wide.u32 address, id, 4, unset; st.u16 [address], a;\n{}
            mad.lo.u32 a, a, 31, b; mad.lo.u32 a, a, 31, c; mad.lo.u32 a, a, 31, d;
            mad.wide.u32 address, id, 4, far; st.u32 [address+8192], a;
            mad.wide.u32 address, id, 8, far; st.u64 [address+131072], wide; }}",
            code.join("\n")
        );
        let adjust = |it: &mut Launch| (it.grid[0], it.block[0], it.checks, it.footprint) = (7, 64, checks, checks);
        let outcome = compare(&parse(&ptx), "k", adjust).map_err(TestCaseError::fail)?;
        prop_assert!(outcome.stop.is_none_or(|stop| stop.kind != StopKind::Unsupported));
    }
}
