//! Findings as SARIF 2.1.0, which code scanning shows on the lines of a pull request.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpdiff_repro::report::{Cell, Engine, Finding, Level, Status, Verdict};
use warpdiff_repro::{Bytes, Diagnostic, Digest, Report, Repro};

use crate::markdown::distinct;
use crate::points::{failures, label, symptom};
use crate::words::{capitalised, first_line};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const MAX_CELLS_NAMED: usize = 3;

/// A file of the user's repository.
#[derive(Clone)]
pub struct SourceFile {
    /// From the repository's root, with `/`.
    pub path: String,
    pub contents: Bytes,
}

/// From a file's name in a finding to the file. None for one that the repository does not have.
pub type Locate<'a> = &'a dyn Fn(&str) -> Option<SourceFile>;

pub struct Sarif<'a> {
    locate: Locate<'a>,
    /// Code scanning refuses a result without a place, so one that has none gets this file and line.
    fallback: Option<(SourceFile, u32)>,
    rules: Vec<&'a str>,
    results: Vec<Value>,
    notifications: Vec<Value>,
    is_complete: bool,
    /// How often each fingerprint has been given.
    given: HashMap<Digest, u32>,
}

/// In a message, brackets would make a link and braces a placeholder.
fn plain(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}

fn location((file, line): &(SourceFile, u32)) -> Value {
    let uri = utf8_percent_encode(&file.path, IN_PATH).to_string();
    json!({ "physicalLocation": {
        "artifactLocation": { "uri": uri, "uriBaseId": "%SRCROOT%" },
        "region": { "startLine": line },
    } })
}

impl<'a> Sarif<'a> {
    pub fn new(locate: Locate<'a>, fallback: Option<SourceFile>) -> Self {
        let (rules, results, notifications) = Default::default();
        let fallback = fallback.map(|file| (file, 1));
        Self { locate, fallback, rules, results, notifications, is_complete: true, given: HashMap::new() }
    }

    /// The findings of a run, and the ways in which cells fail that no finding explains.
    pub fn add_report(&mut self, repro: &Repro, report: &Report) {
        let wanted = repro.fields().get("kernel").and_then(Value::as_str);
        let kernels = warpdiff_paste::inspect(&repro.files()[repro.source_name()].text(), wanted).kernels;
        let kernel = kernels.iter().find(|it| wanted.is_none_or(|name| name.contains(&it.name)));
        let line = kernel.filter(|_| !repro.is_program()).map_or(1, |kernel| kernel.line);
        self.fallback = self.place(Some(repro.source_name()), Some(line)).or(self.fallback.take());
        for finding in &report.findings {
            let cells: Vec<&Cell> = finding.cells.iter().filter_map(|&at| report.cells.get(at)).collect();
            self.add_finding(finding, &seen_in(&cells));
        }
        let is_explained =
            |at: usize| report.findings.iter().any(|it| it.level == Level::Error && it.cells.contains(&at));
        let cells = report.cells.iter().zip(failures(report)).enumerate();
        let unexplained: Vec<&Cell> =
            cells.filter(|&(at, (_, fails))| fails && !is_explained(at)).map(|(_, it)| it.0).collect();
        for name in distinct(unexplained.iter().map(|cell| cell.status.to_string())) {
            let cells: Vec<&Cell> = unexplained.iter().copied().filter(|cell| cell.status.name() == name).collect();
            let first = cells[0];
            let errors = first.log.lines().filter_map(Diagnostic::parse).filter(|it| it.level == Level::Error);
            let in_log = errors
                .filter(|_| first.status == Status::CompileError)
                .find_map(|it| self.place(Some(it.place?.0), Some(it.place?.1)));
            let mut calls = first.program.iter().flat_map(|program| &program.errors);
            let place = in_log.or_else(|| calls.find_map(|call| self.place(call.file.as_deref(), call.line)));
            let what = first_line(&symptom(first)).trim_end_matches('.').to_owned();
            let message = format!("{what}. {} {}", seen_in(&cells), report.explanation.as_deref().unwrap_or_default());
            self.add(first.status.name(), Level::Error, plain(message.trim_end()), place, Vec::new());
        }
        if report.verdict == Verdict::Inconclusive || report.partial {
            self.add_gap(&report.summary);
        }
    }

    /// `seen` is a sentence on where it was run.
    pub fn add_finding(&mut self, finding: &Finding, seen: &str) {
        let sites = finding
            .sites
            .iter()
            .filter_map(|site| Some((self.place(site.file.as_deref(), site.line)?, site.describe())));
        let related: Vec<_> = sites.collect();
        let place =
            self.place(finding.file.as_deref(), finding.line).or(related.first().map(|(place, _)| place.clone()));
        // Code scanning shows a related place only through a link in the message.
        let link = |(((file, line), what), id): (&((SourceFile, u32), String), u32)| {
            format!(" At [{}:{line}]({id}), {}.", plain(&file.path), plain(what))
        };
        let links: String = related.iter().zip(1..).filter(|_| related.len() > 1).map(link).collect();
        let [what, mend] = [&finding.message, &finding.mend].map(|it| plain(it.trim_end_matches('.')));
        let message = format!("{what}.{links} To mend it: {mend}. {}", plain(seen));
        self.add(finding.kind.name(), finding.level, message, place, related);
    }

    /// A fault or a hang that has no line.
    pub fn add_fault(&mut self, message: &str) {
        self.add(Status::Fault.name(), Level::Error, plain(message), None, Vec::new());
    }

    /// Something was not run or not checked, so the lack of a result clears nothing.
    pub fn add_gap(&mut self, message: &str) {
        self.notifications.push(json!({ "level": "error", "message": { "text": plain(message) } }));
        self.is_complete = false;
    }

    fn place(&self, file: Option<&str>, line: Option<u32>) -> Option<(SourceFile, u32)> {
        (self.locate)(file?).zip(line.filter(|&line| line > 0))
    }

    fn add(
        &mut self,
        rule: &'a str,
        level: Level,
        message: String,
        place: Option<(SourceFile, u32)>,
        related: Vec<((SourceFile, u32), String)>,
    ) {
        let Some(place) = place.or(self.fallback.clone()) else {
            self.notifications.push(json!({ "level": level, "message": { "text": message } }));
            self.is_complete &= level != Level::Error;
            return;
        };
        // It goes by the text of the lines, so it stays when they move, and whichever thread is seen first.
        let key = |(file, line): &(SourceFile, u32)| {
            let text = file.contents.text();
            (
                file.path.clone(),
                text.lines().nth(*line as usize - 1).unwrap_or_default().split_whitespace().collect::<String>(),
            )
        };
        let keys: std::collections::BTreeSet<_> =
            related.iter().map(|(place, _)| place).chain([&place]).map(key).collect();
        let digest = Digest::of(json!([rule, keys]).to_string().as_bytes());
        let count = self.given.entry(digest).or_default();
        *count += 1;
        let related = related.iter().zip(1..).map(|((place, what), id)| {
            let mut location = location(place);
            (location["id"], location["message"]) = (json!(id), json!({ "text": plain(what) }));
            location
        });
        self.rules.extend((!self.rules.contains(&rule)).then_some(rule));
        self.results.push(json!({
            "ruleId": rule,
            "level": level,
            "message": { "text": message },
            "locations": [location(&place)],
            "relatedLocations": related.collect::<Vec<_>>(),
            "partialFingerprints": { "lineText/v1": format!("{:.32}:{count}", digest.to_string()) },
        }));
    }

    pub fn finish(self) -> Value {
        let rule = |id: &&str| {
            let (title, text) =
                (json!({ "text": capitalised(&id.replace('_', " ")) }), json!({ "text": description(id) }));
            json!({ "id": id, "shortDescription": title, "fullDescription": text, "help": text })
        };
        let rules: Vec<Value> = self.rules.iter().map(rule).collect();
        json!({
            "$schema": SCHEMA,
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": { "name": "warpdiff", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
                "invocations": [{ "executionSuccessful": self.is_complete, "toolExecutionNotifications": self.notifications }],
                "results": self.results,
            }],
        })
    }
}

fn seen_in(cells: &[&Cell]) -> String {
    let named: Vec<String> = cells.iter().take(MAX_CELLS_NAMED).map(|cell| label(cell)).collect();
    let more = Some(cells.len() - named.len()).filter(|&more| more > 0).map(|more| format!("; and {more} more cells"));
    let engine = if cells.iter().all(|cell| cell.engine == Engine::Emulator) { " on the emulator" } else { "" };
    format!("Seen{engine} in: {}{}.", named.join("; "), more.unwrap_or_default())
}

fn description(rule: &str) -> &'static str {
    match rule {
        "race" => "Two accesses touch the same memory, one of them writes, and nothing orders them.",
        "out_of_bounds" => "An access is outside its allocation or variable.",
        "misaligned" => "An address is not a multiple of the size of the access.",
        "uninitialized" => "A value that was never set decides a branch or an address, or reaches a result.",
        "barrier_divergence" => "The threads of a block do not all reach the same barrier.",
        "deadlock" => "Every thread waits for something that will not happen.",
        "bad_mask" => "A value is taken from a lane that has no part in the shuffle.",
        "bad_format" => "A conversion of a device printf does not fit its argument.",
        "ignored_error" | "failed_call" => "A CUDA call failed.",
        "lost_output" => "The program exits before what its kernels print has arrived.",
        "exception" => "The script ends with an uncaught exception.",
        "warp_synchronous" => "Lanes of a warp pass a value with no synchronisation.",
        "same_value_write" => "Writes that nothing orders store the same value.",
        "assumes_block" | "varies_with_block" => "What the kernel does depends on the shape of its block.",
        "order_dependent" => "The result depends on the order in which threads run.",
        "mismatch" | "flaky" => "The result differs from the reference.",
        "compile_error" => "The source does not compile.",
        "launch_error" => "The launch is refused.",
        "timeout" => "The kernel does not end.",
        _ => "The kernel or its program faults.",
    }
}
