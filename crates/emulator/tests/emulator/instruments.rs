//! Counts, injection, schedules and the use of memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpdiff_emulator::{Group, Injection, Launch, Location, Model, Module, Schedule, StopKind};

use crate::support::{compile, parse, read, run, toolkits};

const SOURCE: &str = r#"#include "harness.h"
KERNEL(mixed) {
  __shared__ int tile[64];
  tile[T] = __shfl_xor_sync(__activemask(), T, 1);
  if (__syncthreads_count(T & 1) > T) data[I] = max(tile[T ^ 1], 3);
}
KERNEL(tickets) { data[1 + atomicAdd(data, 1)] = I; }
KERNEL(wide) { if (I % 16 == 0) data[I / 16] = I; }
"#;

fn build(flag: &str) -> Arc<Module> {
    parse(&compile(toolkits().last().unwrap(), SOURCE, 80, flag).unwrap())
}

#[test]
fn counts_are_of_threads_whose_guard_holds() {
    let ptx = ".target sm_80
        .entry k(.param .u64 data, .param .u64 fresh) {
            .reg .b32 r; .reg .pred p; .reg .f32 f; .reg .f64 d; .reg .b64 a;
            mov.u32 r, %tid.x; setp.lt.u32 p, r, 5;
            @p add.f32 f, 1.0, 2.0; @!p mul.f64 d, 1.0, 2.0;
            ld.param.u64 a, [data]; @p red.global.add.u32 [a], 1;
            ret;
        }";
    for warp_size in [7, 32, 64] {
        let adjust = |launch: &mut Launch| (launch.block[0], launch.count, launch.warp_size) = (40, true, warp_size);
        let counts = run(&parse(ptx), "k", adjust).outcome.counts.unwrap();
        use Group::*;
        assert_eq!(
            counts.by_group,
            [(Fp32, 5), (Fp64, 35), (Load, 40), (Predicate, 40), (NoDestination, 45), (Other, 40)]
        );
        let on = |line, threads| (Location { file: String::new(), line }, threads);
        assert_eq!(counts.by_line, [on(4, 80), on(5, 40), on(6, 45), on(7, 40)]);
        assert_eq!(counts.injectable, 160);
    }
}

#[test]
fn what_a_header_does_is_counted_on_the_users_line() {
    let counts = run(&build("-G"), "mixed", |launch| launch.count = true).outcome.counts.unwrap();
    assert!(counts.by_line.iter().all(|(location, _)| location.file == "kernel.cu"), "{counts:?}");
    assert_eq!(counts.by_line.iter().map(|it| it.1).sum::<u64>(), counts.by_group.iter().map(|it| it.1).sum::<u64>());
}

#[test]
fn every_site_is_injected_at_every_shape() {
    for (flag, block, stride) in [("-lineinfo", 2, 1), ("-lineinfo", 34, 1), ("-G", 48, 23)] {
        let module = build(flag);
        let launched = |injection| {
            run(&module, "mixed", |launch| {
                (launch.grid[0], launch.block[0], launch.count, launch.injection) = (2, block, true, injection);
            })
        };
        let (clean, mut threads, mut corrupted) = (launched(None), BTreeSet::new(), 0);
        let sites = clean.outcome.counts.unwrap().injectable;
        for site in (0..sites).step_by(stride) {
            let faulty = launched(Some(Injection { site, model: Model::OneBit, seed: site }));
            let injected = faulty.outcome.injected.unwrap_or_else(|| panic!("site {site} of {sites} was missed"));
            assert_eq!((injected.before ^ injected.after).count_ones(), 1);
            threads.insert((injected.block, injected.thread));
            corrupted += usize::from(faulty.data != clean.data);
        }
        assert!(corrupted > 0 && (stride > 1 || threads.len() == 2 * block as usize));
        assert!(launched(Some(Injection { site: sites, model: Model::Zero, seed: 0 })).outcome.injected.is_none());
    }
}

#[test]
fn each_seed_is_another_order_and_replays() {
    let module = build("-lineinfo");
    let order = |schedule| run(&module, "tickets", |launch| (launch.grid[0], launch.schedule) = (6, schedule)).data;
    let schedules = [Schedule::Forward, Schedule::Reverse].into_iter().chain((0..6).map(Schedule::Seeded));
    assert_eq!(schedules.clone().map(order).collect::<BTreeSet<_>>().len(), 8);
    assert!(schedules.into_iter().all(|schedule| order(schedule) == order(schedule)));
}

#[test]
fn a_million_threads_take_no_more_memory_than_their_buffers_need() {
    let module = build("-lineinfo");
    let launched = |blocks, checks, fuel| {
        run(&module, "wide", |launch| {
            (launch.grid[0], launch.block[0], launch.checks, launch.fuel) = (blocks, 256, checks, fuel);
        })
    };
    let (plain, checked) = (launched(4096, false, u64::MAX), launched(4096, true, u64::MAX));
    assert!(plain.data.ends_with(&((1u32 << 20) - 16).to_le_bytes()) && plain.data == checked.data);
    let (one_block, data) = (launched(1, false, u64::MAX).outcome.memory_held, plain.data.len() as u64);
    assert_eq!(plain.outcome.memory_held, one_block + data);
    assert!(checked.outcome.memory_held <= 4 * data);
    let stop = launched(4096, false, 100_000).outcome.stop.unwrap();
    assert!(stop.kind == StopKind::OutOfFuel && stop.message.contains(" of 4096 blocks finished"), "{stop:?}");
}

#[test]
fn only_the_forward_schedule_lets_a_block_take_over_others() {
    let module = parse(&compile(toolkits().last().unwrap(), &read("blackwell.cu"), 120, "-lineinfo").unwrap());
    let stolen = |schedule| {
        let data = run(&module, "blocks_steal_work", |launch| (launch.grid[0], launch.schedule) = (9, schedule)).data;
        data[400..].iter().filter(|&&byte| byte == 1).count()
    };
    assert_eq!([Schedule::Forward, Schedule::Reverse, Schedule::Seeded(1)].map(stolen), [8, 0, 0]);
}
