//! Where a launch is: the running warp and its path, as the machine and its observers both see them.

use std::ops::Deref;

use crate::event::Flow;
use crate::lines::Line;
use crate::memory::{BufferId, Memory};
use crate::module::demangle;
use crate::program::Program;
use crate::program::ir::{Fate, Instruction};
use crate::shape::{Shape, coordinates, grid_of};
use crate::value::Mask;
use crate::{Action, Launch, Module, Site, Stop, StopKind};

/// Where a path is within one function.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Frame {
    pub pc: u32,
    pub function: usize,
    /// The frame's first slot, and the first free one.
    pub base: usize,
    pub top: usize,
    /// The user's line that called the function.
    pub caller: Line,
    /// The least that recursion and `alloca` take of a card's stack, up to and with this frame but for its own `alloca`.
    pub stack_bytes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Wait {
    #[default]
    Nothing,
    Barrier {
        id: usize,
        threads: u32,
    },
    Collective,
    Cluster,
    /// For the rest of its warp, to run the instruction as one.
    Warp,
    /// For the other warps of its warpgroup to come to this many products, and commit this many groups.
    Warpgroup {
        products: u32,
        groups: u32,
    },
}

/// Lanes that are at the same instruction with the same calls behind them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Path {
    pub mask: Mask,
    pub frame: Frame,
    /// Each with its `pc` at the call.
    pub callers: Vec<Frame>,
    pub wait: Wait,
    pub yielded: bool,
}

impl Path {
    pub fn is_runnable(&self) -> bool {
        self.wait == Wait::Nothing
    }

    /// The instruction that it is at, at each depth of call.
    pub fn position(&self) -> impl Iterator<Item = u32> {
        self.callers.iter().chain([&self.frame]).map(|frame| frame.pc)
    }

    pub fn can_join(&self, other: &Self) -> bool {
        let place = |frame: &Frame| (frame.pc, frame.base);
        place(&self.frame) == place(&other.frame) && self.callers.iter().map(place).eq(other.callers.iter().map(place))
    }

    /// Takes some lanes out into a path of their own.
    pub fn split_off(&mut self, lanes: Mask) -> Self {
        self.mask &= !lanes;
        Self { mask: lanes, ..self.clone() }
    }

    pub fn resume(&mut self) {
        self.wait = Wait::Nothing;
        self.frame.pc += 1;
    }
}

/// What stays the same throughout a launch.
#[derive(Clone, Copy)]
pub(crate) struct Launched<'a> {
    pub module: &'a Module,
    pub program: &'a Program,
    pub launch: &'a Launch,
    pub shape: Shape,
    /// The earlier grids of the same launch from the host, and this one.
    pub grids: &'a [Shape],
}

impl Launched<'_> {
    #[inline]
    pub fn line_of(&self, frame: &Frame) -> Line {
        self.module.lines.seen_from(self.program.code[frame.pc as usize].line, frame.caller)
    }

    pub fn site_of(&self, serial: u64, thread: usize, line: Line, action: Action) -> Site {
        self.module.site(self.grids, serial, thread, line, action)
    }
}

impl Module {
    pub(crate) fn site(&self, grids: &[Shape], serial: u64, thread: usize, line: Line, action: Action) -> Site {
        let (location, shape) = (self.lines.location(line), grid_of(grids, serial));
        Site { location, block: shape.block_id(serial), thread: coordinates(thread as u64, shape.block), action }
    }
}

pub(crate) struct Position<'a> {
    pub launched: &'a Launched<'a>,
    pub memory: &'a Memory,
    /// The running block's place among the resident ones, and its number in the grid.
    pub slot: usize,
    pub serial: u64,
    /// The running warp's index in its block, and among all the resident warps.
    pub warp: usize,
    pub resident_warp: usize,
    /// Its lanes that exist and have not exited.
    pub live: Mask,
    pub path: &'a Path,
    /// Its other paths.
    pub paths: &'a [Path],
}

impl<'a> Deref for Position<'a> {
    type Target = Launched<'a>;

    #[inline(always)]
    fn deref(&self) -> &Launched<'a> {
        self.launched
    }
}

impl Position<'_> {
    /// A lane's index within its block.
    #[inline(always)]
    pub fn thread(&self, lane: usize) -> usize {
        self.warp * self.shape.width + lane
    }

    pub fn cluster(&self) -> usize {
        self.slot / self.shape.ranks
    }

    #[inline]
    pub fn line(&self) -> Line {
        self.line_of(&self.path.frame)
    }

    /// The running instruction, then each call that led to it.
    pub fn outward(&self) -> impl Iterator<Item = &Instruction> {
        let frames = std::iter::once(&self.path.frame).chain(self.path.callers.iter().rev());
        frames.map(|frame| &self.program.code[frame.pc as usize])
    }

    /// Whether nothing uses what the running instruction reads.
    pub fn is_dropped(&self) -> bool {
        self.outward().map(|instruction| instruction.fate).find(|&fate| fate != Fate::Returned) == Some(Fate::Dropped)
    }

    /// What a lane of the running path does now.
    pub fn site(&self, lane: usize, action: Action) -> Site {
        self.site_of(self.serial, self.thread(lane), self.line(), action)
    }

    pub fn variable_at(&self, id: BufferId, offset: i64) -> (String, i64) {
        (demangle(&self.memory[id].name), offset)
    }

    /// Stops the kernel at the running path's line.
    pub fn stop<T>(&self, kind: StopKind, message: impl Into<String>) -> Flow<T> {
        Err(Box::new(Stop { location: self.module.lines.location(self.line()), ..Stop::new(kind, message) }))
    }
}
