//! A target or a toolkit, as people write it.

use warpdiff_repro::{arch_number, reported_targets};

/// `sm_90` for `SM90`, `9.0`, `compute_90` or `H100`.
pub(super) fn target(text: &str) -> Result<String, String> {
    let text = text.to_uppercase();
    let number = text.replace(['_', ' ', '.', '-'], "").to_lowercase();
    let number = number.trim_start_matches("sm").trim_start_matches("compute").trim_start_matches("capability");
    // A GeForce card often goes by its number alone.
    let card = || reported_targets(&format!("RTX {text}")).into_iter().next();
    let found = Some(format!("sm_{number}")).filter(|arch| arch_number(arch).is_some()).or_else(card);
    found.ok_or_else(|| "give a target such as sm_90 or 9.0, or a card such as H100 or RTX 4090".to_owned())
}

/// `13.0` for `CUDA 13.0`, `v13.0` or `cu130`, and `13` for `13.x`.
pub(super) fn toolkit(text: &str) -> Result<String, String> {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
    match numbers.find(|part| part.contains(char::is_numeric)).map(|number| number.trim_matches('.')) {
        Some(wheel) if wheel.len() == 3 && !wheel.contains('.') => Ok(format!("{}.{}", &wheel[..2], &wheel[2..])),
        Some(version) => Ok(version.to_owned()),
        None => Err("give a version of CUDA, such as 13 or 12.4".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_and_toolkits_are_read_as_people_write_them() {
        for (arch, spellings) in [
            ("sm_90", "sm_90,SM90,sm 90,9.0,90,compute_90,compute capability 9.0,H100,h100,NVIDIA H100 80GB HBM3,H200"),
            ("sm_90a", "sm_90a,SM90A,9.0a"),
            ("sm_80", "A100,A100-SXM4-40GB"),
            ("sm_89", "RTX 4090,rtx4090,4090,GeForce RTX 4070 Ti,L4"),
            ("sm_100", "100,10.0,B200"),
        ] {
            spellings.split(',').for_each(|text| assert_eq!(target(text).as_deref(), Ok(arch), "{text}"));
        }
        for (version, spellings) in
            [("13.0", "13.0,CUDA 13.0,cuda-13.0,v13.0,cu130,CUDA Toolkit 13.0 Update 1"), ("12", "12,12.x,CUDA 12")]
        {
            spellings.split(',').for_each(|text| assert_eq!(toolkit(text).as_deref(), Ok(version), "{text}"));
        }
        assert!(["MI300", "Z100", "sm_", "三"].map(target).iter().chain(&[toolkit("newest")]).all(Result::is_err));
    }
}
