//! The repro format, from text to the bytes of a launch.

use std::fs;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;
use warpdiff_repro::Element::{F32, F64, I8, I32, U32, U64};
use warpdiff_repro::ParameterKind::{Aggregate, Pointer, Scalar};
use warpdiff_repro::*;

fn repro(toml: &str) -> Result<Repro, ReproError> {
    let files = [("k.cu", ""), ("in.txt", "1 2 3")].map(|(name, text)| (name.to_owned(), text.into()));
    Repro::from_toml(&format!("source = 'k.cu'\n{toml}"), files.into())
}

fn parameter(spelling: &str, size: usize, kind: ParameterKind) -> Parameter {
    Parameter { spelling: spelling.to_owned(), size, align: size.min(8), kind }
}

fn floats() -> Parameter {
    parameter("float*", 8, Pointer(Some(F32)))
}

fn int() -> Parameter {
    parameter("int", 4, Scalar(I32))
}

fn prepare(toml: &str, parameters: &[Parameter]) -> Result<Arc<Prepared>, ReproError> {
    let repro = repro(toml)?;
    let params: Vec<i64> = repro.axes().params.iter().map(|param| param.values[0]).collect();
    Inputs::new(&repro, 1 << 30).prepare(
        &Signature { parameters: parameters.to_vec() },
        repro.axes().blocks[0],
        &params,
    )
}

fn values(prepared: &Prepared, buffer: usize, element: Element) -> Vec<f64> {
    element.bits_in(&prepared.invocation.buffers[buffer].contents).map(|bits| element.decode(bits).as_f64()).collect()
}

#[test]
fn a_launch_follows_the_block_and_the_params() {
    let toml = "params = { n = 100 }\nblock = ['16x4', 8]\nthreads = ['n', 9]\nshared = 'block.x * grid.y'
        args = [{ name = 'in', len = 'grid.y', fill = 'i * n' }, { name = 'out', len = 2 }, { value = '-n' }]";
    let prepared = prepare(toml, &[floats(), floats(), int()]).unwrap();
    let invocation = &prepared.invocation;
    assert_eq!((invocation.grid, invocation.block, invocation.dynamic_shared), ([7, 3, 1], [16, 4, 1], 48));
    assert_eq!(values(&prepared, 0, F32), [0.0, 100.0, 200.0]);
    assert_eq!(F32.bits_in(&invocation.buffers[1].contents).collect::<Vec<_>>(), [F32.poison(); 2]);
    assert_eq!(invocation.relocated(&[1, 2]), [&1u64.to_le_bytes()[..], &2u64.to_le_bytes(), &(-100i32).to_le_bytes()]);
}

#[test]
fn a_large_buffer_is_filled_in_order_and_names_its_first_error() {
    let filled = |fill: &str| prepare(&format!("args = [{{ len = 200001, fill = '{fill}' }}]"), &[floats()]);
    assert!(values(&filled("i").unwrap(), 0, F32).into_iter().eq((0..=200_000).map(f64::from)));
    let error = filled("1 / (i < 98300)").err().unwrap().to_string();
    assert!(error.contains("divides by zero at i = 98300"), "{error}");
}

#[test]
fn default_shapes_have_the_launchs_dimensions() {
    for (extent, baseline) in [("", [256, 1, 1]), ("threads = [9, 9]", [16, 16, 1]), ("grid = '2x2x2'", [8, 8, 4])] {
        let blocks = repro(extent).unwrap().axes().blocks.clone();
        assert_eq!(blocks[0], baseline);
        let sizes: Vec<u32> = blocks.iter().map(|block| block.iter().product()).collect();
        assert_eq!(sizes, [256, 32, 48, 64, 128, 512, 1024]);
    }
}

#[test]
fn kernel_and_flags_are_templates() {
    let repro = repro("params = { n = 3 }\nkernel = 'reduce<{block.x}, {n}>'").unwrap();
    assert_eq!(repro.kernel_at([64, 2, 1], &[3]).unwrap().unwrap(), "reduce<64, 3>");
    let flags = repro.flags_at("-DT={block.x * block.y} '-DA=a b' -DI={1,2}", [64, 2, 1], &[3]).unwrap();
    assert_eq!(flags, ["-DT=128", "-DA=a b", "-DI={1,2}"]);
}

#[test]
fn structs_are_laid_out_as_c_does() {
    let toml = "args = [{ name = 'view', value = [
        { name = 'tag', type = 'u8', value = 7 },
        { name = 'data', type = 'f64', data = [1, 2, 3] },
        { name = 'rest', into = 'view.data', offset = 2 },
        { name = 'none', null = true },
        { name = 'size', type = 'i16', value = [1, -1] },
    ] }]";
    let prepared = prepare(toml, &[parameter("View", 40, Aggregate(None))]).unwrap();
    let words: Vec<u64> = U64.bits_in(&prepared.invocation.relocated(&[0x1000])[0]).collect();
    assert_eq!(words, [7, 0x1000, 0x1010, 0, 0xFFFF_0001]);
    assert_eq!(values(&prepared, 0, F64), [1.0, 2.0, 3.0]);
}

#[test]
fn pointers_may_be_null_and_types_reinterpreted() {
    let toml = "args = [{ value = 'null' }, { value = 0 }, { type = 'u32', reinterpret = true, file = 'in.txt' },
        { value = [1, 2] }, { type = 'u8', len = 1 }]";
    let (pair, text) = (parameter("float2", 8, Aggregate(Some(F32))), parameter("char*", 8, Pointer(Some(I8))));
    let prepared = prepare(toml, &[floats(), floats(), floats(), pair, text]).unwrap();
    let arguments = prepared.invocation.relocated(&[9, 10]);
    assert_eq!(arguments[..2], [[0; 8], [0; 8]]);
    assert_eq!(arguments[3], [1f32.to_le_bytes(), 2f32.to_le_bytes()].concat());
    assert_eq!(values(&prepared, 0, U32), [1.0, 2.0, 3.0]);
}

#[test]
fn symbols_keep_their_declared_value_unless_given_one() {
    let toml = "symbols = [{ name = 'scale', type = 'f32', value = 2 }, { name = 'hits', type = 'i32', len = 1 }]";
    let prepared = prepare(toml, &[]).unwrap();
    let roles: Vec<BufferRole> = prepared.invocation.buffers.iter().map(|buffer| buffer.role).collect();
    assert_eq!(roles, [BufferRole::Symbol, BufferRole::SymbolAsDeclared]);
    assert_eq!(values(&prepared, 0, F32), [2.0]);
}

#[test]
fn random_fills_differ_by_buffer_and_never_change() {
    let toml = "args = [{ name = 'a', len = 1000, fill = 'random(-1, 1)' }, { name = 'b', len = 1000, fill = 'random(-1, 1)' }]";
    let prepared = prepare(toml, &[floats(), floats()]).unwrap();
    let (a, b) = (values(&prepared, 0, F32), values(&prepared, 1, F32));
    assert!(a.iter().all(|value| value.abs() <= 1.0) && a.iter().any(|value| value.fract() != 0.0) && a != b);
    assert_eq!(prepared.initial().next().unwrap().digest().to_string()[..16], *"325f6233a6b4202a");
}

#[test]
fn errors_name_the_field_and_the_mend() {
    for (toml, field, mend) in [
        ("blocks = 32", "blocks", "did you mean `block`"),
        ("block = 16x16", "repro.toml", "go in quotes"),
        ("args = [{ value = 18446744073709551615 }]", "repro.toml", "in quotes"),
        ("block = [32, 0]", "block[1]", "a shape such as"),
        ("block = []", "block", "from 1"),
        ("threads = 8\ngrid = 2", "grid", "not both"),
        ("threads = 'grid.x'", "threads", "not in `params`"),
        ("threads = -1", "threads", "0 or more"),
        ("arch = 'hopper'", "arch", "sm_90"),
        ("toolkit = ['../12']", "toolkit[0]", "12.4"),
        ("flags = '-D\"x'", "flags", "close the quote"),
        ("kernel = 'k<{blok.x}>'", "kernel", "block.x"),
        ("params = { i = 1 }", "params.i", "none of"),
        ("params = { n = 1.5 }", "params.n", "whole number"),
        ("repeat = 0", "repeat", "from 1"),
        ("timeout = nan", "timeout", "seconds"),
        ("reference = 'k.cpp'", "reference", "not among"),
        ("args = [{ name = 'a' }]", "args[0]", "give `len`"),
        ("args = [{ len = 1, value = 1 }]", "args[0].len", "cannot go with `value`"),
        ("args = [{ len = 1, type = 'float4' }]", "args[0].type", "`f32`"),
        ("args = [{ len = 1, fill = 0, data = [1] }]", "args[0].data", "not both"),
        ("args = [{ len = 2, file = 'in.txt' }]", "args[0].file", "has 3 values"),
        ("args = [{ len = 2, expect = [1] }]", "args[0].expect", "has 1 values"),
        ("args = [{ len = 1e15 }]", "args[0].len", "16 GiB"),
        ("args = [{ len = 1, compare = { rtol = -1 } }]", "args[0].compare.rtol", "0 or more"),
        ("args = [{ name = 'a', len = 1 }, { name = 'a', len = 1 }]", "args[1].name", "rename"),
        ("args = [{ name = 'data', len = 1 }, { into = 'date' }]", "args[1].into", "did you mean `data`"),
        ("args = [{ len = 1 }]", "args", "takes 2 (float*, int)"),
        ("args = [{ len = 1, type = 'f64' }, { value = 1 }]", "args[0].type", "contradicts the kernel's `float*`"),
        ("args = [{ len = 1 }, { value = 1, type = 'f32' }]", "args[1].type", "contradicts"),
        ("args = [{ len = 1 }, { value = 1, type = 'i64', reinterpret = true }]", "args[1]", "8 bytes"),
        ("args = [{ value = 1 }, { value = 1 }]", "args[0]", "give `len`"),
        ("args = [{ len = 1 }, { len = 1 }]", "args[1]", "one number"),
        ("args = [{ len = 1 }, { value = 5000000000 }]", "args[1].value", "does not fit"),
        ("args = [{ len = 9, fill = '1 / (i - 4)' }, { value = 1 }]", "args[0].fill", "zero at i = 4"),
    ] {
        let error = prepare(toml, &[floats(), int()]).unwrap_err();
        assert!(error.field == field && error.message.contains(mend), "{toml}: {error}");
    }
}

#[test]
fn json_and_toml_carry_the_same_repro() {
    let document = json!({
        "source": "k.cu", "notes": "two\nlines",
        "args": [{ "name": "a", "file": "a.bin", "compare": { "ulp": 2 } }, { "name": "p", "value": null }],
        "files": { "a.bin": { "base64": "AAD/AA==" }, "k.cu": "// é" },
    });
    let repro = Repro::from_json(document.clone()).unwrap();
    assert_eq!(repro.to_json(), document);
    let again = Repro::from_toml(&repro.to_toml(), (**repro.files()).clone()).unwrap();
    assert_eq!(again.to_json()["args"], json!([document["args"][0], { "name": "p", "value": "null" }]));
    assert_eq!(again.notes(), Some("two\nlines"));
    for name in ["../x", "/etc/passwd", "a//b", "", "k.cu/x"] {
        let error = Repro::from_json(json!({ "source": "k.cu", "files": { "k.cu": "", name: "" } })).unwrap_err();
        assert_eq!(error.field, "files", "{name}");
    }
}

#[test]
fn included_files_travel_and_others_stay() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().join("repro");
    fs::create_dir_all(folder.join("inc")).unwrap();
    for (name, text) in [
        ("repro.toml", "\u{feff}source = './k.cu'\r\nflags = '-I inc'\r\nargs = [{ file = 'in.csv' }]"),
        ("k.cu", "#include <stdio.h>\n  # include \"a.h\"\n#include \"../secret.h\""),
        ("inc/a.h", "#include \"../b.h\"\n#include \"a.h\""),
        ("b.h", ""),
        ("in.csv", "1"),
        ("unrelated.h", ""),
        ("../secret.h", ""),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    assert_eq!(Repro::load(&folder).unwrap().files().keys().collect::<Vec<_>>(), ["b.h", "in.csv", "inc/a.h", "k.cu"]);
    fs::remove_file(folder.join("b.h")).unwrap();
    std::os::unix::fs::symlink("../secret.h", folder.join("b.h")).unwrap();
    assert!(Repro::load(&folder).unwrap_err().message.contains("links out"));
}

#[test]
fn overrides_replace_fields_and_bring_a_projects_headers() {
    let (own, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(own.path().join("repro.toml"), "source = 'k.cu'\narch = 'sm_75'\nflags = ['', '-G']").unwrap();
    fs::write(own.path().join("k.cu"), "#include <lib.h>").unwrap();
    fs::write(project.path().join("lib.h"), "#include \"detail.h\"").unwrap();
    fs::write(project.path().join("detail.h"), "").unwrap();
    let fields = json!({ "arch": "sm_90" }).as_object().unwrap().clone();
    let repro = Repro::load_with(own.path(), &Overrides { fields, include_dirs: vec![project.path().into()] }).unwrap();
    assert_eq!(repro.files().keys().collect::<Vec<_>>(), ["include/0/detail.h", "include/0/lib.h", "k.cu"]);
    assert_eq!(repro.axes().flags, ["-Iinclude/0", "-G -Iinclude/0"]);
    assert_eq!(repro.axes().archs, Selection::Listed(vec!["sm_90".into()]));
}

#[test]
fn fields_are_read_as_people_spell_them() {
    let clean = repro("block = '16x16'\narch = 'sm_90'").unwrap();
    for (block, arch) in
        [("'16,16'", "'SM90'"), ("'(16, 16)'", "90"), ("[[16, 16]]", "9.0"), ("“16 X 16”", "\u{a0}‘compute_90’")]
    {
        assert_eq!(repro(&format!("block = {block}\r\narch = {arch}")).unwrap().axes(), clean.axes(), "{block} {arch}");
    }
    assert_eq!(repro("title =\u{a0}\"“wrong”\"").unwrap().title(), Some("“wrong”"));
}

#[test]
fn a_program_has_its_own_input() {
    let program = |fields: &str| {
        let files = [("k.cu", "int main() {}"), ("in.txt", "1 2")].map(|(name, text)| (name.to_owned(), text.into()));
        Repro::from_toml(&format!("source = 'k.cu'\n{fields}"), files.into()).map(|repro| repro.program().cloned())
    };
    let spec = program("argv = ['a b', 3]\nstdin = 'in.txt'\ndata_files = ['in.txt']").unwrap().unwrap();
    assert_eq!((spec.argv, &*spec.stdin, spec.files.len()), (vec!["a b".into(), "3".into()], &b"1 2"[..], 1));
    assert_eq!(&*program("stdin = '7 8'").unwrap().unwrap().stdin, b"7 8");
    assert!(program("kernel = 'k'").unwrap().is_none());
    assert_eq!(program("ignore_lines = ['(']").unwrap_err().field, "ignore_lines[0]");
}

#[test]
fn every_example_loads() {
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap();
    let folders: Vec<_> = examples.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(folders.len() > 20);
    for folder in folders {
        assert!(Repro::load(&folder).unwrap().title().is_some(), "{}", folder.display());
    }
}

proptest! {
    #[test]
    fn any_value_in_any_field_is_taken_or_named(
        key in "block|threads|grid|shared|params|arch|toolkit|flags|kernel|cluster|symbols|repeat|timeout|schedules",
        inner in "len|fill|data|file|expect|check|compare|value|fields|into|type|align",
        value in r"-1|0|2|1e300|nan|true|''|'é'|'\{'|\[\]|\[\[1\]\]|\[0, 'x'\]|\{\}|\{ a = \[\] \}|\[\{\}\]|9223372036854775807",
    ) {
        for toml in [format!("{key} = {value}"), format!("args = [{{ {inner} = {value} }}]")] {
            if let Err(error) = prepare(&toml, &[floats()]) {
                prop_assert!(error.field.starts_with(&key) || error.field.starts_with("args"), "{toml}: {error}");
            }
        }
    }
}
