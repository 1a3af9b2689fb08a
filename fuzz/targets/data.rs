//! A data file, under the name of each kind.
#![no_main]

use serde_json::json;
use warpdiff_repro::Bytes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for (name, ty) in [("d.npy", "f32"), ("d.npy", "i16"), ("d.csv", "f16"), ("d.txt", "u64"), ("d.bin", "i32")] {
        let files = json!({ name: { "base64": Bytes::from(bytes) } });
        warpdiff_fuzz::repro::exercise(json!({ "block": 32, "args": [{ "type": ty, "file": name }], "files": files }));
    }
});
