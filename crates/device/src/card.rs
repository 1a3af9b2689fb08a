//! The card that the device passes for. Its limits are its target's, and the rest is made up.

use crate::LaunchLimits;

/// Every `cudaDeviceAttr` that [`Card::attribute`] answers is below this.
pub const ATTRIBUTES: u32 = 148;
/// Each of a multiprocessor's four schedulers has a quarter of its registers.
const SCHEDULERS: u64 = 4;
const REGISTERS: u64 = 65536;

#[derive(Clone, Copy, Debug)]
pub struct Card {
    pub sm: u32,
    pub warp_size: u32,
    /// Whatever differs between real cards differs from the usual, so that the output which depends on it is known.
    pub varied: bool,
    /// Among the program's devices.
    pub ordinal: u32,
}

impl Card {
    pub fn vary<T>(self, usual: T, other: T) -> T {
        if self.varied { other } else { usual }
    }

    pub fn name(self) -> String {
        self.vary(format!("warpdiff emulator (sm_{})", self.sm), "another emulator".into())
    }

    pub fn memory(self) -> u64 {
        self.vary(64, 80) << 30
    }

    pub fn limits(self) -> LaunchLimits {
        LaunchLimits::of_target(self.sm)
    }

    /// The least priority of a stream is 0.
    pub fn greatest_priority(self) -> i32 {
        self.vary(-5, -2)
    }

    pub(crate) fn multiprocessors(self) -> u32 {
        self.vary(8, 12)
    }

    fn threads_per_multiprocessor(self) -> u32 {
        let usual = match self.sm {
            75 => 1024,
            81..90 | 110.. => 1536,
            _ => 2048,
        };
        self.vary(usual, 2560)
    }

    fn blocks_per_multiprocessor(self) -> u32 {
        let usual = match self.sm {
            75 | 81..89 => 16,
            89 | 110.. => 24,
            _ => 32,
        };
        self.vary(usual, 48)
    }

    fn reserved_shared(self) -> u32 {
        if self.sm >= 80 { 1024 } else { 0 }
    }

    pub(crate) fn largest_access_window(self) -> u32 {
        if self.sm >= 80 { 128 << 20 } else { 0 }
    }

    /// By its number as a `cudaDeviceAttr`, which the driver shares.
    pub fn attribute(self, attribute: u32) -> Option<u32> {
        let (sm, limits) = (self.sm, self.limits());
        Some(match attribute {
            1 => limits.threads_per_block,
            2..=4 => limits.block[attribute as usize - 2],
            5..=7 => limits.grid[attribute as usize - 5],
            8 => limits.shared_per_block,
            9 => 64 << 10, // constant memory
            10 => self.warp_size,
            11 => i32::MAX.unsigned_abs(), // pitch
            12 => limits.registers_per_block,
            13 => self.vary(1_500_000, 1_800_000), // clock
            14 => 512,                             // texture alignment
            16 => self.multiprocessors(),
            32 | 34 | 50 => self.vary(0, 1),       // ECC, PCI device and domain
            33 => self.vary(1, 2) + self.ordinal,  // PCI bus
            36 => self.vary(5_000_000, 7_000_000), // memory clock
            37 => self.vary(256, 384),             // bus width
            38 => self.vary(4, 6) << 20,           // L2
            39 => self.threads_per_multiprocessor(),
            40 => self.vary(2, 3), // copy engines
            51 => 32,              // texture pitch alignment
            // The other card is a real one, since a script compiles for it, and differs in both digits.
            75 => self.vary(sm / 10, if sm / 10 == 12 { 10 } else { 12 }),
            76 => self.vary(sm % 10, if sm / 10 == 12 { 3 } else { (sm % 10 != 1).into() }),
            81 => limits.shared_per_block_opt_in + self.vary(self.reserved_shared(), 4096),
            82 => REGISTERS as u32,
            89 | 90 | 95 => (sm >= 60).into(), // concurrent managed access, preemption, cooperative launch
            97 => limits.shared_per_block_opt_in - self.vary(0, 2048),
            106 => self.blocks_per_multiprocessor(),
            108 => self.vary(2, 3) << 20, // persisting L2
            109 => self.largest_access_window() + self.vary(0, 4096),
            111 => self.vary(self.reserved_shared(), 512),
            120 => ((sm >= 90) != self.varied).into(),         // clusters
            126 => self.vary(if sm >= 90 { 4 } else { 1 }, 2), // domains of memory synchronisation
            87 => self.vary(2, 64),                            // floats to a double
            131 | 134 => self.vary(u32::MAX, 1),               // NUMA nodes
            // The limits of textures and surfaces.
            21 | 22 | 56 | 70 => 1 << 17,
            23 | 57 => 1 << 16,
            27 | 28 | 42 | 45 | 46 | 49 | 52 | 53 | 55 | 61 | 63 | 64 | 66 | 67 | 73 | 74 | 77 => 1 << 15,
            24..=26 | 58..=60 => 1 << 14,
            47 | 48 => 1 << 13,
            29 | 43 | 62 | 65 => 2048,
            54 | 68 => 2046,
            30 => 512,
            69 => self.vary(1 << 28, 1 << 30),
            71 => 65_000,
            72 => (1 << 21) - 32,
            // It overlaps copies, maps and registers host memory, runs kernels at once, and has unified addresses,
            // stream priorities, L1 caches, managed memory, virtual memory and pools.
            15 | 19 | 31 | 41 | 44 | 78..=80 | 83 | 91 | 99 | 102 | 115 => 1,
            // It has no watchdog, compute mode or TCC driver, is not integrated nor on a shared board, and has no native
            // access to the host's pages or atomics.
            17 | 18 | 20 | 35 | 84 | 86 | 88 | 100 | 101 => 0,
            // The rest say whether a card shares memory with other processes, drivers and devices, has sparse arrays
            // or pools on the host, and so on. Many do, and the emulator does not.
            _ if (1..ATTRIBUTES).contains(&attribute) => self.vary(0, 1),
            _ => return None,
        })
    }

    /// The warps of such a kernel that a multiprocessor's registers hold.
    pub(crate) fn warps_by_registers(self, registers: u32) -> u64 {
        REGISTERS / SCHEDULERS / (u64::from(registers.max(1)) * 32).next_multiple_of(256) * SCHEDULERS
    }

    /// What each of this many blocks can have of a multiprocessor's shared memory.
    pub(crate) fn shared_for(self, blocks: u32) -> u32 {
        (self.limits().shared_per_block_opt_in + self.reserved_shared()) / blocks / 128 * 128
    }

    /// The blocks that a multiprocessor holds at once.
    pub(crate) fn occupancy(self, registers: u32, threads: u64, shared: u64) -> u64 {
        if threads == 0 || threads > self.limits().threads_per_block.into() {
            return 0;
        }
        let warps = self.warps_by_registers(registers).min((self.threads_per_multiprocessor() / 32).into());
        let blocks = (warps / threads.div_ceil(32)).min(self.blocks_per_multiprocessor().into());
        let reserved = u64::from(self.reserved_shared());
        let shared = (shared + reserved).next_multiple_of(if self.sm >= 80 { 128 } else { 256 });
        let room = u64::from(self.limits().shared_per_block_opt_in) + reserved;
        room.checked_div(shared).map_or(blocks, |fitting| blocks.min(fitting))
    }
}
