//! Predicts which launches a card refuses, and names the limit: the driver itself only says `INVALID_VALUE`.

use serde::{Deserialize, Serialize};
use warpdiff_emulator::{Kernel, volume};
use warpdiff_isa::LaunchLimits;

use crate::{Code, Configuration, Error};

const WARP: u64 = 32;
/// A warp's registers are allocated in units of this many.
const REGISTER_UNIT: u64 = 256;
/// The register file is split between this many schedulers, so a block's warps are rounded up to it.
const WARP_UNIT: u64 = 4;

/// What a compiled kernel needs and demands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// Per thread. Only an assembled kernel has a count.
    pub registers: Option<u32>,
    pub static_shared: u32,
    pub max_threads: Option<u32>,
    pub required_threads: Option<[u32; 3]>,
}

impl Resources {
    /// As far as its PTX tells.
    pub fn of(kernel: &Kernel) -> Self {
        let &Kernel { static_shared, max_threads, required_threads, .. } = kernel;
        Self { registers: None, static_shared, max_threads, required_threads }
    }

    /// The first limit that the launch breaks.
    pub fn check(&self, limits: &LaunchLimits, launch: &Configuration, shared_opt_in: bool) -> Result<(), Error> {
        check_shapes(limits, launch).map_err(|error| Code::InvalidConfiguration.because(error.reason))?;
        let threads = volume(launch.block);
        if let Some(most) = self.max_threads.filter(|&most| threads > most.into()) {
            return invalid(format!("a block of {threads} threads, the kernel's __launch_bounds__ allow {most}"));
        }
        if let Some(required) = self.required_threads.filter(|&required| required != launch.block) {
            return invalid(format!("a block of {}, the kernel requires {}", shape(launch.block), shape(required)));
        }
        check_shared(limits, self.static_shared, launch.dynamic_shared, shared_opt_in)?;
        if let Some(registers) = self.registers {
            check_registers(limits, threads, registers.into())?;
        }
        if launch.cooperative && !limits.cooperative {
            return Err(Code::NotSupported.because("a cooperative launch needs sm_60 or later"));
        }
        launch.cluster.map_or(Ok(()), |cluster| check_cluster(limits, cluster, launch.grid))
    }
}

fn invalid(message: String) -> Result<(), Error> {
    Err(Code::InvalidValue.because(message))
}

fn shape([x, y, z]: [u32; 3]) -> String {
    format!("{x}x{y}x{z}")
}

fn check_shapes(limits: &LaunchLimits, launch: &Configuration) -> Result<(), Error> {
    let (threads, most) = (volume(launch.block), limits.threads_per_block);
    if threads > most.into() {
        return invalid(format!("a block of {threads} threads, the card allows {most}"));
    }
    for (name, sides, longest) in [("block", launch.block, limits.block), ("grid", launch.grid, limits.grid)] {
        for ((axis, side), most) in ["x", "y", "z"].into_iter().zip(sides).zip(longest) {
            if side == 0 || side > most {
                return invalid(format!("{name}.{axis} is {side}, the card allows 1 to {most}"));
            }
        }
    }
    Ok(())
}

fn check_shared(limits: &LaunchLimits, fixed: u32, dynamic: u64, opt_in: bool) -> Result<(), Error> {
    let total = dynamic.saturating_add(fixed.into());
    let most = if opt_in { limits.shared_per_block_opt_in } else { limits.shared_per_block };
    if total <= most.into() {
        return Ok(());
    }
    let hint = match limits.shared_per_block_opt_in {
        raised if raised > most => format!(" ({raised} for a kernel that opts in)"),
        _ => String::new(),
    };
    invalid(format!(
        "{fixed} static + {dynamic} dynamic = {total} bytes of shared memory, the card allows {most}{hint}"
    ))
}

fn check_registers(limits: &LaunchLimits, threads: u64, registers: u64) -> Result<(), Error> {
    let held_threads = threads.next_multiple_of(WARP * WARP_UNIT);
    let held_registers = registers.next_multiple_of(REGISTER_UNIT / WARP);
    let (total, most) = (held_threads.saturating_mul(held_registers), limits.registers_per_block);
    if total <= most.into() {
        return Ok(());
    }
    let rounded = if (held_threads, held_registers) == (threads, registers) {
        String::new()
    } else {
        format!(", allocated as {held_threads} x {held_registers}")
    };
    let message = format!("{threads} threads x {registers} registers{rounded} = {total}, the card has {most}");
    Err(Code::LaunchOutOfResources.because(message))
}

fn check_cluster(limits: &LaunchLimits, cluster: [u32; 3], grid: [u32; 3]) -> Result<(), Error> {
    let (blocks, most) = (volume(cluster), limits.blocks_per_cluster);
    let message: String = if most == 0 && blocks > 1 {
        "clusters need sm_90 or later".into()
    } else if blocks == 0 || blocks > most.max(1).into() {
        format!("a cluster of {blocks} blocks, the card allows 1 to {most}")
    } else if grid.iter().zip(cluster).any(|(side, part)| side % part != 0) {
        format!("a grid of {} is not a whole number of {} clusters", shape(grid), shape(cluster))
    } else {
        return Ok(());
    };
    Err(Code::InvalidClusterSize.because(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(sm: u32, kernel: &Resources, opt_in: bool, edit: impl FnOnce(&mut Configuration)) -> Option<String> {
        let mut launch = Configuration { grid: [4, 1, 1], block: [1024, 1, 1], ..Configuration::default() };
        edit(&mut launch);
        kernel.check(&LaunchLimits::of_target(sm), &launch, opt_in).err().map(|error| error.reason)
    }

    #[test]
    fn registers_are_counted_as_the_card_allocates_them() {
        let with = |registers, threads| {
            let kernel = Resources { registers: Some(registers), ..Resources::default() };
            refusal(90, &kernel, false, |launch| launch.block[0] = threads)
        };
        assert_eq!(with(64, 1024), None);
        assert_eq!(with(96, 1024).unwrap(), "1024 threads x 96 registers = 98304, the card has 65536");
        assert_eq!(with(65, 896), None);
        assert_eq!(
            with(65, 897).unwrap(),
            "897 threads x 65 registers, allocated as 1024 x 72 = 73728, the card has 65536"
        );
    }

    #[test]
    fn each_limit_is_named_with_both_numbers() {
        let plain = Resources::default();
        let of = |sm, opt_in, edit: fn(&mut Configuration)| refusal(sm, &plain, opt_in, edit).unwrap_or_default();
        assert_eq!(of(90, false, |l| l.block[1] = 2), "a block of 2048 threads, the card allows 1024");
        assert_eq!(of(90, false, |l| l.grid[1] = 70000), "grid.y is 70000, the card allows 1 to 65535");
        assert_eq!(of(90, false, |l| l.grid[0] = 0), "grid.x is 0, the card allows 1 to 2147483647");
        assert!(
            of(90, false, |l| l.dynamic_shared = 65536).contains("65536 bytes of shared memory, the card allows 49152")
        );
        assert_eq!(of(75, true, |l| l.dynamic_shared = 65536), "");
        assert!(of(75, true, |l| l.dynamic_shared = 65537).ends_with("allows 65536"));
        assert_eq!(of(80, false, |l| l.cluster = Some([2, 1, 1])), "clusters need sm_90 or later");
        assert!(of(90, false, |l| l.cluster = Some([3, 1, 1])).contains("not a whole number"));
        let bounded = Resources { max_threads: Some(256), ..Resources::default() };
        assert!(refusal(90, &bounded, false, |_| ()).unwrap().contains("allow 256"));
    }
}
