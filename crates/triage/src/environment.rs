//! What the reporter ran on, from prose, an issue form's answers, and the output of `nvidia-smi`, `nvcc --version`,
//! PyTorch's `collect_env` and CuPy's `show_config`.

use warpdiff_paste::reported_packages;
use warpdiff_repro::{reported_cards, reported_targets};

use crate::thread::{Post, extension, fenced_lines};

const MAX_CARDS: usize = 3;
const MAX_TOOLKITS: usize = 2;
const MAX_LOG_BYTES: usize = 256 << 10;
/// A line with this many targets lists what a package was built for.
const LISTED_TARGETS: usize = 3;
const TOOLKIT_WORDS: [&str; 6] = ["cuda", "nvcc", "nvrtc", "ctk", "cudatoolkit", "toolkit"];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Environment {
    /// Such as `RTX 3080 (sm_86)`, or a target alone.
    pub cards: Vec<String>,
    /// Such as `12.4`.
    pub toolkits: Vec<String>,
    pub driver: Option<String>,
    /// Such as `torch 2.3.0`.
    pub packages: Vec<String>,
}

impl Environment {
    pub fn of<'a>(posts: impl Iterator<Item = &'a Post>) -> Self {
        let mut text = String::new();
        for post in posts {
            text += &statements(post.text());
            let logs = post.attachments.iter().filter(|it| ["txt", "log"].contains(&&*extension(it.file_name())));
            for log in logs.filter_map(|it| it.contents.as_ref().ok()).map(|bytes| bytes.text()) {
                text += &statements(&log[..log.floor_char_boundary(MAX_LOG_BYTES)]);
            }
        }
        Self::read(&text)
    }

    fn read(text: &str) -> Self {
        let named = reported_cards(text);
        let mut cards: Vec<String> = named.iter().map(|(name, target)| format!("{name} ({target})")).collect();
        let is_requirement = |line: &str| ["support", "require", "or higher"].iter().any(|it| line.contains(it));
        for targets in text
            .lines()
            .filter(|line| !is_requirement(line))
            .map(reported_targets)
            .filter(|targets| targets.len() < LISTED_TARGETS)
        {
            for target in targets.into_iter().filter(|target| named.iter().all(|(_, known)| known != target)) {
                cards.extend((cards.len() < MAX_CARDS && !cards.contains(&target)).then_some(target));
            }
        }
        cards.truncate(MAX_CARDS);
        let lines: Vec<String> = text.lines().map(str::to_lowercase).collect();
        let mentions: Vec<(u8, String)> = lines.iter().flat_map(|line| toolkits_on(line)).collect();
        let surest = mentions.iter().map(|(rank, _)| *rank).min();
        let mut toolkits = Vec::new();
        for (_, version) in mentions.into_iter().filter(|(rank, _)| Some(*rank) == surest) {
            toolkits.extend((toolkits.len() < MAX_TOOLKITS && !toolkits.contains(&version)).then_some(version));
        }
        let driver = lines.iter().find_map(|line| driver_on(line));
        Self { cards, toolkits, driver, packages: reported_packages(text) }
    }

    /// As a repro's `reported_on`, whose targets join the default ones.
    pub fn line(&self) -> String {
        let toolkits = self.toolkits.iter().map(|version| format!("CUDA {version}"));
        let driver = self.driver.iter().map(|version| format!("driver {version}"));
        let parts = self.cards.iter().cloned().chain(toolkits).chain(driver).chain(self.packages.iter().cloned());
        parts.collect::<Vec<_>>().join(", ")
    }
}

/// The lines that may state something: no code and no example from a template. A form's question is joined to its answer.
fn statements(text: &str) -> String {
    let is_code = |listing: &warpdiff_paste::Listing| listing.text.contains("__global__") && listing.text.contains('{');
    let mut kept = String::new();
    for (line, is_code) in text.split('\n').zip(fenced_lines(text, is_code)) {
        let line = line.split("e.g.").next().unwrap_or_default().trim();
        let is_comment = line.starts_with("//") || line.contains("nvcc ");
        let is_unticked = line.starts_with("- [ ]");
        if !line.is_empty() && !line.starts_with("```") && !is_unticked && (is_comment || !is_code) {
            let asks = line.starts_with("##") || line.trim_end_matches('*').ends_with([':', '?']);
            kept += line;
            kept.push(if asks { ' ' } else { '\n' });
        }
    }
    kept + "\n"
}

fn words(line: &str) -> Vec<&str> {
    let words = line.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.');
    words
        .map(|word| word.trim_matches('.'))
        .filter(|it| !["", "version", "versions", "is", "used"].contains(it))
        .collect()
}

/// `12.4` of `v12.4.131`, of CuPy's `12040` and of a wheel's `cu124`.
fn release(word: &str) -> Option<String> {
    let numbers: Vec<u32> = word.trim_start_matches('v').split('.').map_while(|it| it.parse().ok()).collect();
    let (major, minor) = match (&numbers[..], word.strip_prefix("cu").and_then(|it| it.parse::<u32>().ok())) {
        (_, Some(tag @ 100..)) => (tag / 10, Some(tag % 10)),
        (&[number @ (7000..)], _) if number % 10 == 0 => (number / 1000, Some(number % 1000 / 10)),
        (&[major @ (11..)], _) => (major, None),
        (&[major, minor, ..], _) => (major, Some(minor)),
        _ => return None,
    };
    ((7..16).contains(&major) && minor.is_none_or(|minor| minor < 10))
        .then(|| minor.map_or(major.to_string(), |minor| format!("{major}.{minor}")))
}

/// Each with a rank, the surest lowest. The line is in lower case.
fn toolkits_on(line: &str) -> Vec<(u8, String)> {
    // That is `nvidia-smi`, which tells the newest CUDA that the driver can run, and not the one that is installed.
    if line.contains("cuda version") && (line.contains("nvidia-smi") || line.contains("driver version")) {
        return Vec::new();
    }
    let words = words(line);
    let mention = |at: usize| {
        let rank = match words[..at] {
            [.., "tools", "release"] => 0,
            [.., "cuda", "runtime"] | [.., "cuda", "build"] => 1,
            [.., "to", "build", "pytorch"] => 2,
            [.., before] if TOOLKIT_WORDS.contains(&before) && !words[at].starts_with("cu") => 3,
            _ if words[at].contains('.') && words.get(at + 1) == Some(&"cuda") && at + 2 == words.len() => 4,
            _ if words[at].starts_with("cu") => 4,
            _ => return None,
        };
        Some((rank, release(words[at].strip_prefix("cuda").unwrap_or(words[at]))?))
    };
    (0..words.len()).filter_map(mention).collect()
}

fn driver_on(line: &str) -> Option<String> {
    let is_version = |word: &str| {
        let major = word.split('.').next().and_then(|it| it.parse::<u32>().ok());
        major.is_some_and(|it| (300..1000).contains(&it)) && word.len() < 16 && !word.contains(char::is_alphabetic)
    };
    words(line).windows(2).find(|pair| pair[0] == "driver" && is_version(pair[1])).map(|pair| pair[1].to_owned())
}
