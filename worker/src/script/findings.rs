//! Puts what the device found on the user's Python lines, and calls each array by the line that made it.

use std::collections::HashMap;

use warpdiff_device::Observed;
use warpdiff_emulator::Location;
use warpdiff_repro::Repro;
use warpdiff_repro::report::{Action, Finding, Level, Site};
use warpdiff_runtime::BUFFER;

use crate::program::HostLines;
use crate::runner::{mentioned, translate};

/// How Numba and Triton name their shared arrays, and what each calls a barrier.
const SHARED: [(&str, &str); 2] = [("_cudapy_smem", "cuda.syncthreads()"), ("global_smem", "tl.debug_barrier()")];

pub(crate) struct Places<'a> {
    /// The user's files, by the numbers that stacks have for them.
    pub files: &'a HashMap<u32, String>,
    /// The text of one of the user's files.
    pub read: &'a dyn Fn(&str) -> Option<String>,
    pub allocated_by: &'a [Vec<u64>],
}

impl Places<'_> {
    fn at(&self, word: u64) -> Option<Location> {
        Some(Location { file: self.files.get(&((word >> 32) as u32))?.clone(), line: word as u32 })
    }

    fn innermost(&self, stack: &[u64]) -> Option<Location> {
        stack.iter().find_map(|&word| self.at(word))
    }

    pub fn lines<'s>(&self, stacks: impl Iterator<Item = &'s [u64]>) -> HostLines {
        stacks.flatten().map(|&word| (word, self.at(word))).collect()
    }

    /// `found_in` has the stack of the call that gave each of the kernels' findings.
    pub fn findings(&self, observed: &Observed, found_in: &[Vec<u64>], repro: &Repro) -> Vec<Finding> {
        let in_kernels = observed.findings.iter().zip(found_in).filter_map(|(finding, stack)| {
            let mut finding = translate::finding(finding, repro);
            let is_users = finding.sites.iter().any(|site| self.is_users(site));
            // What is harmless in code that a package wrote only distracts. Triton decides what each thread does.
            let is_tritons = self.text(finding.file.as_deref(), finding.line).contains("tl.");
            if finding.level != Level::Error && (!is_users || is_tritons) {
                return None;
            } else if !is_users {
                let (file, line) = self.innermost(stack).map(|it| (it.file, it.line)).unzip();
                let launch =
                    Site { file, line, block: [0; 3], thread: [0; 3], action: Action::Launches, on_host: true };
                finding.sites.insert(0, launch);
            }
            Some(finding)
        });
        let steps = observed.races.iter().flat_map(|race| &race.timeline.steps);
        let lines = self.lines(steps.map(|step| &step.stack[..]));
        let between = observed.races.iter().map(|race| translate::race(race, &lines, repro));
        in_kernels.chain(between).map(|finding| self.placed(finding)).collect()
    }

    fn is_users(&self, site: &Site) -> bool {
        site.file.as_deref().is_some_and(|file| (self.read)(file).is_some())
    }

    /// A line of code that a package generated means nothing to the reader.
    pub fn placed(&self, mut finding: Finding) -> Finding {
        for site in finding.sites.iter_mut().filter(|site| !self.is_users(site)) {
            (site.file, site.line) = (None, None);
        }
        let first = finding.sites.iter().find(|site| site.file.is_some());
        (finding.file, finding.line) = first.map_or((None, None), |site| (site.file.clone(), site.line));
        self.rename(&mut finding.message);
        self.rename(&mut finding.mend);
        let variable = finding.variable.clone().unwrap_or_default();
        if let Some((_, barrier)) = SHARED.iter().find(|(start, _)| variable.starts_with(start)) {
            finding.message = finding.message.replace(&format!("`{variable}`"), "a shared array");
            (finding.mend, finding.variable) = (
                finding.mend.replace("__syncwarp() or ", "").replace("__syncthreads()", barrier),
                Some("shared memory".into()),
            );
        }
        let number = finding.variable.as_deref().and_then(|name| name.strip_prefix(BUFFER)?.parse().ok());
        if let Some((variable, Location { file, line })) = number.and_then(|number| self.array(number)) {
            finding.variable = Some(variable.unwrap_or_else(|| format!("the array of {file}:{line}")));
        }
        finding
    }

    pub fn rename(&self, text: &mut String) {
        for number in mentioned(text).collect::<Vec<_>>() {
            let name = match self.array(number) {
                Some((Some(variable), Location { file, line })) => format!("`{variable}` (made at {file}:{line})"),
                Some((None, Location { file, line })) => format!("the array made at {file}:{line}"),
                None => "an array".to_owned(),
            };
            *text = text.replace(&format!("`{BUFFER}{number}`"), &name);
        }
    }

    /// Its variable, if the line that made it assigns to just one.
    fn array(&self, number: usize) -> Option<(Option<String>, Location)> {
        let place = self.innermost(self.allocated_by.get(number.checked_sub(1)?)?)?;
        Some((assigned(&self.text(Some(&place.file), Some(place.line))).map(str::to_owned), place))
    }

    /// Empty for a line that is not the user's.
    fn text(&self, file: Option<&str>, line: Option<u32>) -> String {
        let text = file.and_then(self.read).unwrap_or_default();
        line.and_then(|line| text.lines().nth((line as usize).checked_sub(1)?)).unwrap_or_default().to_owned()
    }
}

fn assigned(line: &str) -> Option<&str> {
    let (name, value) = line.split_once('=')?;
    let is_name = name.trim().chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
    // A line that ends in a comma is a keyword argument.
    (is_name && !value.starts_with('=') && !value.trim_end().ends_with(',') && !value.contains(';'))
        .then_some(name.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_assignment_names_an_array() {
        assert_eq!(assigned("    self.x = cp.zeros(n, dtype=cp.float32)"), Some("self.x"));
        for other in
            ["a, b = f(), g()", "k(cp.zeros(n, dtype=int))", "x == y", "  out=cp.empty(4),", "a = f(); b = g()"]
        {
            assert_eq!(assigned(other), None, "{other}");
        }
    }
}
