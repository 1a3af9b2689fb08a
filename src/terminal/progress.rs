//! Progress on stderr: a bar on a terminal, and elsewhere a line now and then.

use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{RED, harmless, paint};

/// A command that ends sooner has nothing to say beside its result.
const FIRST_WORD: Duration = Duration::from_secs(1);
const LINE_GAPS: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));

pub struct Bar {
    bar: ProgressBar,
    unit: &'static str,
    note: String,
    next_line: Duration,
    has_verdict: bool,
}

impl Bar {
    pub fn new(unit: &'static str) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")
            .unwrap_or(ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style).with_message(unit);
        Self { bar, unit, note: String::new(), next_line: LINE_GAPS.0, has_verdict: false }
    }

    /// What is being done. It is shown with the next count.
    pub fn say(&mut self, note: &str) {
        self.note = harmless(note);
    }

    pub fn show(&mut self, done: u64, total: u64) {
        let parts = [self.unit, &self.note].into_iter().filter(|part| !part.is_empty());
        let (message, elapsed) = (parts.collect::<Vec<_>>().join(": "), self.bar.elapsed());
        if self.bar.is_hidden() && elapsed >= self.next_line {
            self.next_line = elapsed + elapsed.clamp(LINE_GAPS.0, LINE_GAPS.1);
            print_line(&format!("[{} s] {done}/{total} {message}", elapsed.as_secs()));
        }
        self.bar.set_message(message);
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    /// Says it once.
    pub fn tell_reproduced(&mut self, headline: &str) {
        if !self.has_verdict && self.bar.elapsed() >= FIRST_WORD {
            self.has_verdict = true;
            self.bar.suspend(|| print_first_verdict(headline));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

pub fn print_first_verdict(headline: &str) {
    print_line(&format!("{} {} The report follows.", paint(RED, "Reproduced."), harmless(headline)));
}

fn print_line(line: &str) {
    // With stderr gone there is nowhere left to complain.
    drop(writeln!(anstream::stderr(), "{line}"));
}
