//! An expression, as a buffer's contents and as a part of the launch.
#![no_main]

use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let buffers = ["i8", "u64", "f16", "f64"].map(|ty| json!({ "args": [{ "type": ty, "len": 5, "fill": text }] }));
    let others = [
        json!({ "args": [{ "type": "i32", "len": 3, "fill": 0, "check": text }] }),
        json!({ "args": [{ "type": "f32", "value": text }], "threads": text }),
    ];
    for mut fields in buffers.into_iter().chain(others) {
        (fields["params"], fields["block"]) = (json!({ "n": i64::MIN }), json!(48));
        warpdiff_fuzz::repro::exercise(fields);
    }
});
