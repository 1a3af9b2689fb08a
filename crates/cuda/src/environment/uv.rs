//! Installs with uv, which takes half of pip's time. It does not read pip's settings, so it is given them.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::toolkit::installer::{Pip, Progress, run};

/// They have no bearing on what is installed, or from where.
const INDIFFERENT: [&str; 13] = [
    "break-system-packages",
    "cache-dir",
    "default-timeout",
    "disable-pip-version-check",
    "no-cache-dir",
    "no-color",
    "no-input",
    "progress-bar",
    "quiet",
    "require-virtualenv",
    "retries",
    "root-user-action",
    "timeout",
];

/// uv's variables for what `pip config list` prints. None if uv could not be told one of the settings.
fn variables(config: &str) -> Option<Vec<(&'static str, String)>> {
    let mut settings = Vec::new();
    for line in config.lines() {
        let ((section, key), value) = line.split_once('=').and_then(|(name, it)| Some((name.split_once('.')?, it)))?;
        // A later section overrides an earlier one. Those of other commands do not apply.
        let rank = ["global", "install", ":env:"].iter().position(|known| *known == section);
        settings.extend(rank.map(|rank| (rank, key, value.trim_matches(['\'', '"']).replace("\\n", " "))));
    }
    settings.sort_by_key(|(rank, ..)| *rank);
    let variable = |(_, key, value): (usize, &str, String)| {
        let joined = |separator| value.split_whitespace().collect::<Vec<_>>().join(separator);
        Some(match key {
            "index-url" => ("UV_DEFAULT_INDEX", joined("")),
            "extra-index-url" => ("UV_INDEX", joined(" ")),
            "trusted-host" => ("UV_INSECURE_HOST", joined(" ")),
            "cert" => ("SSL_CERT_FILE", value),
            // pip passes over a folder that is not there, and uv does not.
            "find-links" => {
                let links = value.split_whitespace().filter(|link| link.contains("://") || Path::new(link).exists());
                ("UV_FIND_LINKS", links.collect::<Vec<_>>().join(","))
            }
            _ => return None,
        })
    };
    settings.into_iter().filter(|(_, key, _)| !INDIFFERENT.contains(key)).map(variable).collect()
}

/// `uv pip install`, for wheels only. uv itself is fetched into `scratch`, by pip. None if either cannot be done.
fn command(pip: &Pip, scratch: &Path) -> Option<Command> {
    let config = pip.command(&["config", "list"]).output().ok().filter(|output| output.status.success())?;
    let variables = variables(&String::from_utf8_lossy(&config.stdout))?;
    let home = scratch.join("uv");
    pip.install(&home, &["uv".to_owned()], &mut |_| ()).ok()?;
    let mut uv = Command::new(home.join("bin/uv"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"UV_")) {
        uv.env_remove(name);
    }
    for (name, value) in variables {
        if value.is_empty() {
            uv.env_remove(name)
        } else {
            uv.env(name, value)
        };
    }
    uv.args(["pip", "install", "--no-config", "--only-binary=:all:", "--index-strategy=unsafe-best-match"]);
    uv.arg("--link-mode=hardlink").arg("--cache-dir").arg(scratch.join("cache")).stdin(Stdio::null());
    Some(uv)
}

/// With uv if it can, and else with pip, whose complaint is the one that is returned.
pub(super) fn install(
    pip: &Pip,
    scratch: &Path,
    python: &str,
    arguments: &[String],
    progress: Progress,
) -> Result<(), String> {
    if let Some(mut uv) = command(pip, scratch) {
        uv.args(["--python", python]).args(arguments);
        if run(uv, progress).is_ok() {
            return Ok(());
        }
    }
    let mut pip = pip.command(&["--python", python, "install", "--only-binary=:all:", "--no-compile", "--no-user"]);
    pip.args(arguments).env("TMPDIR", scratch);
    run(pip, progress).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uv_gets_pips_index_or_is_not_used() {
        let config = ":env:.index-url='https://b/simple'\n:env:.timeout='9'\nglobal.index-url='https://a/simple'\n\
            download.no-index='true'\ninstall.extra-index-url='\\nhttps://c\\nhttps://d'\n";
        let set: std::collections::BTreeMap<_, _> = variables(config).unwrap().into_iter().collect();
        let expected = [("UV_DEFAULT_INDEX", "https://b/simple".into()), ("UV_INDEX", "https://c https://d".into())];
        assert_eq!(set, expected.into());
        for setting in [":env:.no-index='1'", "global.proxy='http://p'", "install.constraint='c.txt'", "noise"] {
            assert_eq!(variables(setting), None, "{setting}");
        }
    }
}
