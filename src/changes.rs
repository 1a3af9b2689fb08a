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
    /// The Python environment of a script
    #[arg(long = "env", value_name = "NAME")]
    environment: Option<String>,
    /// Versions of a script's package, such as triton==3.6,3.9; give it again for each further package
    #[arg(long = "package", value_name = "NAME==VERSIONS", value_parser = package_versions)]
    packages: Vec<(String, Vec<String>)>,
    /// Run this kernel alone, and not the program or the script around it
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Take the lengths, fills and shapes that were guessed as your own, so that a fault under them counts
    #[arg(long)]
    confirm: bool,
    /// A further folder of headers. Those that the source includes become part of the repro
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
}

pub fn package_versions(text: &str) -> Result<(String, Vec<String>), String> {
    let (name, versions) = text.split_once('=').ok_or("write a package and its versions, as in triton==3.6,3.9")?;
    Ok((name.trim().to_owned(), versions.trim_start_matches('=').split(',').map(|it| it.trim().to_owned()).collect()))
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
        let named = [("environment", &self.environment), ("kernel", &self.kernel)].into_iter();
        let named = named.filter_map(|(key, name)| Some((key.to_owned(), name.as_deref()?.into())));
        let packages =
            (!self.packages.is_empty()).then(|| ("packages".to_owned(), self.packages.iter().cloned().collect()));
        Overrides {
            fields: fields.chain(confirmed).chain(named).chain(packages).collect(),
            include_dirs: self.include_dirs.clone(),
        }
    }
}
