//! Random graphs over several devices, held to the reachability of their edges.

use crate::*;

const NODES: usize = 10;
const BUFFERS: usize = 5;
/// `*to += *from`.
const ADD: &str = ".entry add(.param .u64 to, .param .u64 from) { .reg .u64 %a<2>; .reg .u32 %v<2>;
    ld.param.u64 %a0, [to]; ld.param.u64 %a1, [from]; ld.global.u32 %v0, [%a0]; ld.global.u32 %v1, [%a1];
    add.u32 %v0, %v0, %v1; st.global.u32 [%a0], %v0; ret; }";

/// Answers whether two of the nodes conflict with no path between them, what the device found, and whether the buffers
/// hold what the nodes give in the order of their making.
fn run(mut seed: u64, deferred: bool) -> (bool, Vec<Race>, bool) {
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % below
    };
    let mut process = Process::new(ADD, |it| (it.deferred, it.devices) = (deferred, 2));
    let (kernel, graph) = (process.kernel("add"), process.send(Command::Graph(GraphCommand::Create)));
    let (buffers, mut values) = ([0; BUFFERS].map(|_| process.allocate(4)), [1, 20, 300, 4000, 50_000u32]);
    for (address, value) in buffers.into_iter().zip(values) {
        process.send(Command::Preset { address, bytes: &value.to_le_bytes(), unset: false });
    }
    process.send(Command::SelectDevice(1));
    process.send(Command::SetPeerAccess { peer: 0, is_enabled: true });
    let (mut nodes, mut races): (Vec<(u64, usize, usize, u32)>, _) = (Vec::new(), false);
    for _ in 0..NODES {
        let (to, mut after, mut ancestors) = (random(BUFFERS), Vec::new(), 0u32);
        let from = (to + 1 + random(BUFFERS - 1)) % BUFFERS;
        for (at, &(node, written, read, earlier)) in nodes.iter().enumerate().rev() {
            let conflicts = written == to || written == from || read == to;
            if conflicts && ancestors >> at & 1 == 0 && random(16) > 0 {
                after.push((node, 0));
                ancestors |= earlier | 1 << at;
            }
        }
        races |=
            (0..).zip(&nodes).any(|(at, it)| (it.1 == to || it.1 == from || it.2 == to) && ancestors >> at & 1 == 0);
        let configuration = Configuration { grid: [1; 3], block: [1; 3], ..Configuration::default() };
        let mut params = NodeParams::Kernel { kernel, configuration, parameters: words(&[buffers[to], buffers[from]]) };
        values[to] += values[from];
        if random(3) == 0 {
            params = NodeParams::Copy { to: buffers[to].into(), from: buffers[from].into(), extent: 4.into(), kind: 4 };
            values[to] = values[from];
        }
        process.send(Command::SelectDevice(random(2) as i32));
        if random(4) == 0 {
            let child = process.send(Command::Graph(GraphCommand::Create));
            process.send(Command::Graph(GraphCommand::AddNode { graph: child, after: Vec::new(), params }));
            params = NodeParams::Child { graph: child, is_moved: false };
        }
        nodes.push((process.send(Command::Graph(GraphCommand::AddNode { graph, after, params })), to, from, ancestors));
    }
    let clone = process.send(Command::Graph(GraphCommand::Clone(graph)));
    let instance = process.send(Command::Instantiate { graph: clone, flags: 0 });
    let update = process.attempt(Command::Graph(GraphCommand::Update { instance, graph }));
    assert_eq!(update, Ok(Reply::Update(UpdateResult::Success, 0)));
    process.send(Command::LaunchGraph { instance, stream: LEGACY_STREAM });
    process.send(Command::Synchronize);
    let is_right = buffers.map(|address| process.int_at(address)) == values;
    (races, process.device.into_observed().races, is_right)
}

#[test]
fn a_graph_races_exactly_when_two_conflicting_nodes_have_no_path_between_them() {
    let mut racing = 0;
    for seed in 0..400 {
        let ((races, found, is_right), (.., is_right_late)) = (run(seed, false), run(seed, true));
        assert_eq!(races, !found.is_empty(), "{seed}: {found:?}");
        assert!(is_right && (races || is_right_late), "{seed}");
        racing += u32::from(races);
    }
    assert!((100..300).contains(&racing), "{racing}");
}
