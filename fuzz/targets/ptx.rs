//! PTX text: the parser, the lowering, the machine and its checkers.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| drop(warpdiff_fuzz::ptx::exercise(text)));
