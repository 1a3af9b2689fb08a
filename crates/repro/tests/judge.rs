//! The judge's rules, on observations that each test writes out.

use warpdiff_repro::judge::*;
use warpdiff_repro::report::*;
use warpdiff_repro::*;

const POISON: f64 = f64::MAX;

/// What a trial gives: `out` after each repeat, or a failure.
#[derive(Clone)]
enum Seen {
    Repeats(Vec<Vec<f64>>),
    Flagged(FindingKind, Vec<f64>),
    Ended(Status),
    TooHeavy,
}
use Seen::*;

fn gives(values: &[f64]) -> Seen {
    Repeats(vec![values.to_vec()])
}

fn right_if(right: bool) -> Seen {
    gives(&[if right { 1.0 } else { 7.0 }])
}

fn encode(element: Element, values: &[f64]) -> Blob {
    let bits = |&value: &f64| match element {
        _ if value == POISON => element.poison() as u32,
        Element::F32 => (value as f32).to_bits(),
        _ => value as i32 as u32,
    };
    Blob::new(values.iter().map(bits).flat_map(u32::to_le_bytes).collect::<Vec<u8>>())
}

fn finding(kind: FindingKind) -> Finding {
    let (file, line) = (Some("k.cu".to_owned()), Some(3));
    let sites =
        vec![Site { file: file.clone(), line, block: [0; 3], thread: [0; 3], action: Action::Writes, on_host: false }];
    let (message, mend) = ("found".into(), "mend it".into());
    Finding {
        kind,
        level: kind.level(),
        file,
        line,
        message,
        mend,
        variable: None,
        offset: None,
        sites,
        timeline: None,
        count: 1,
        cells: vec![],
    }
}

/// Judges a kernel with the one buffer `out`, on a machine whose card is sm_90.
fn judge(settings: &str, out: &str, see: impl Fn(&Trial) -> Seen) -> Report {
    judge_early(settings, out, see).0
}

/// Also answers how many trials were seen before the verdict was known.
fn judge_early(settings: &str, out: &str, see: impl Fn(&Trial) -> Seen) -> (Report, Option<usize>) {
    let toml = format!("source = 'k.cu'\n{settings}\nargs = [{{ name = 'out', {out} }}]");
    let repro = Repro::from_toml(&toml, [("k.cu".to_owned(), "".into())].into()).unwrap();
    let listed = |selection: &Selection, default: &[&str]| match selection {
        Selection::Listed(values) => values.clone(),
        _ => default.iter().map(|&value| value.to_owned()).collect(),
    };
    let plan = Plan {
        libraries: repro.axes().libraries.clone(),
        packages: repro.axes().packages.clone(),
        toolkits: listed(&repro.axes().toolkits, &["13.0"]),
        archs: listed(&repro.axes().archs, &["sm_80", "sm_90"]),
        engines: vec![Engine::Gpu, Engine::Emulator],
        native_arch: Some("sm_90".to_owned()),
        checks: true,
    };
    let element = if out.contains("f32") { Element::F32 } else { Element::I32 };
    let pointer = Parameter { spelling: "T*".into(), size: 8, align: 8, kind: ParameterKind::Pointer(Some(element)) };
    let (inputs, signature) = (Inputs::new(&repro, 1 << 30), Signature { parameters: vec![pointer] });
    let observe = |trial: &Trial| {
        let (repeats, findings) = match see(trial) {
            Ended(status) => return Observation::ended(status, "error: it went wrong"),
            TooHeavy => return Observation { too_heavy: true, ..Observation::ended(Status::Skipped, "too heavy") },
            Flagged(kind, values) => (vec![values], trial.checks.then(|| finding(kind)).into_iter().collect()),
            Repeats(repeats) => (repeats, vec![]),
        };
        let binary = if jitted(trial) {
            Binary::Jit
        } else if trial.engine == Engine::Gpu {
            Binary::Cubin
        } else {
            Binary::Ptx
        };
        Observation {
            cell: Cell { status: Status::Match, binary, checked: trial.checks && !on_gpu(trial), ..Cell::default() },
            prepared: Some(inputs.prepare(&signature, trial.point.block, &trial.point.params).unwrap()),
            written: vec![Digest::of(&repeats[0].iter().map(|&value| u8::from(value != POISON)).collect::<Vec<_>>())],
            results: repeats
                .iter()
                .map(|values| Contents { buffers: vec![encode(element, values)], repeats: 1 })
                .collect(),
            ptx: Some(Blob::new(format!("{:?}", trial.build))),
            findings,
            ..Observation::default()
        }
    };
    let (judge, mut observations) = (Judge::new(&repro, &plan), Observations::default());
    let mut known_after = None;
    loop {
        match judge.judge(&observations) {
            Judgement::Final(report, blobs) => {
                assert!(report.digests().all(|digest| blobs.iter().any(|blob| blob.digest() == digest)));
                assert_eq!(serde_json::from_value::<Report>(serde_json::to_value(&report).unwrap()).unwrap(), *report);
                assert!(known_after.is_none() || report.verdict == Verdict::Reproduced, "a verdict was taken back");
                return (*report, known_after);
            }
            Judgement::Wanting(wanted) => {
                known_after = known_after.or(judge.conviction().map(|_| observations.trials.len()));
                let next = wanted.trials.first().expect("the judge is stuck");
                observations.trials.insert(next.clone(), observe(next));
            }
        }
    }
}

#[test]
fn a_failure_that_nothing_can_excuse_is_told_before_the_rest() {
    let out = "type = 'i32', len = 1, expect = '1'";
    let (_, known_after) = judge_early("block = [32, 64]\nthreads = 1", out, |_| right_if(false));
    assert_eq!(known_after, Some(1));
    // Whether sm_80 is only too old shows once sm_90 has been built.
    let too_old =
        |trial: &Trial| if trial.point.arch == "sm_80" { Ended(Status::CompileError) } else { right_if(true) };
    let (report, known_after) = judge_early("block = [32]\nthreads = 1", out, too_old);
    assert_eq!((report.verdict, known_after), (Verdict::NotReproduced, None));
    let (report, known_after) = judge_early("threads = 1", out, |trial| right_if(trial.point.block[0] != 32));
    assert!(report.verdict != Verdict::Reproduced && known_after.is_none(), "{}", report.summary);
}

fn on_gpu(trial: &Trial) -> bool {
    trial.engine == Engine::Gpu
}

fn jitted(trial: &Trial) -> bool {
    on_gpu(trial) && (trial.through_jit || trial.point.arch != "sm_90")
}

fn width(trial: &Trial) -> u32 {
    trial.point.block[0]
}

fn kinds(report: &Report) -> Vec<(FindingKind, Level)> {
    report.findings.iter().map(|finding| (finding.kind, finding.level)).collect()
}

#[track_caller]
fn assert_reproduced(report: &Report, cause: Cause, depends_on: &[&str]) {
    assert_eq!((report.verdict, report.cause), (Verdict::Reproduced, Some(cause)), "{}", report.summary);
    assert_eq!(report.depends_on, depends_on);
}

#[track_caller]
fn assert_clear(report: &Report, warning: Option<FindingKind>) {
    assert_eq!((report.verdict, report.cause), (Verdict::NotReproduced, None), "{}", report.summary);
    assert_eq!(kinds(report), Vec::from_iter(warning.map(|kind| (kind, Level::Warning))));
}

const ONE: &str = "len = 1, expect = 1";

fn status_of(out: &str, got: &[f64]) -> Status {
    judge("block = 32", out, |_| gives(got)).cells[0].status
}

#[test]
fn floats_are_held_to_the_buffers_size() {
    let out = "type = 'f32', len = 2, expect = [1000, 0]";
    assert_eq!(status_of(out, &[1000.0, 0.007]), Status::Match);
    assert_eq!(status_of(out, &[1000.0, 0.008]), Status::Mismatch);
    let near = &judge("block = 32", out, |_| gives(&[1000.0, 0.007])).cells[0].outputs[0];
    assert_eq!((near.mismatched, near.within_tolerance, near.differences[0].index), (0, 1, 1));
}

#[test]
fn each_kind_of_comparison_draws_its_line() {
    let next = f64::from(1f32.next_up());
    for (out, right, wrong) in [
        ("type = 'f32', len = 1, expect = nan", &[f64::NAN][..], &[POISON][..]),
        ("type = 'f32', len = 1, expect = inf", &[f64::INFINITY], &[3e38]),
        ("type = 'f32', len = 1, expect = 1, compare = 'exact'", &[1.0], &[next]),
        ("type = 'f32', len = 1, expect = 0, compare = 'exact'", &[-0.0], &[1e-45]),
        ("type = 'f32', len = 1, expect = -0.0, compare = 'exact'", &[-0.0], &[0.0]),
        ("type = 'f32', len = 1, expect = 1, compare = { ulp = 1 }", &[next], &[1.0000003]),
        ("type = 'f32', len = 1, expect = 100, compare = { rtol = 0.01, atol = 1 }", &[102.0], &[102.1]),
        ("len = 1, expect = 100, compare = { atol = 1 }", &[99.0], &[98.0]),
        ("len = 3, expect = [1, 1, 2], compare = 'unordered'", &[2.0, 1.0, 1.0], &[2.0, 2.0, 1.0]),
        ("type = 'f32', len = 2, expect = [1, 2], compare = 'unordered'", &[2.0, next], &[2.0, 1.1]),
        ("len = 2, check = 'value > i'", &[1.0, 2.0], &[1.0, 1.0]),
        ("len = 1, check = 'value != 0'", &[5.0], &[POISON]),
    ] {
        assert_eq!((status_of(out, right), status_of(out, wrong)), (Status::Match, Status::Mismatch), "{out}");
    }
}

proptest::proptest! {
    #[test]
    fn what_an_unordered_buffer_has_over_is_shown_beside_what_it_lacks(
        pairs in proptest::collection::vec((-3..4, -3..4), 1..12),
    ) {
        let (mut lacking, got): (Vec<i32>, Vec<i32>) = pairs.into_iter().unzip();
        let out = format!("len = {}, expect = {lacking:?}, compare = 'unordered'", got.len());
        let mut over = Vec::new();
        for (index, &value) in got.iter().enumerate() {
            match lacking.iter().position(|&want| want == value) {
                Some(partner) => drop(lacking.remove(partner)),
                None => over.push((value, index as u64)),
            }
        }
        lacking.sort_unstable();
        over.sort_unstable();
        let mut wanted: Vec<_> =
            over.iter().zip(lacking).map(|(&(value, index), want)| (index, want.into(), value.into())).collect();
        wanted.sort_by_key(|&(index, ..)| index);

        let got: Vec<f64> = got.into_iter().map(f64::from).collect();
        let output = judge("block = 32", &out, |_| gives(&got)).cells.remove(0).outputs.remove(0);
        let shown: Vec<_> = output.differences.into_iter().map(|it| (it.index, it.expected, it.actual)).collect();
        assert_eq!((output.mismatched, shown), (wanted.len() as u64, wanted));
    }
}

#[test]
fn mismatches_are_described() {
    type Case = (fn(f64) -> f64, &'static str);
    let cases: [Case; 8] = [
        (|_| -842150451.0, "wrong"),
        (|i| 2.0 * (i + 1.0), "twice too high"),
        (|i| if i < 100.0 { i + 1.0 } else { POISON }, "never written in its tail, from index 100"),
        (|i| if i % 32.0 < 16.0 { i + 1.0 } else { 0.0 }, "zero only in lanes from 16 up"),
        (|i| if i % 4.0 == 2.0 { i } else { i + 1.0 }, "too low by 1 only where the index is 2 modulo 4"),
        (|i| if i == 9.0 { 3.0 } else { i + 1.0 }, "3 instead of 10 at index 9"),
        (|i| if i < 5.0 { -i - 1.0 } else { i + 1.0 }, "of the wrong sign in its first 5 elements"),
        (|i| if [1.0, 40.0, 99.0].contains(&i) { 7.0 } else { i + 1.0 }, "wrong in 3 of 128 elements"),
    ];
    for (value, pattern) in cases {
        let values: Vec<f64> = (0..128).map(|i| value(f64::from(i))).collect();
        let report = judge("block = 32", "len = 128, expect = 'i + 1'", |_| gives(&values));
        assert_eq!(report.cells[0].outputs[0].pattern.as_deref(), Some(pattern));
    }
}

#[test]
fn the_baseline_is_the_reference_for_other_shapes() {
    let report = judge("block = ['32x32', '16x16', '8x8']", "len = 1, fill = 0", |trial| {
        gives(&[f64::from(320 / width(trial))])
    });
    assert_reproduced(&report, Cause::Source, &["block"]);
    assert_eq!(
        report.headline,
        "`out` is twice too high at block 16x16, four times too high at block 8x8, on every target; right at block 32x32."
    );
    assert_eq!(report.cells.iter().filter_map(|cell| cell.group).max(), Some(3));
}

#[test]
fn contents_that_follow_the_shape_are_compared_for_each() {
    let partial_sums = |trial: &Trial| gives(&if width(trial) == 64 { [2.0, POISON] } else { [1.0, 1.0] });
    assert_clear(&judge("block = [64, 32]", "len = 2", partial_sums), Some(FindingKind::VariesWithBlock));
    assert_reproduced(
        &judge("block = [64, 32]", "len = 2, per_block = false", partial_sums),
        Cause::Source,
        &["block"],
    );
    for out in ["len = 1, per_block = true", "len = 1, fill = 'block.x'", "len = 'grid.x'"] {
        assert_clear(&judge("block = [64, 32]", out, |trial| gives(&[f64::from(width(trial))])), None);
    }
}

#[test]
fn each_value_of_a_param_has_its_own_reference() {
    let settings = "block = [64, 32]\nparams = { n = [1, 2], m = [5, 6] }";
    assert_clear(&judge(settings, "len = 1", |trial| gives(&[trial.point.params[0] as f64])), None);
    let report = judge(settings, ONE, |trial| right_if(trial.point.params[0] == 1 || width(trial) == 64));
    assert_reproduced(&report, Cause::Source, &["block", "n"]);
}

/// What the forward schedule, the others, and the card give.
fn by_schedule<'a>(forward: &'a [f64], other: &'a [f64], card: &'a [f64]) -> impl Fn(&Trial) -> Seen + 'a {
    move |trial| {
        gives(if on_gpu(trial) {
            card
        } else if trial.interleaving == Interleaving::Forward {
            forward
        } else {
            other
        })
    }
}

#[test]
fn legal_disorder_is_allowed_and_no_more() {
    let judged = |out, see| judge("block = 32", out, see);
    let disorder = Some(FindingKind::OrderDependent);
    assert_clear(&judged("len = 3", by_schedule(&[1.0, 2.0, 3.0], &[3.0, 2.0, 1.0], &[2.0, 1.0, 3.0])), disorder);
    assert_clear(&judged("len = 1", by_schedule(&[1.0], &[9.0], &[4.0])), disorder);
    assert_clear(&judged("type = 'f32', len = 1", by_schedule(&[100.0], &[100.01], &[100.05])), disorder);
    assert_clear(&judged("type = 'f32', len = 1, expect = 100", by_schedule(&[100.0], &[100.01], &[100.05])), disorder);
    for report in [
        judged("len = 3", by_schedule(&[1.0, 2.0, 3.0], &[3.0, 2.0, 1.0], &[2.0, 2.0, 3.0])),
        judged("type = 'f32', len = 1", by_schedule(&[100.0], &[100.01], &[101.0])),
        judged("type = 'f32', len = 1, expect = 100", by_schedule(&[100.0], &[50.0], &[100.5])),
        judged(ONE, by_schedule(&[1.0], &[9.0], &[4.0])),
    ] {
        assert_eq!(report.verdict, Verdict::Reproduced);
        assert!(matches!(report.cause, Some(Cause::Source | Cause::Unknown)), "{}", report.summary);
    }
}

#[test]
fn disorder_that_two_schedules_miss_is_found_by_more() {
    let see = |trial: &Trial| right_if(!on_gpu(trial) && trial.interleaving != Interleaving::Seeded(3));
    assert_clear(&judge("block = 32", "len = 1", see), Some(FindingKind::OrderDependent));
}

#[test]
fn a_race_is_no_excuse() {
    let see = |trial: &Trial| {
        Flagged(FindingKind::Race, vec![f64::from(trial.interleaving == Interleaving::Forward && !on_gpu(trial))])
    };
    let report = judge("block = [32, 64]", "len = 1", see);
    assert_reproduced(&report, Cause::Source, &[]);
    assert_eq!(report.cells[0].status, Status::Mismatch);
    assert_eq!(kinds(&report), [(FindingKind::Race, Level::Error)]);
    assert_eq!((report.findings[0].count, &report.findings[0].cells[..]), (4, &[1, 3, 5, 7][..]));
}

#[test]
fn the_next_candidate_stands_in_for_a_reference_that_cannot_run() {
    let report = judge("block = [2048, 32, 48]", "len = 1", |trial| match width(trial) {
        2048 => Ended(Status::LaunchError),
        _ if trial.point.arch == "sm_80" => Ended(Status::Skipped),
        width => right_if(width == 32),
    });
    assert!(report.references[0].ends_with("sm_90, toolkit 13.0, block 32."), "{:?}", report.references);
    assert_eq!(report.cells.last().unwrap().status, Status::Mismatch);
    let light =
        judge("block = 32", "len = 1", |trial| if trial.build == Build::Plain { TooHeavy } else { right_if(true) });
    assert_clear(&light, None);
    assert!(light.references[0].contains("its `-G` build could not be run"));
}

#[test]
fn no_reference_is_made_for_a_buffer_that_is_ignored() {
    let report = judge("block = 32", "len = 1, compare = 'ignore'", |trial| {
        assert_eq!(trial.build, Build::AsGiven);
        right_if(true)
    });
    assert!(report.headline.contains("nothing could be compared"), "{}", report.headline);
}

#[test]
fn without_the_emulator_the_cards_cells_are_compared_with_each_other() {
    let unsupported = |on_card: fn(&Trial) -> Seen| {
        move |trial: &Trial| if on_gpu(trial) { on_card(trial) } else { Ended(Status::Unsupported) }
    };
    let agreeing = judge("block = 32", "len = 1", unsupported(|_| right_if(true)));
    assert_clear(&agreeing, None);
    assert!(agreeing.headline.contains("compared with each other; no checker ran"), "{}", agreeing.headline);
    assert!(!judge("block = 32", "len = 1", |_| right_if(true)).headline.contains("no checker"));
    let differing = judge("block = [32, 48]", "len = 1", unsupported(|trial| right_if(width(trial) == 32)));
    assert_reproduced(&differing, Cause::Unknown, &["block"]);
    assert_eq!(
        judge("block = 32\narch = 'sm_90'", "len = 1", unsupported(|_| right_if(true))).verdict,
        Verdict::Inconclusive
    );
}

#[test]
fn nothing_run_or_compared_is_inconclusive() {
    for report in [
        judge("block = 32", ONE, |_| Ended(Status::Skipped)),
        judge("", ONE, |_| Ended(Status::CompileError)),
        judge("block = 32", "len = 1, compare = 'ignore'", |_| right_if(true)),
    ] {
        assert_eq!((report.verdict, report.cause), (Verdict::Inconclusive, None), "{}", report.summary);
    }
}

#[test]
fn a_compile_error_counts_only_on_a_target_that_was_asked_for() {
    let see = |trial: &Trial| if trial.point.arch == "sm_80" { Ended(Status::CompileError) } else { right_if(true) };
    assert_reproduced(&judge("block = 32\narch = ['sm_80', 'sm_90']", ONE, see), Cause::Compile, &["arch"]);
    assert_clear(&judge("block = 32", ONE, see), None);
}

#[test]
fn our_shapes_convict_nobody() {
    let racy_unless = |good: u32| {
        move |trial: &Trial| if width(trial) == good { right_if(true) } else { Flagged(FindingKind::Race, vec![7.0]) }
    };
    let report = judge("", ONE, racy_unless(256));
    assert_eq!(report.verdict, Verdict::NotReproduced);
    assert_eq!(kinds(&report), [(FindingKind::AssumesBlock, Level::Warning), (FindingKind::Race, Level::Warning)]);
    assert_eq!(judge("", ONE, racy_unless(128)).verdict, Verdict::Inconclusive);
    assert_reproduced(&judge("", ONE, racy_unless(32)), Cause::Source, &["block"]);
    assert_reproduced(&judge("", ONE, racy_unless(0)), Cause::Source, &[]);
    assert_reproduced(&judge("block = [256, 128]", ONE, racy_unless(256)), Cause::Source, &["block"]);
}

#[test]
fn a_failure_under_a_guess_waits_to_be_confirmed() {
    let report = judge("block = 32\nguessed = ['args[0].len']", ONE, |_| Ended(Status::Fault));
    assert_eq!((report.verdict, report.cause), (Verdict::Inconclusive, None));
    assert!(report.summary.contains("`out` has 1 element") && report.cells[0].excused, "{}", report.summary);
    assert_clear(&judge("block = 32\nguessed = ['args[0].len']", ONE, |_| right_if(true)), None);
    let found = "block = [96, 256]\nblock_found = true";
    assert_clear(&judge(found, ONE, |trial| right_if(width(trial) == 96)), Some(FindingKind::AssumesBlock));
    assert_reproduced(&judge(found, ONE, |trial| right_if(width(trial) != 96)), Cause::Source, &["block"]);
}

#[test]
fn fast_math_and_contraction_are_nobodys_bug() {
    let settings = "block = 32\nflags = ['', '--use_fast_math -DX']";
    let fast = |trial: &Trial| {
        trial.build.apply(trial.point.flags.split(' ').map(String::from).collect()).contains(&"--use_fast_math".into())
    };
    let report = judge(settings, ONE, |trial| right_if(!fast(trial)));
    assert_reproduced(&report, Cause::FloatMode, &["flags"]);
    assert!(report.summary.contains("right without `--use_fast_math`"));
    let fused = judge("block = 32", ONE, |trial| right_if(!on_gpu(trial) || trial.build == Build::Strict));
    assert_reproduced(&fused, Cause::FloatMode, &[]);
    assert!(fused.summary.contains("right with `--fmad=false`"));
}

#[test]
fn the_optimizer_is_blamed_only_if_the_card_agrees() {
    let miscompiled = |trial: &Trial| trial.point.toolkit == "13.0" && trial.build != Build::Plain;
    let settings = "block = 32\ntoolkit = ['12.4', '13.0']";
    assert_reproduced(&judge(settings, ONE, |trial| right_if(!miscompiled(trial))), Cause::Optimizer, &["toolkit"]);
    assert_reproduced(
        &judge(settings, ONE, |trial| right_if(!miscompiled(trial) || on_gpu(trial))),
        Cause::Unknown,
        &["toolkit"],
    );
    let by_order = |trial: &Trial| right_if(!miscompiled(trial) || trial.interleaving == Interleaving::Reverse);
    assert_reproduced(&judge(settings, ONE, by_order), Cause::Unknown, &["toolkit"]);
}

#[test]
fn the_drivers_jit_is_told_from_the_toolkits_assembler() {
    let optimised = |trial: &Trial| trial.build != Build::UnoptimisedAssembler;
    let jit = judge("block = 32", ONE, |trial| right_if(!(jitted(trial) && optimised(trial))));
    assert_reproduced(&jit, Cause::Assembler, &["arch"]);
    assert!(
        jit.summary.contains("The driver's JIT is at fault") && jit.summary.contains("not the target"),
        "{}",
        jit.summary
    );
    assert!(
        jit.cells.len() == 4
            && jit.evidence.iter().any(|run| run.cell.arch == "sm_90" && run.cell.binary == Binary::Jit)
    );
    let ptxas = judge("block = 32", ONE, |trial| right_if(!on_gpu(trial) || jitted(trial)));
    assert_reproduced(&ptxas, Cause::Assembler, &["arch"]);
    assert!(ptxas.summary.contains("the ptxas of toolkit 13.0, and not the JIT"), "{}", ptxas.summary);
}

#[test]
fn the_assembler_is_not_blamed_on_less() {
    assert_reproduced(&judge("block = 32", ONE, |trial| right_if(!on_gpu(trial))), Cause::Unknown, &[]);
    let sometimes = |trial: &Trial| match trial.build {
        Build::AsGiven if on_gpu(trial) => Repeats(vec![vec![1.0], vec![7.0], vec![8.0]]),
        _ => right_if(true),
    };
    let flaky = judge("block = 32", ONE, sometimes);
    assert_reproduced(&flaky, Cause::Unknown, &[]);
    assert_eq!(flaky.cells[0].status, Status::Flaky);
    assert!(flaky.headline.contains("wrong in 2 of 3 launches"), "{}", flaky.headline);
}

#[test]
fn cards_that_disagree_make_device_an_axis() {
    let settings = "block = [32, 64]\narch = 'sm_90'";
    let on = |card: &str, emulator: bool, right: fn(&Trial) -> bool| {
        let mut report = judge(settings, ONE, |trial| right_if(!on_gpu(trial) || right(trial)));
        report.cells.retain(|cell| emulator || cell.engine == Engine::Gpu);
        report
            .cells
            .iter_mut()
            .filter(|cell| cell.engine == Engine::Gpu)
            .for_each(|cell| cell.device = Some(card.into()));
        report
    };
    let repro =
        Repro::from_toml(&format!("source = 'k.cu'\n{settings}"), [("k.cu".to_owned(), "".into())].into()).unwrap();
    let merged = merge(&repro, vec![on("H100", true, |_| true), on("H200", false, |_| false)]);
    assert_reproduced(&merged, Cause::Unknown, &["device"]);
    assert!(
        merged.cells.len() == 6 && merged.summary.contains("H200: `out` is seven times too high"),
        "{}",
        merged.summary
    );
    let narrow = |trial: &Trial| width(trial) == 32;
    assert_reproduced(
        &merge(&repro, vec![on("H100", true, narrow), on("H200", false, narrow)]),
        Cause::Unknown,
        &["block"],
    );
    assert_clear(&merge(&repro, vec![on("H100", true, |_| true), on("H200", false, |_| true)]), None);
}

#[test]
fn a_negative_says_what_was_not_tested() {
    let see = |trial: &Trial| {
        if on_gpu(trial) && trial.point.arch == "sm_80" { Ended(Status::Skipped) } else { right_if(true) }
    };
    let summary = judge("block = 32\nreported_on = 'RTX 3080'", "len = 1", see).summary;
    for words in ["RTX 3080", "host code", "sm_80 on a real card", "own logic"] {
        assert!(summary.contains(words), "{summary}");
    }
}
