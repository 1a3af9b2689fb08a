//! What the tests of the sandboxed children share.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::path::PathBuf;

use warpdiff_cuda::{Toolkit, Toolkits};
use warpdiff_repro::{Argument, Buffer, BufferRole, Invocation, Pointer};
use warpdiff_sandbox::Sandbox;
use warpdiff_worker::child::Children;

/// `WARPDIFF_BIN` lets a test binary run on another machine than the one that built it.
pub fn binary() -> PathBuf {
    std::env::var_os("WARPDIFF_BIN").map_or_else(|| env!("CARGO_BIN_EXE_warpdiff").into(), PathBuf::from)
}

pub fn confined() -> Children {
    Children::new(Sandbox::confined().unwrap(), binary())
}

pub fn unconfined() -> Children {
    Children::new(Sandbox::unconfined(), binary())
}

/// Oldest first, and never none.
pub fn toolkits() -> Vec<Toolkit> {
    let toolkits = Toolkits::discover().all().to_vec();
    assert!(!toolkits.is_empty(), "these tests need a toolkit: run `warpdiff toolkit add 13.0`");
    toolkits
}

pub fn buffer(name: &str, role: BufferRole, values: &[i32]) -> Buffer {
    let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Buffer { name: name.into(), contents: bytes.into(), role }
}

/// One thread, called with a pointer to each of these buffers of `int`. They are named `a`, `b` and so on.
pub fn invocation(buffers: &[&[i32]]) -> Invocation {
    let pointer = |buffer| Argument { bytes: vec![0; 8], pointers: vec![Pointer { at: 0, buffer, offset: 0 }] };
    let named = buffers.iter().zip('a'..).map(|(values, name)| buffer(&name.to_string(), BufferRole::Input, values));
    Invocation {
        grid: [1; 3],
        block: [1; 3],
        arguments: (0..buffers.len()).map(pointer).collect(),
        buffers: named.collect(),
        ..Invocation::default()
    }
}

pub fn scalar(value: i32) -> Argument {
    Argument { bytes: value.to_le_bytes().into(), pointers: Vec::new() }
}

pub fn ints(buffers: &[warpdiff_repro::Bytes]) -> Vec<Vec<i32>> {
    buffers.iter().map(|bytes| bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect()).collect()
}

/// The pool fills in the background, and has nothing to wait on but its count.
pub fn wait_until_warm(children: &Children, count: usize) {
    let polls = (0..6000).map(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(polls.into_iter().any(|()| children.warm() == count), "the pool did not fill");
}
