//! Devices and contexts. All of a device's contexts share its memory and its streams, so a context is only a name for
//! the device, and something that a thread must have.

use std::collections::HashMap;

use warpdiff_device::{Code, Command, Failure, Host};

use super::Done;
use crate::emulated::Session;
use crate::emulated::link::Call;

const FIRST_PRIMARY: u64 = 0xC7_0000;
const FIRST_CREATED: u64 = 0xC8_0000;
const API_VERSION: u32 = 3020;
const LAZY_LOADING: u32 = 2;

/// The calls that need a current context start so.
const NEEDING: [&str; 10] = [
    "cuCtxSynchronize",
    "cuMemAlloc",
    "cuMemHostAlloc",
    "cuMemcpy",
    "cuMemset",
    "cuMemGetInfo",
    "cuModuleLoad",
    "cuStreamCreate",
    "cuEventCreate",
    "cuLinkCreate",
];
/// The runtime's calls that make no context current. So do the registrations, which come before `main`.
const PASSIVE: [&str; 7] = [
    "cudaGetDevice",
    "cudaGetDeviceCount",
    "cudaGetDeviceProperties",
    "cudaDeviceGetAttribute",
    "cudaDriverGetVersion",
    "cudaRuntimeGetVersion",
    "cudaGetLastError",
];

#[derive(Default)]
pub(super) struct Contexts {
    is_initialised: bool,
    /// The device of each live one.
    live: HashMap<u64, u64>,
    /// By thread. The last is current.
    stacks: HashMap<u64, Vec<u64>>,
    retained: HashMap<u64, u32>,
    made: u64,
}

impl Contexts {
    pub fn current(&self, thread: u64) -> u64 {
        self.stacks.get(&thread).and_then(|stack| stack.last().copied()).unwrap_or(0)
    }

    fn primary(&mut self, device: u64) -> u64 {
        let context = FIRST_PRIMARY + 16 * u64::from(device as u16);
        self.live.insert(context, device);
        context
    }

    fn replace_current(&mut self, thread: u64, context: u64) {
        let stack = self.stacks.entry(thread).or_default();
        stack.pop();
        stack.extend((context != 0).then_some(context));
    }
}

impl Session {
    /// As the runtime does for itself.
    pub(super) fn use_primary_context(&mut self, call: &Call) {
        let (contexts, function) = (&mut self.driver.contexts, call.function());
        contexts.is_initialised |= !function.starts_with("cudaRegister");
        let is_passive = PASSIVE.contains(&function) || function.starts_with("cudaRegister");
        if function == "cudaSetDevice" || contexts.current(call.thread) == 0 && !is_passive {
            let primary =
                contexts.primary(if function == "cudaSetDevice" { u64::from(call.words[0] as u32) } else { 0 });
            contexts.retained.entry(primary).or_insert(1);
            contexts.replace_current(call.thread, primary);
        }
    }

    pub(super) fn check_context(&mut self, call: &Call) -> Done {
        let (contexts, function) = (&self.driver.contexts, call.function());
        let is_stream_ordered = function.starts_with("cuMemAlloc") && function.ends_with("Async");
        if !contexts.is_initialised
            && !["cuInit", "cuDriverGetVersion"].contains(&function)
            && !function.starts_with("cuTensorMap")
        {
            self.refuse(Code::InitializationError, "cuInit has not been called")
        } else if NEEDING.iter().any(|start| function.starts_with(start)) && !is_stream_ordered {
            self.device_of(0).map(drop)
        } else {
            Ok(())
        }
    }

    /// Of the thread's current context, for none.
    fn device_of(&mut self, context: u64) -> Result<u64, Failure> {
        let contexts = &self.driver.contexts;
        let context = if context == 0 { contexts.current(self.caller.thread) } else { context };
        match contexts.live.get(&context) {
            Some(&device) => Ok(device),
            None if context == 0 => self.refuse(Code::DeviceUninitialized, "the thread has no current context"),
            None => self.refuse(Code::DeviceUninitialized, "the context has been destroyed"),
        }
    }

    /// The device's own calls act on the thread's device.
    fn follow_context(&mut self) -> Done {
        let contexts = &self.driver.contexts;
        let device = contexts.live.get(&contexts.current(self.caller.thread)).copied();
        device.map_or(Ok(()), |device| self.just(Command::SelectDevice(device as i32)))
    }

    fn check_device(&mut self, device: u64) -> Result<u64, Failure> {
        Ok(self.run(Command::RequireDevice(device as i32))?.value())
    }

    fn put_word(&mut self, place: u64, value: u64) -> Done {
        self.put(place, &value.to_le_bytes())
    }

    pub(super) fn context_call(&mut self, call: &Call) -> Option<Done> {
        let ([a, b, c, d, e, ..], card, thread) = (call.words, self.device.card(), call.thread);
        Some(match call.function() {
            "cuInit" => {
                self.driver.contexts.is_initialised = true;
                if a as u32 == 0 { Ok(()) } else { self.refuse(Code::InvalidValue, "the flags must be 0") }
            }
            // The emulator keeps no log of its own.
            "cuLogsRegisterCallback" | "cuLogsUnregisterCallback" => Ok(()),
            "cuModuleGetLoadingMode" => self.put_int(a, LAZY_LOADING),
            "cuDeviceGet" => self.check_device(b).and_then(|device| self.put_int(a, device as u32)),
            "cuDeviceGetName" => self.check_device(c).and_then(|_| {
                self.log.ask();
                self.log.name_device(card.name());
                let name = card.name().into_bytes().into_iter().take((b as u32 as usize).saturating_sub(1));
                self.put(a, &name.chain([0]).collect::<Vec<u8>>())
            }),
            "cuDeviceGetUuid" => {
                self.check_device(b).and_then(|device| self.put(a, &[card.vary(0x11, 0x22) + device as u8; 16]))
            }
            "cuDeviceTotalMem" => self.check_device(b).and_then(|_| self.put_word(a, card.memory())),
            "cuDeviceComputeCapability" => [(a, 75), (b, 76)]
                .into_iter()
                .try_for_each(|(place, part)| self.as_runtime(call, "cudaDeviceGetAttribute", &[place, part, c])),

            "cuDevicePrimaryCtxRetain" => self.check_device(b).and_then(|device| {
                let primary = self.driver.contexts.primary(device);
                *self.driver.contexts.retained.entry(primary).or_default() += 1;
                self.put_word(a, primary)
            }),
            "cuDevicePrimaryCtxRelease" => self.check_device(a).and_then(|device| {
                let primary = self.driver.contexts.primary(device);
                match self.driver.contexts.retained.get_mut(&primary) {
                    Some(count @ 1..) => *count -= 1,
                    _ => return self.refuse(Code::DeviceUninitialized, "the primary context is not retained"),
                }
                Ok(())
            }),
            "cuDevicePrimaryCtxReset" => self.just(Command::SelectDevice(a as i32)).and_then(|()| {
                self.just(Command::Reset)?;
                self.follow_context()
            }),
            "cuDevicePrimaryCtxSetFlags" => self.as_runtime(call, "cudaSetDeviceFlags", &[b]),
            "cuDevicePrimaryCtxGetState" => self.check_device(a).and_then(|device| {
                let primary = self.driver.contexts.primary(device);
                let is_active = self.driver.contexts.retained.get(&primary).is_some_and(|&count| count > 0);
                self.put_int(b, 0).and_then(|()| self.put_int(c, is_active.into()))
            }),
            "cuCtxCreate" | "cuCtxCreate_v4" => {
                let device = [("_v4", d), ("_v3", e)].into_iter().find(|(version, _)| call.name.ends_with(version));
                self.check_device(device.map_or(c, |(_, device)| device)).and_then(|device| {
                    let contexts = &mut self.driver.contexts;
                    contexts.made += 1;
                    let context = FIRST_CREATED + 16 * contexts.made;
                    contexts.live.insert(context, device);
                    contexts.stacks.entry(thread).or_default().push(context);
                    self.put_word(a, context).and_then(|()| self.follow_context())
                })
            }
            "cuCtxDestroy" | "cuCtxDetach" => self.require(a).and_then(|()| self.device_of(a)).and_then(|_| {
                // A context ends only when its work has, and whatever its kernels did.
                if let Err(Failure::Halt(halt)) = self.just(Command::Synchronize) {
                    return Err(halt.into());
                }
                let contexts = &mut self.driver.contexts;
                contexts.live.remove(&a);
                contexts.stacks.entry(thread).or_default().pop_if(|current| *current == a);
                self.follow_context()
            }),
            "cuCtxSetCurrent" if a == 0 => {
                self.driver.contexts.replace_current(thread, 0);
                Ok(())
            }
            "cuCtxSetCurrent" => self.device_of(a).and_then(|_| {
                self.driver.contexts.replace_current(thread, a);
                self.follow_context()
            }),
            "cuCtxPushCurrent" => self.require(a).and_then(|()| self.device_of(a)).and_then(|_| {
                self.driver.contexts.stacks.entry(thread).or_default().push(a);
                self.follow_context()
            }),
            "cuCtxPopCurrent" => match self.driver.contexts.stacks.entry(thread).or_default().pop() {
                None => self.refuse(Code::DeviceUninitialized, "the thread has no current context"),
                Some(_) if a == 0 => self.follow_context(),
                Some(popped) => self
                    .link
                    .write(a, &popped.to_le_bytes())
                    .map_err(Failure::from)
                    .and_then(|()| self.follow_context()),
            },
            "cuCtxGetCurrent" => self.put_word(a, self.driver.contexts.current(thread)),
            "cuCtxGetDevice" => {
                self.device_of(if call.name.ends_with("_v2") { b } else { 0 }).and_then(|it| self.put_int(a, it as u32))
            }
            "cuCtxGetApiVersion" => self.device_of(a).and_then(|_| self.put_int(b, API_VERSION)),
            "cuCtxGetId" => self
                .device_of(a)
                .and_then(|_| self.put_word(b, if a == 0 { self.driver.contexts.current(thread) } else { a })),
            "cuCtxEnablePeerAccess" | "cuCtxDisablePeerAccess" => self.device_of(a).and_then(|peer| {
                self.as_runtime(call, &call.function().replacen("cuCtx", "cudaDevice", 1), &[peer, b])
            }),
            "cuStreamGetCtx" => self.run(Command::StreamFlags(call.stream(a))).and_then(|_| {
                self.device_of(0)?;
                self.put_word(b, self.driver.contexts.current(thread))?;
                // It is no green context.
                if call.name.contains("_v2") && c != 0 { self.put_word(c, 0) } else { Ok(()) }
            }),
            "cuStreamCreate" => self.as_runtime(call, "cudaStreamCreateWithFlags", &[a, b]),
            "cuEventCreate" => self.as_runtime(call, "cudaEventCreateWithFlags", &[a, b]),
            _ => return None,
        })
    }
}
