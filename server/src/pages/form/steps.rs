//! What the form's buttons do to a draft.

use serde_json::{Map, Value};
use warpdiff_paste::{Kind, inspect};
use warpdiff_protocol::Problem;

use super::arguments::Row;
use super::draft::{Draft, ExtraFile};
use super::merge::{merge, without_template};

pub(super) struct Preset {
    pub(super) name: &'static str,
    /// For the inputs `arch`, `toolkit` and `flags`.
    axes: [&'static str; 3],
}

pub(super) const PRESETS: [Preset; 4] = [
    Preset { name: "Default", axes: ["", "", ""] },
    Preset { name: "Every target", axes: ["all", "", ""] },
    Preset { name: "Compiler bug", axes: ["", "all", "none\n-G"] },
    Preset { name: "Float modes", axes: ["", "", "none\n--fmad=false\n--use_fast_math"] },
];

impl Draft {
    /// Whether the draft is now to be run.
    pub(super) fn take_step(&mut self) -> Result<bool, Problem> {
        let step = self.typed("step").to_owned();
        let (name, choice) = step.split_once(':').map_or((&*step, None), |(name, choice)| (name, Some(choice)));
        // Any step may come before the pause in typing that has the source read.
        if name != "estimate" {
            self.read_source(choice.filter(|_| name == "kernel"));
        }
        match name {
            "toml" if !self.is_toml() => self.show_as_toml(self.manifest()?),
            "fields" if self.is_toml() => self.show_as_fields(self.manifest()?),
            "add_file" => self.files.push(ExtraFile::default()),
            "add_row" => self.rows.push(Row::default()),
            "confirm" => self.confirm_guesses(),
            "preset" => {
                let values = PRESETS.iter().filter(|preset| choice == Some(preset.name)).flat_map(|preset| preset.axes);
                ["arch", "toolkit", "flags"]
                    .into_iter()
                    .zip(values)
                    .for_each(|(axis, text)| self.set(axis, text.into()));
            }
            _ => {}
        }
        Ok(name.is_empty())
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
    }

    /// Brings into the settings whatever the source suggests now and did not when it was last read.
    fn read_source(&mut self, chosen_kernel: Option<&str>) {
        // Settings that cannot be read stay as they were typed, and the form says what is wrong with them.
        let Ok(mine) = self.manifest() else { return };
        let Some(now) = self.suggestions(chosen_kernel.or(self.named_kernel().as_deref())) else { return };
        let before: Map<String, Value> = serde_json::from_str(self.typed("inspected")).unwrap_or_default();
        let was_typed_first = before.is_empty() && mine.contains_key("args");
        if now != before && !was_typed_first {
            let merged = merge(&before, &mine, &now);
            if self.is_toml() { self.show_as_toml(merged) } else { self.show_as_fields(merged) }
        }
        self.set("inspected", Value::from(now).to_string());
    }
}
