//! The packages that make up a toolkit.

use super::{Spec, Version};

/// The newest, which reads the cubins of every toolkit down to sm_75.
pub(super) const NVDISASM: &str = "nvidia-cuda-nvdisasm";

/// Until CUDA 13 a package's name ended in its major version.
pub(super) fn package(part: &str, major: u32) -> String {
    if major < 13 { format!("nvidia-cuda-{part}-cu{major}") } else { format!("nvidia-cuda-{part}") }
}

/// One such as cuRAND, which is numbered on its own. The newest was made for the toolkit's major version.
pub(super) fn library(name: &str, major: u32) -> String {
    package(name, major).replace("-cuda-", "-")
}

pub(super) fn nvrtc_requirement(spec: &Spec) -> String {
    let name = package("nvrtc", spec.0.first().copied().unwrap_or(u32::MAX));
    let numbers: Vec<_> = spec.0.iter().map(u32::to_string).collect();
    if numbers.is_empty() { name } else { format!("{name}=={}.*", numbers.join(".")) }
}

/// The header wheels have patch numbers of their own, so they are matched by release. `compiler` is the version
/// of the one that comes with the compiler, which before CUDA 13 also holds ptxas.
pub(super) fn header_requirements(Version { major, minor, .. }: Version, compiler: &str) -> Vec<String> {
    let cccl_below = match (major, minor) {
        // CUDA 11 has the one wheel, 11.8's.
        (11, _) => "12".to_owned(),
        // The wheels of 12.0 to 12.2 lack libcu++'s public headers; 12.3's is the nearest that is whole.
        (12, ..3) => "12.4".to_owned(),
        // From 13.3 on, the number is 13 followed by CCCL's own, which is 3.N for CUDA 13.N.
        (13, 3..) => format!("13.3.{}", minor + 1),
        _ => format!("{major}.{}", minor + 1),
    };
    let crt = if major < 13 { "nvcc" } else { "crt" };
    vec![
        format!("{}=={major}.{minor}.*", package("runtime", major)),
        format!("{}=={compiler}", package(crt, major)),
        format!("{}>={major},<{cccl_below}", package("cccl", major)),
    ]
}

/// The compiler's patch number is mostly NVRTC's, and a bisection wants the assembler of that very patch. So there are
/// two lists: the exact one, and the release's newest in case that does not exist.
pub(super) fn exact_or_newest(version: Version, requirements: impl Fn(&str) -> Vec<String>) -> [Vec<String>; 2] {
    [version.to_string(), format!("{}.{}.*", version.major, version.minor)].map(|number| requirements(&number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheels_are_matched_by_release() {
        let headers = |version| {
            let version = Version::parse(version).unwrap();
            let [_, newest] = exact_or_newest(version, |compiler| header_requirements(version, compiler));
            newest.join(" ").replace("nvidia-cuda-", "")
        };
        assert_eq!(headers("11.7.99"), "runtime-cu11==11.7.* nvcc-cu11==11.7.* cccl-cu11>=11,<12");
        assert_eq!(headers("12.0.140"), "runtime-cu12==12.0.* nvcc-cu12==12.0.* cccl-cu12>=12,<12.4");
        assert_eq!(headers("12.4.127"), "runtime-cu12==12.4.* nvcc-cu12==12.4.* cccl-cu12>=12,<12.5");
        assert_eq!(headers("13.2.86"), "runtime==13.2.* crt==13.2.* cccl>=13,<13.3");
        assert_eq!(headers("13.4.92"), "runtime==13.4.* crt==13.4.* cccl>=13,<13.3.5");
        assert_eq!(nvrtc_requirement(&Spec(vec![12, 4])), "nvidia-cuda-nvrtc-cu12==12.4.*");
        assert_eq!(nvrtc_requirement(&Spec(vec![])), "nvidia-cuda-nvrtc");
    }
}
