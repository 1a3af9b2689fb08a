//! Capturing a launch of a whole program: what is asked for, and what came of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::LaunchRecord;
use crate::{Files, Repro, ReproError};

/// The build is the repro's first that fits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CaptureRequest {
    /// Counted from 1, over the whole run. Without one the launches are only listed.
    pub launch: Option<u64>,
    pub toolkit: Option<String>,
    pub arch: Option<String>,
    pub flags: Option<String>,
    /// For a script that sweeps packages: one version of each, as in `triton==3.6.0 numpy==2.4.6`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Captured {
    /// All of them or, when one is captured, those before it.
    pub launches: Vec<LaunchRecord>,
    /// The launch as a kernel repro, with its files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repro: Option<Value>,
    pub notes: Vec<String>,
}

impl CaptureRequest {
    /// The repro with only the versions that are asked for.
    pub fn narrow(&self, repro: &Repro) -> Result<Repro, ReproError> {
        let Some(pins) = &self.packages else { return Ok(repro.clone()) };
        let pins = pins.split_whitespace().map(|pin| pin.split_once("==").unwrap_or((pin, "")));
        let mut fields = repro.fields().clone();
        fields.insert("packages".to_owned(), pins.collect());
        Repro::new(fields.into(), Files::clone(repro.files()))
    }

    pub fn validate(&self, repro: &Repro) -> Result<(), ReproError> {
        if !repro.is_program() {
            return Err(ReproError::new(
                "source",
                "only a whole program, with a `main()`, or a script has launches to capture",
            ));
        }
        self.narrow(repro)?;
        if self.launch == Some(0) { Err(ReproError::new("launch", "launches are counted from 1")) } else { Ok(()) }
    }
}
