//! What a target allows a launch.

use serde::{Deserialize, Serialize};

/// The launch limits of one target or card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchLimits {
    pub threads_per_block: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub registers_per_block: u32,
    pub shared_per_block: u32,
    pub shared_per_block_opt_in: u32,
    /// Zero where the target has no clusters.
    pub blocks_per_cluster: u32,
    pub cooperative: bool,
}

impl LaunchLimits {
    /// The limits of compute capability `sm` (75 for `sm_75`), from the table in the CUDA programming guide.
    pub fn of_target(sm: u32) -> Self {
        let opt_in_kib = match sm {
            0..70 => 48,
            70..75 => 96,
            75..80 => 64,
            80 | 87 => 163,
            81..90 | 120.. => 99,
            90..120 => 227,
        };
        Self {
            threads_per_block: 1024,
            block: [1024, 1024, 64],
            grid: [i32::MAX.unsigned_abs(), 65535, 65535],
            registers_per_block: if matches!(sm, 32 | 53 | 62) { 32768 } else { 65536 },
            shared_per_block: 48 * 1024,
            shared_per_block_opt_in: opt_in_kib * 1024,
            blocks_per_cluster: if sm >= 90 { 8 } else { 0 },
            cooperative: sm >= 60,
        }
    }
}
