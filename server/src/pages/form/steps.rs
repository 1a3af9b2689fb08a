//! What the form's buttons do to a draft.

use serde_json::{Map, Value};
use warpdiff_paste::{Kind, inspect};
use warpdiff_protocol::Problem;

use super::arguments::Row;
use super::draft::{Draft, ExtraFile};
use super::guesses;
use super::merge::{merge, without_template};

pub(super) struct Preset {
    pub(super) name: &'static str,
    /// For the inputs `arch`, `toolkit` and `flags`.
    axes: [&'static str; 3],
}

impl Preset {
    /// A script has no flags.
    pub(super) fn suits_a_script(&self) -> bool {
        self.axes[2].is_empty()
    }
}

pub(super) const PRESETS: [Preset; 4] = [
    Preset { name: "Default", axes: ["", "", ""] },
    Preset { name: "Every target", axes: ["all", "", ""] },
    Preset { name: "Compiler bug", axes: ["", "all", "none\n-G"] },
    Preset { name: "Float modes", axes: ["", "", "none\n--fmad=false\n--use_fast_math"] },
];

impl Draft {
    /// Whether the draft is now to be run. A button whose answer has not been shown yet is sent again with the next, so
    /// there may be several steps, all meant for the form as it was sent.
    pub(super) fn take_steps(&mut self) -> Result<bool, Problem> {
        let steps = std::mem::take(&mut self.steps);
        let is_run = steps.last().is_none_or(String::is_empty);
        if !is_run && steps.iter().all(|step| step == "estimate") {
            return Ok(false);
        }
        let last = |prefix: &str| steps.iter().rev().find_map(|step| step.strip_prefix(prefix));
        self.unmark_edited_guesses();
        // Before the source is read, which may bring guesses that the user has not seen.
        if last("confirm").is_some() {
            self.confirm_guesses();
        }
        // Any step may come before the pause in typing that has the source read.
        self.read_source(last("kernel:"));
        for preset in PRESETS.iter().filter(|preset| last("preset:") == Some(preset.name)) {
            ["arch", "toolkit", "flags"]
                .into_iter()
                .zip(preset.axes)
                .for_each(|(axis, text)| self.set(axis, text.into()));
        }
        match steps.iter().map(String::as_str).rfind(|step| ["toml", "fields"].contains(step)) {
            Some("toml") if !self.is_toml() => self.show_as_toml(self.manifest()?),
            Some("fields") if self.is_toml() => self.show_as_fields(self.manifest()?),
            _ => {}
        }
        self.note_settings_as_shown();
        if last("add_file").is_some() {
            self.files.push(ExtraFile::default());
        }
        if last("add_row").is_some() && !is_run {
            self.rows.push(Row::default());
        }
        Ok(is_run)
    }

    /// As they read back from the inputs, so that only an edit makes them differ next time.
    fn note_settings_as_shown(&mut self) {
        if let Ok(manifest) = self.manifest() {
            self.note_as_shown(&manifest);
        }
    }

    /// A script unmarks a box as it is typed in, but not in `repro.toml`, and there may be no scripts.
    fn unmark_edited_guesses(&mut self) {
        if let (Ok(shown), Ok(typed)) = (self.table("shown"), self.manifest())
            && let Some(manifest) = guesses::without_edits(shown, &typed)
        {
            self.show(manifest);
        }
    }

    /// The fields that the source suggests. None if it has no kernel, as while one is being typed.
    fn suggestions(&self, kernel: Option<&str>) -> Option<Map<String, Value>> {
        let source = self.typed("source");
        let mut found = inspect(source, None);
        let has = |kernel: &&str| found.kernels.iter().any(|k| without_template(&k.name) == without_template(kernel));
        if let Some(kernel) = kernel.filter(has) {
            found = inspect(source, Some(kernel));
        }
        found.fields.insert("source".into(), found.source_name.into());
        (found.kind != Kind::Unknown).then_some(found.fields)
    }

    fn named_kernel(&self) -> Option<String> {
        Some(self.manifest().ok()?.get("kernel")?.as_str()?.to_owned())
    }

    /// From here on, only changes to the source change the settings.
    pub(super) fn take_source_as_read(&mut self) {
        let suggested = self.suggestions(self.named_kernel().as_deref()).unwrap_or_default();
        self.set("inspected", Value::from(suggested).to_string());
        self.note_settings_as_shown();
    }

    /// Brings into the settings whatever the source suggests now and did not when it was last read.
    fn read_source(&mut self, chosen_kernel: Option<&str>) {
        // Settings that cannot be read stay as they were typed, and the form says what is wrong with them.
        let Ok(mine) = self.manifest() else { return };
        let Some(mut now) = self.suggestions(chosen_kernel.or(self.named_kernel().as_deref())) else { return };
        let before: Map<String, Value> = serde_json::from_str(self.typed("inspected")).unwrap_or_default();
        let was_typed_first = before.is_empty() && mine.contains_key("args");
        if now != before && !was_typed_first {
            let mut aside = serde_json::from_str(self.typed("set_aside")).unwrap_or_default();
            let mut merged = merge(&before, &mine, &mut now, &mut aside);
            if let Some(kernel) = now.get("kernel").filter(|_| chosen_kernel.is_some()) {
                merged.insert("kernel".to_owned(), kernel.clone());
            }
            self.show(merged);
            self.set("set_aside", serde_json::to_string(&aside).unwrap_or_default());
        }
        self.set("inspected", Value::from(now).to_string());
    }
}
