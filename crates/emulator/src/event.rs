//! What the machine tells of a launch as it runs it. It does not know who listens.

use crate::memory::{BufferId, Place};
use crate::position::Position;
use crate::program::ir::{Access, Scope};
use crate::row::Row;
use crate::value::{Mask, Origin, Value};
use crate::{Stop, StopKind};

pub(crate) type Flow<T = ()> = Result<T, Box<Stop>>;

/// An observer may mark values and spend from the budget, but never changes what a kernel computes.
pub(crate) trait Observer {
    /// One element of one lane's read. Answers the value, with the source of any unset bits.
    fn read(&mut self, at: &Position, budget: &mut Budget, element: Element, value: Value) -> Flow<Value>;

    /// The same for a write, before it takes effect.
    fn write(
        &mut self,
        at: &Position,
        budget: &mut Budget,
        element: Element,
        value: Value,
        touch: Touch,
    ) -> Flow<Value>;

    /// Which plain reads of a buffer by the block in `slot` need no event.
    fn settled(&self, slot: usize, buffer: BufferId, is_read_only: bool) -> Settled<'_>;

    fn access(&mut self, at: &Position, budget: &mut Budget, event: AccessEvent) -> Flow;

    fn sync(&mut self, at: &Position, budget: &mut Budget, event: SyncEvent);

    fn unit(&mut self, at: &Position, budget: &mut Budget, event: UnitEvent) -> Flow;

    /// An instruction is about to run in these lanes. It is told of each `wgmma`, and then of all until it answers false.
    fn instruction(&mut self, at: &Position, lanes: Mask) -> bool;

    fn value(&mut self, at: &Position, event: ValueEvent);

    /// A collective gives a lane a value that its mask leaves undefined. `account` completes "a value that...".
    fn undefined(&mut self, at: &Position, lane: usize, origin: Origin, account: &dyn Fn() -> String) -> Origin;
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub place: Place,
    pub access: &'a Access,
    pub lane: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Touch {
    Read,
    /// `same_value` if it leaves the bytes as they were.
    Write {
        same_value: bool,
    },
    /// The end of an asynchronous copy. Its races were found when it started, and while it was in flight.
    Landing,
}

pub(crate) enum Settled<'a> {
    Nothing,
    Everything,
    /// The words that have this stamp.
    Stamped(&'a [u32], u32),
}

/// The lanes of a warp access one buffer at once.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<'a> {
    pub buffer: BufferId,
    pub offsets: &'a Row,
    /// Lane 0's offset, if each lane's access follows that of the lane before.
    pub run: Option<u32>,
    pub access: &'a Access,
    pub lanes: Mask,
}

pub(crate) enum AccessEvent<'a> {
    /// Another block moves into a slot, and has its shared memory.
    BlockStarts {
        slot: usize,
        serial: u64,
    },
    Loads(Gathered<'a>),
    /// A plain store by lanes that do not collide. `same` has, for each element, the lanes that change nothing.
    Stores {
        row: Gathered<'a>,
        same: &'a [u32; 8],
    },
    /// A compare-and-swap is about to run.
    Swaps(Element<'a>),
    /// A copy of one word to shared memory.
    CopyStarts {
        to: Element<'a>,
        bits: u64,
    },
    CopyLands(Place),
    /// The same for lanes that do not collide. `bits` has a row for each word that a lane copies.
    CopiesStart {
        to: Gathered<'a>,
        bits: &'a [Row],
    },
    /// No write follows this, as one does [`AccessEvent::CopyLands`].
    CopiesLand(Gathered<'a>),
    /// A texture unit is about to read.
    Samples(Element<'a>),
    Exit {
        lanes: Mask,
        is_last_of_block: bool,
    },
    Free(BufferId),
}

pub(crate) enum SyncEvent {
    /// `is_implied` if it is part of a releasing access.
    Fence {
        lanes: Mask,
        scope: Scope,
        is_implied: bool,
    },
    /// `fence.proxy.async`, for global and for shared memory.
    ProxyFence {
        lanes: Mask,
        spaces: [bool; 2],
    },
    /// `griddepcontrol.launch_dependents`
    LaunchDependents,
    /// `griddepcontrol.wait`
    DependencyWait {
        lanes: Mask,
    },
    /// A thread puts work in a stream.
    Queues {
        lane: usize,
    },
    WarpSync {
        lanes: Mask,
    },
    /// The whole running warp has come to a barrier of its block.
    BarrierArrival {
        id: usize,
        is_whole_block: bool,
    },
    /// A barrier with a thread count lets a warp go.
    BarrierReleases {
        id: usize,
        warp: usize,
    },
    BarrierCompletes {
        id: usize,
        is_whole_block: bool,
    },
    ClusterArrival {
        lanes: Mask,
        releases: bool,
    },
    ClusterCompletes,
    /// Some lanes of a warp of the running cluster pass its barrier.
    ClusterReleases {
        slot: usize,
        warp: usize,
        lanes: Mask,
        is_whole_warp: bool,
    },
    MbarrierInit(Place),
    MbarrierUpdate {
        place: Place,
        lane: usize,
        releases: bool,
        completes: bool,
    },
    MbarrierPassed {
        place: Place,
        lane: usize,
    },
}

/// Asynchronous operations that complete in the order of their tickets. A number is a thread's, a warp's or a warpgroup's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Queue {
    /// The copies that tell one mbarrier.
    Mbarrier(Place),
    /// The two sides of a thread's copies that it waits for by group.
    BulkReads(usize),
    BulkWrites(usize),
    Warpgroup(usize),
    TensorCore(usize),
    TensorLoads(usize),
    TensorStores(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub queue: Queue,
    pub ticket: u32,
    pub lane: usize,
    pub reduces: bool,
}

pub(crate) struct Span {
    pub place: Place,
    pub len: usize,
    pub writes: bool,
    pub changes: bool,
}

/// The bytes that an operation touches.
#[derive(Default)]
pub(crate) struct Spans(Vec<Span>);

impl Spans {
    pub fn iter(&self) -> impl Iterator<Item = &Span> {
        self.0.iter()
    }

    #[inline]
    pub fn add_read(&mut self, place: Place, len: usize) {
        self.add(Span { place, len, writes: false, changes: false });
    }

    #[inline]
    pub fn add_write(&mut self, place: Place, len: usize, changes: bool) {
        self.add(Span { place, len, writes: true, changes });
    }

    #[inline(always)]
    fn add(&mut self, new: Span) {
        match self.0.last_mut() {
            Some(last)
                if (last.place.after(last.len), last.writes, last.changes) == (new.place, new.writes, new.changes) =>
            {
                last.len += new.len
            }
            _ => self.0.push(new),
        }
    }
}

pub(crate) enum UnitEvent<'a> {
    Issues(Operation, &'a Spans),
    /// An mbarrier will be told when this, and all before it in its queue, is complete.
    WillArrive(Operation),
    Arrives {
        ticket: u32,
        barrier: Place,
        completes: bool,
    },
    /// Some lanes have waited for the tickets before one.
    Waits {
        queue: Queue,
        before: u32,
        lanes: Mask,
    },
    /// A warp adds its part to a group of its warpgroup. They count from 1.
    Commits {
        queue: Queue,
        group: u32,
        before: u32,
    },
    WaitsForGroup {
        queue: Queue,
        group: u32,
    },
}

pub(crate) enum ValueEvent<'a> {
    /// `purpose` depends on unset bits.
    UnsetUse { origin: Origin, lane: usize, purpose: &'a str },
    /// A call of `printf`. It has no `conversions` if its format was not understood.
    Prints { lane: usize, conversions: &'a [Taken], values: &'a [Value] },
}

/// What one conversion of a `printf` takes from the thread's stack.
pub(crate) struct Taken {
    /// As it is written: `%5d`.
    pub conversion: String,
    pub offset: usize,
    pub size: usize,
}

/// What a launch has cost beyond its instructions and its buffers.
pub(crate) struct Budget {
    pub surcharge: u64,
    pub held_bytes: usize,
    pub memory_limit: u64,
}

impl Budget {
    pub fn hold(&mut self, bytes: usize) -> Flow {
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        if self.held_bytes as u64 <= self.memory_limit {
            return Ok(());
        }
        let message = format!("emulating it takes more than {} MiB", self.memory_limit >> 20);
        Err(Box::new(Stop::new(StopKind::OutOfFuel, message)))
    }

    pub fn release(&mut self, bytes: usize) {
        self.held_bytes = self.held_bytes.saturating_sub(bytes);
    }
}
