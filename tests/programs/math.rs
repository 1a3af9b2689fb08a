//! Programs that use cuBLAS, cuFFT and cuRAND. `crates/libraries` holds each function to a card.

use super::*;

const MISTAKES: [&str; 8] = ["none", "overrun", "refused", "race", "unset", "transposed", "exact", "usage"];

pub fn the_math_libraries_are_checked_like_kernels(options: &[&str]) {
    let fields = "arch = 'sm_90'\nrepeat = 1\nargv = ['{mistake}']\nparams = { mistake = [0, 1, 2, 3, 4, 5, 6, 7] }";
    let report = run(program("math", fields).path(), options);
    let cells = report["cells"].as_array().unwrap();
    let place = |mistake: &str, engine: &str| {
        let number = MISTAKES.iter().position(|it| *it == mistake).unwrap();
        cells.iter().position(|cell| cell["params"]["mistake"] == number && cell["engine"] == engine)
    };
    let emulated = |mistake| place(mistake, "emulator").unwrap();
    for right in ["emulator", "gpu"].into_iter().filter_map(|engine| place("none", engine)) {
        let printed = cells[right]["program"]["stdout"].as_str().unwrap();
        assert!(
            printed.starts_with("0.14546764 ") && printed.ends_with("CUBLAS_STATUS_SUCCESS, 512.00\n"),
            "{printed}"
        );
        assert_eq!((&cells[right]["status"], kinds_found_in(&report, right)), (&json!("match"), Vec::new()));
    }

    let source = fs::read_to_string("tests/programs/sources/math.cu").unwrap();
    let product = source.lines().position(|line| line.ends_with("// the product")).unwrap() + 1;
    for (mistake, kind, words) in [
        ("overrun", "out_of_bounds", "cublasSgemm reads its A (32 by 32, lda = 33) up to byte 4219 of `A`"),
        ("refused", "ignored_error", "CUBLAS_STATUS_INVALID_VALUE (lda is 31, and must be at least 32)"),
        ("race", "race", "curandGenerate"),
        ("unset", "uninitialized", "cublasSgemm computed from byte 4088 of `B`"),
    ] {
        let is_it = |found: &&Value| {
            found["kind"] == kind && found["cells"].as_array().unwrap().contains(&json!(emulated(mistake)))
        };
        let found = report["findings"].as_array().unwrap().iter().find(is_it);
        let found = found.unwrap_or_else(|| panic!("{mistake}: {}", report["findings"]));
        assert!(found["message"].as_str().unwrap().contains(words), "{found}");
        assert!(found["line"] == product || mistake == "unset", "{found}");
    }
    assert_eq!(cells[emulated("transposed")]["status"], "mismatch");
    assert!(cells[emulated("usage")]["error"].as_str().unwrap().contains("`argv`"));
    let exact = &cells[emulated("exact")];
    assert!(
        exact["status"] == "unsupported" && exact["error"].as_str().unwrap().contains("libraries round"),
        "{exact}"
    );
}

#[test]
fn what_is_lacking_is_named_before_anything_runs() {
    for (start, words) in [
        ("#include <cudnn.h>\nint call();", "uses cuDNN (<cudnn.h>)"),
        (
            "extern \"C\" int cublasXtCreate();\n#define call cublasXtCreate",
            "calls cublasXtCreate, which the emulator's cuBLAS lacks",
        ),
    ] {
        let source =
            format!("{start}\n__global__ void k() {{}}\nint main(int count, char**) {{ return count > 5 && call(); }}");
        let report = run(write_repro(&source, "arch = 'sm_90'").path(), EMULATED);
        assert_eq!(first(&report)["status"], "unsupported", "{}", report["summary"]);
        assert!(first(&report)["error"].as_str().unwrap().contains(words), "{}", report["summary"]);
    }
}
