//! The names of the special registers.

use super::ir::Special::{self, *};

pub(super) fn named(name: &str) -> Option<Special> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
        return Some(match vector {
            "%tid" => Thread(axis),
            "%ntid" => BlockShape(axis),
            "%ctaid" => Block(axis),
            "%nctaid" => GridShape(axis),
            "%clusterid" => Cluster(axis),
            "%nclusterid" => ClusterCount(axis),
            "%cluster_ctaid" => BlockInCluster(axis),
            "%cluster_nctaid" => ClusterShape(axis),
            _ => return None,
        });
    }
    Some(match name {
        "WARP_SZ" => WarpSize,
        "%cluster_ctarank" => Rank,
        "%cluster_nctarank" => Ranks,
        "%is_explicit_cluster" => IsExplicitCluster,
        "%laneid" => Lane,
        "%lanemask_lt" => LaneMask([true, false, false]),
        "%lanemask_le" => LaneMask([true, true, false]),
        "%lanemask_eq" => LaneMask([false, true, false]),
        "%lanemask_ge" => LaneMask([false, true, true]),
        "%lanemask_gt" => LaneMask([false, false, true]),
        "%warpid" => Warp,
        "%nwarpid" => WarpSlots,
        "%smid" => Processor,
        "%nsmid" => Processors,
        "%gridid" => Grid,
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Clock(0),
        "%clock_hi" | "%globaltimer_hi" => Clock(32),
        "%dynamic_smem_size" => DynamicShared,
        "%total_smem_size" | "%aggr_smem_size" => TotalShared,
        _ => Environment(name.strip_prefix("%envreg")?.parse().ok()?),
    })
}
