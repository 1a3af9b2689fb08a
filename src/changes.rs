//! The options that change a repro as it is read.

use std::path::PathBuf;

use serde_json::Value;
use warpdiff_repro::Overrides;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "In place of the repro's own")]
pub struct Changes {
    /// Targets, such as sm_75,sm_90, or all
    #[arg(long, value_name = "TARGETS", value_delimiter = ',')]
    arch: Vec<String>,
    /// Block shapes, such as 256,48 or 16x16
    #[arg(long, value_name = "SHAPES", value_delimiter = ',')]
    block: Vec<String>,
    /// Toolkits, such as 12.4,13.0, or all
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',')]
    toolkit: Vec<String>,
    /// One set of compiler flags; give it again for each further set
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Take the lengths, fills and shapes that were guessed as your own, so that a fault under them counts
    #[arg(long)]
    confirm: bool,
    /// A further folder of headers. Those that the source includes become part of the repro
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
}

impl Changes {
    pub fn overrides(&self) -> Overrides {
        let axes = [("arch", &self.arch), ("block", &self.block), ("toolkit", &self.toolkit), ("flags", &self.flags)];
        let value = |key: &str, text: &str| match text.parse::<u32>() {
            Ok(threads) if key == "block" => Value::from(threads),
            _ => text.into(),
        };
        let given = axes.into_iter().filter(|(_, values)| !values.is_empty());
        let fields = given.map(|(key, values)| (key.to_owned(), values.iter().map(|text| value(key, text)).collect()));
        let confirmed = self.confirm.then(|| ("guessed".to_owned(), Value::Array(Vec::new())));
        Overrides { fields: fields.chain(confirmed).collect(), include_dirs: self.include_dirs.clone() }
    }
}
