//! The kinds of run that may be asked for, and what each takes.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use warpdiff_protocol::{Problem, kind};
use warpdiff_repro::Repro;
use warpdiff_repro::inject::Campaign;

use crate::App;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::store::{Accepted, Submission};
use crate::submitter::Submitter;

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    /// It goes to a worker with a card, if one is connected.
    pub(crate) wants_card: bool,
    /// Refuses what a worker would only reject.
    check: fn(&Repro, &Value) -> Result<()>,
}

pub(crate) const SWEEP: Kind = Kind { name: kind::SWEEP, wants_card: true, check: check_sweep };

pub(crate) const KINDS: &[Kind] = &[
    SWEEP,
    Kind { name: kind::INJECTION, wants_card: false, check: check_injection },
    Kind { name: kind::BISECTION, wants_card: true, check: |_, _| Ok(()) },
    Kind { name: kind::REDUCTION, wants_card: true, check: |_, _| Ok(()) },
    Kind { name: kind::CAPTURE, wants_card: true, check: |_, _| Ok(()) },
    Kind { name: kind::CODE, wants_card: false, check: |_, _| Ok(()) },
];

fn check_sweep(_: &Repro, request: &Value) -> Result<()> {
    match request.as_object().and_then(|fields| fields.keys().next()) {
        Some(field) => Err(Error::invalid(Problem::in_field(field, "a sweep takes no fields: fork the repro instead"))),
        None => Ok(()),
    }
}

fn check_injection(_: &Repro, request: &Value) -> Result<()> {
    read::<Campaign>(request)?.validate().map_err(Error::invalid)
}

/// Names the field at fault.
pub(crate) fn read<T: DeserializeOwned>(request: &Value) -> Result<T> {
    serde_path_to_error::deserialize(request).map_err(|error| {
        let field = error.path().to_string();
        Error::invalid(Problem::in_field(field.trim_matches('.'), error.into_inner().to_string()))
    })
}

impl App {
    /// Gives the id of the new run, or of an unfinished one that asks the same.
    pub(crate) async fn start_run(&self, id: &Id, kind: &str, request: Value, submitter: &Submitter) -> Result<Id> {
        let kind = KINDS.iter().find(|known| known.name == kind).ok_or_else(|| {
            let names: Vec<&str> = KINDS.iter().map(|kind| kind.name).collect();
            Error::invalid(Problem::in_field("kind", format!("`{kind}` is not one of {}", names.join(", "))))
        })?;
        let request = if request.is_null() { json!({}) } else { Value::Object(read::<Map<_, _>>(&request)?) };
        let document = self.store.repro(id, true).await?.document;
        (kind.check)(&self.validate(move || Ok(document)).await?, &request)?;
        self.store.start_run(id, kind, &request, submitter).await
    }

    /// Submits the repro that a reduction or a capture made, as a fork.
    pub(crate) async fn adopt(&self, id: &Id, run: &Id, submitter: &Submitter) -> Result<Accepted> {
        let result = self.store.run_by_id::<Value>(id, run).await?.result;
        let made = result.and_then(|mut result| result.get_mut("repro").map(Value::take)).filter(Value::is_object);
        let made = made.ok_or_else(|| Error::invalid(Problem::new("This run has made no repro.")))?;
        let repro = self.validate(move || Ok(made)).await?;
        self.store.submit(repro, &Submission { forked_from: Some(id.clone()), listed: false }, submitter).await
    }
}
