//! Takes a repro from its document to the bytes of a launch.

use warpdiff_repro::{Inputs, Parameter, ParameterKind, Repro, Signature};

/// A repro with an empty kernel in `k.cu`, and any further fields and files.
pub fn document(mut fields: serde_json::Value) -> serde_json::Value {
    if fields.is_object() && fields["source"].is_null() {
        fields["source"] = "k.cu".into();
    }
    let source = fields["source"].as_str().unwrap_or("k.cu").to_owned();
    if fields.is_object() && (fields["files"].is_null() || fields["files"].is_object()) {
        fields["files"][source] = "__global__ void k() {}".into();
    }
    fields
}

/// A valid repro must also read back from what it writes.
pub fn exercise(fields: serde_json::Value) {
    let Ok(repro) = Repro::from_json(document(fields)) else { return };
    let written = repro.to_json();
    assert_eq!(Repro::from_json(written.clone()).expect("its JSON reads back").to_json(), written);
    warpdiff_repro::toml_to_json(&repro.to_toml()).expect("its TOML reads back");
    let parameter = |arg: &serde_json::Value| {
        let (size, kind) =
            if arg["value"].is_null() { (8, ParameterKind::Pointer(None)) } else { (4, ParameterKind::Opaque) };
        Parameter { spelling: String::new(), size, align: size, kind }
    };
    let parameters = written["args"].as_array().into_iter().flatten().map(parameter).collect();
    let params: Vec<i64> = repro.axes().params.iter().map(|param| param.values[0]).collect();
    let _ = Inputs::new(&repro, 1 << 30).prepare(&Signature { parameters }, repro.axes().blocks[0], &params);
}
