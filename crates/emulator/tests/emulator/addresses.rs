//! Loads and stores a row at a time against the same lane by lane, which a warp of 64 forces.

use proptest::prelude::*;
use warpdiff_emulator::StopKind;

use crate::support::{DATA_BYTES, parse, run};

const TILE_BYTES: i64 = 512;

/// Where the lanes' address registers point, from the start of an object, and what the instruction adds.
#[derive(Debug)]
struct Addresses {
    start: i64,
    /// Lanes step by `stride` and start again each `period`.
    stride: i64,
    period: u32,
    /// One lane, and how far it is moved.
    stray: (u32, i64),
    constant: i64,
    mask: u32,
}

fn addresses(size: i64) -> impl Strategy<Value = Addresses> {
    let among = |values: &[i64]| prop::sample::select(values.to_vec());
    let start = among(&[0, 0, 16, 64, -16, 1, 3, size - 128, size - 16]);
    let distance = prop_oneof![Just(0), among(&[1, -4, -16, 16, size, 1 << 31, (1 << 32) - 16, 1 << 32, -1 << 32])];
    let mask = prop_oneof![Just(u32::MAX), any::<u32>(), (0..32u32).prop_map(|lanes| u32::MAX << lanes)];
    let (stride, period) = (among(&[0, 1, 2, 4, 4, 8, 16, -4]), prop::sample::select(&[1, 8, 16, 32][..]));
    (start, stride, period, (0..32u32, distance), among(&[0, 0, 16, -16, 13, 15]), mask).prop_map(
        |(start, stride, period, stray, constant, mask)| Addresses { start, stride, period, stray, constant, mask },
    )
}

fn ptx(space: &str, shape: &str, stores: bool, at: &Addresses) -> String {
    let Addresses { start, stride, period, stray: (lane, distance), constant, mask } = at;
    let values = match shape {
        "v4.u32" => "{a, b, c, d}",
        "u64" => "wide",
        _ => "a",
    };
    let base = match space {
        ".global" => "mov.u64 object, data; mov.u64 address, data;",
        ".shared" => "cvta.shared.u64 object, tile; mov.u64 address, tile;",
        ".local" => "cvta.local.u64 object, own; mov.u64 address, own;",
        _ => "cvta.shared.u64 object, tile; mov.u64 address, object;",
    };
    let access = match stores {
        true => format!("st{space}.{shape} [address + {constant}], {values}"),
        false => format!("ld{space}.{shape} {values}, [address + {constant}]"),
    };
    let each_word = |name: &str, body: &str| {
        format!(
            "mov.u32 word, 0; {name}: mad.wide.u32 at, word, 4, object; {body}
            add.u32 word, word, 1; setp.lt.u32 p, word, {TILE_BYTES} / 4; @p bra {name};"
        )
    };
    format!(
        ".target sm_80 .entry k(.param .u64 first, .param .u64 fresh) {{
        .shared .align 16 .b8 tile[{TILE_BYTES}]; .local .align 16 .b8 own[{TILE_BYTES}]; .reg .pred p;
        .reg .b32 id, word, sum, a, b, c, d; .reg .b64 data, object, address, at, wide;
        ld.param.u64 data, [first]; mov.u32 id, %tid.x; {base} {}
        rem.u32 a, id, {period}; mad.wide.s32 address, a, {stride}, address; add.s64 address, address, {start};
        setp.eq.u32 p, id, {lane}; @p add.s64 address, address, {distance};
        shr.u32 a, {mask}, id; and.b32 a, a, 1; setp.ne.u32 p, a, 0;
        add.u32 a, id, 200; add.u32 b, id, 300; add.u32 c, id, 400; add.u32 d, id, 500; mov.b64 wide, {{b, c}};
        @p {access};
        mad.wide.u32 at, id, 32, data; st.v4.u32 [at + 1024], {{a, b, c, d}}; st.u64 [at + 1040], wide;
        mov.u32 sum, 0; {} mad.wide.u32 at, id, 32, data; st.u32 [at + 1048], sum; }}",
        each_word("fill", "mul.lo.u32 a, word, 0x9E3779B9; st.u32 [at], a;"),
        each_word("digest", "ld.u32 a, [at]; mad.lo.u32 sum, sum, 31, a;"),
    )
}

fn place() -> impl Strategy<Value = (&'static str, Addresses)> {
    prop::sample::select(&[".global", ".global", ".shared", ".local", ""][..]).prop_flat_map(|space| {
        (Just(space), addresses(if space == ".global" { DATA_BYTES as i64 } else { TILE_BYTES }))
    })
}

/// The lane's register is 4 GiB less 4 bytes past the first lane's, and neither is aligned until the constant is added.
#[test]
fn a_low_word_that_wraps_around_is_out_of_bounds() {
    let at = Addresses { start: 3, stride: 0, period: 1, stray: (5, (1 << 32) - 4), constant: 13, mask: u32::MAX };
    let stop = run(&parse(&ptx(".global", "u32", false, &at)), "k", |_| {}).outcome.stop;
    assert_eq!(stop.map(|stop| stop.kind), Some(StopKind::IllegalAddress));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_row_moves_the_same_bytes_and_meets_the_same_faults(
        (space, at) in place(),
        shape in prop::sample::select(&["u8", "s8", "s16", "u32", "u32", "u64", "v4.u32"][..]),
        stores: bool,
        checks: bool,
    ) {
        let module = parse(&ptx(space, shape, stores, &at));
        let [rows, lanes] = [32, 64].map(|width| run(&module, "k", |launch| (launch.warp_size, launch.checks) = (width, checks)));
        prop_assert!(lanes.outcome.instructions > TILE_BYTES as u64, "{:?}", lanes.outcome.stop);
        prop_assert_eq!(rows.outcome.stop, lanes.outcome.stop);
        prop_assert!(rows.data == lanes.data);
    }
}

#[test]
fn the_bytes_that_a_widened_load_does_not_use_are_no_access() {
    let outcome = |pragma: &str| {
        let ptx = format!(
            ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p, .param .u64 q) {{
             .reg .b32 a, b, c, d; .reg .pred wrong; .shared .align 16 .b32 tile[3];
             st.shared.v2.u32 [tile], {{1, 2}}; st.shared.u32 [tile+8], 7;
             {pragma} ld.shared.v4.u32 {{a, b, c, d}}, [tile];
             add.u32 a, a, c; setp.ne.u32 wrong, a, 8; @wrong trap; ret; }}"
        );
        run(&parse(&ptx), "k", |launch| (launch.grid, launch.block) = ([1; 3], [1; 3])).outcome
    };
    for mask in ["4095", "0xf0f"] {
        let masked = outcome(&format!(".pragma \"used_bytes_mask {mask}\";"));
        assert!(masked.stop.is_none() && masked.findings.is_empty(), "{:?}", masked.findings);
    }
    assert_eq!(outcome("").stop.map(|stop| stop.kind), Some(StopKind::IllegalAddress));
}
