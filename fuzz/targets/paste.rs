//! Pastes: C++, Python, Markdown and PTX, and the repro that is guessed from one.
#![no_main]

libfuzzer_sys::fuzz_target!(|contents: &[u8]| {
    if let Ok(repro) = warpdiff_paste::import("", contents) {
        let _ = warpdiff_paste::prepare(&repro);
    }
});
