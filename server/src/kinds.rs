//! The kinds of run that may be asked for, and what each takes.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use warpdiff_protocol::fleet::SweepRequest;
use warpdiff_protocol::{Kind, Problem};
use warpdiff_repro::capture::CaptureRequest;
use warpdiff_repro::inject::Campaign;
use warpdiff_repro::{Report, Repro};
use warpdiff_tools::{bisect, code, history, reduce};

use crate::App;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::store::{Accepted, Admitted, Submission};
use crate::submitter::Submitter;

/// Of a search, for a submitter who has an hourly limit.
const MOST_SECONDS: u64 = 1800;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

/// Names the field at fault.
pub(crate) fn read<T: DeserializeOwned>(request: &Value) -> Result<T> {
    serde_path_to_error::deserialize(request).map_err(|error| {
        let field = error.path().to_string();
        Error::invalid(Problem::in_field(field.trim_matches('.'), error.into_inner().to_string()))
    })
}

fn check_seconds(seconds: u64, submitter: &Submitter) -> Result<()> {
    if seconds <= MOST_SECONDS || submitter.runs_per_hour.is_none() {
        return Ok(());
    }
    Err(Error::invalid(Problem::in_field("seconds", format!("more than {MOST_SECONDS} needs a token"))))
}

impl App {
    /// Gives the new run, or an unfinished one that asks the same.
    pub(crate) async fn start_run(
        &self,
        id: &Id,
        kind: &Kind,
        request: Value,
        submitter: &Submitter,
    ) -> Result<Admitted> {
        let request = if request.is_null() { json!({}) } else { Value::Object(read::<Map<_, _>>(&request)?) };
        let request = self.complete_request(id, kind, request, submitter).await?;
        self.store.start_run(id, kind, &request, submitter).await
    }

    /// Refuses what a worker would only reject, and adds what only the server knows.
    async fn complete_request(&self, id: &Id, kind: &Kind, mut request: Value, by: &Submitter) -> Result<Value> {
        let repro = self.stored_repro(id).await?;
        match kind {
            Kind::Sweep => {
                read::<NoFields>(&request)?;
                let newest_toolkit = self.store.fleet().await?.offer.toolkits.pop().filter(|newest| {
                    history::with_newest_toolkit(&repro, std::slice::from_ref(newest)).axes() != repro.axes()
                });
                request = serde_json::to_value(SweepRequest { newest_toolkit, ..SweepRequest::default() })?;
            }
            Kind::Injection => {
                read::<Campaign>(&request)?.validate().and(Campaign::check_subject(&repro)).map_err(Error::invalid)?
            }
            Kind::Capture => read::<CaptureRequest>(&request)?.validate(&repro).map_err(Error::invalid)?,
            Kind::Bisection => {
                let bisection: bisect::Request = read(&request)?;
                bisection.validate_for(&repro).map_err(Error::invalid)?;
                check_seconds(bisection.seconds, by)?;
            }
            Kind::Reduction => {
                let reduction: reduce::Request = read(&request)?;
                reduction.validate_for(&repro).map_err(Error::invalid)?;
                check_seconds(reduction.seconds, by)?;
            }
            Kind::Code => {
                code::check_subject(&repro).map_err(Error::invalid)?;
                let run = request.as_object_mut().and_then(|fields| fields.shift_remove("run"));
                let run = run.as_ref().map(|run| run.as_str().unwrap_or_default());
                let mut comparison: code::Request = read(&request)?;
                comparison.resolve(&self.report_of(id, run).await?).map_err(Error::invalid)?;
                request = serde_json::to_value(comparison)?;
            }
            Kind::Unknown(name) => {
                let known = Kind::KNOWN.map(String::from).join(", ");
                return Err(Error::invalid(Problem::in_field("kind", format!("`{name}` is not one of {known}"))));
            }
        }
        Ok(request)
    }

    pub(crate) async fn stored_repro(&self, id: &Id) -> Result<Repro> {
        let document = self.store.repro(id, true).await?.document;
        self.in_turn(move || Repro::from_stored(document).map_err(Error::invalid)).await
    }

    /// That sweep's report, or else the latest.
    pub(crate) async fn report_of(&self, id: &Id, run: Option<&str>) -> Result<Report> {
        let report = match run.map(|run| Id::try_from(run.to_owned()).map_err(|_| Error::not_found())).transpose()? {
            Some(run) => self.store.run(id, &Kind::Sweep, Some(&run)).await?.result,
            None => self.store.last_report(id).await?,
        };
        report
            .ok_or_else(|| Error::new(axum::http::StatusCode::CONFLICT, "That needs a report, and there is none yet."))
    }

    /// Submits the repro that a reduction or a capture made, as a fork.
    pub(crate) async fn adopt(&self, id: &Id, run: &Id, submitter: &Submitter) -> Result<Accepted> {
        let result = self.store.run_by_id::<Value>(id, run).await?.result;
        let made = result.and_then(|mut result| result.get_mut("repro").map(Value::take)).filter(Value::is_object);
        let made = made.ok_or_else(|| Error::invalid(Problem::new("This run has made no repro.")))?;
        let repro = self.validate(move || Ok(made)).await?;
        self.store
            .submit(repro, &Submission { forked_from: Some(id.clone()), ..Submission::default() }, submitter)
            .await
    }
}
