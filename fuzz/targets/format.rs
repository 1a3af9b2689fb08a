//! A `repro.toml`, or the JSON that the API takes.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(fields) = serde_json::from_str(text).ok().or_else(|| warpdiff_repro::toml_to_json(text).ok()) {
        warpdiff_fuzz::repro::exercise(fields);
    }
});
