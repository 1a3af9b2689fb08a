//! The emulated device: CUDA's rules for modules, memory, streams, events and graphs, with the emulator as its processor.
//!
//! Everything that uses it sends [`Command`]s to a [`Device`], which reaches the caller's memory through a [`Host`]. It
//! knows no wire format and no repro. `order` finds the races between operations; those inside a kernel are the
//! emulator's to find.

mod advice;
mod allocations;
mod attributes;
mod capture;
mod card;
mod command;
mod context_limits;
mod copy;
mod device;
mod error;
mod events;
mod graph;
mod host;
mod kernels;
mod launch;
mod launch_limits;
mod memory;
mod mirror;
mod order;
mod packages;
mod peers;
mod pools;
mod queue;
mod routine;
mod sampling;
mod streams;
mod tensor_maps;
mod textures;
mod unset;
mod virtual_memory;

pub use advice::{Advice, Location};
pub use allocations::BUFFER;
pub use attributes::{AttributeValue, launch_attribute};
pub use capture::CaptureInfo;
pub use card::{ATTRIBUTES, Card};
pub use command::{
    Caller, CaptureMode, Command, Configuration, Extent, KernelFacts, LEGACY_STREAM, PER_THREAD_STREAM, Pitched,
    Region, Reply, Space, Stack, Timing, Transfer,
};
pub use device::{Device, Observed, Settings, Usage, Workload};
pub use error::{Code, Error, Failure, Halt};
pub use graph::{ConditionKind, Edge, GraphCommand, InstantiateResult, NodeParams, UpdateResult};
pub use host::{Host, HostAccess, NoHost, Watch};
pub use launch_limits::Resources;
pub use order::race::{Actor, Certainty, Party, Race, Use};
pub use order::timeline::{Step, Timeline};
pub use pools::PoolCommand;
pub use routine::{Operand, Routine, Workspace};
pub use sampling::{Coverage, Sample, Sampling};
pub use tensor_maps::{MapRequest, MapShape};
pub use textures::{ArrayShape, ChannelFormat, Resource};
pub use virtual_memory::{GRANULARITY, VirtualCommand};
pub use warpdiff_emulator::Permission;
pub use warpdiff_isa::LaunchLimits;
pub use warpdiff_isa::tensor_map::MAX_RANK;
pub use warpdiff_isa::texture::{AddressMode, Sampler};
