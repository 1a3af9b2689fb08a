//! While a repro is run again its link keeps the last verdict, under a line that follows the new sweep.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::de::IgnoredAny;
use warpdiff_protocol::{Kind, Standing};

use crate::App;
use crate::error::Result;
use crate::extract::At;
use crate::id::Id;
use crate::live::{self, Frame};
use crate::pages::{html, labels};

#[derive(Template)]
#[template(path = "result/again.html")]
pub(super) struct Again {
    /// The new sweep's page.
    path: String,
    standing: Standing,
}

impl askama::filters::HtmlSafe for Again {}

impl Again {
    /// None once the latest sweep has ended.
    pub(super) async fn load(app: &App, id: &Id) -> Result<Option<Self>> {
        if !app.store.is_open(id, None).await? {
            return Ok(None);
        }
        let run = app.store.run::<IgnoredAny>(id, &Kind::Sweep, None).await?;
        let again = Self { path: format!("/r/{id}/runs/{}", run.id), standing: run.standing };
        Ok(Some(again).filter(|again| !again.standing.state.is_final()))
    }

    fn stage(&self) -> String {
        match &self.standing.progress {
            _ if self.standing.queue.is_some() => "Queued".to_owned(),
            Some(progress) => labels::progress(progress, "cells"),
            None => "Starting".to_owned(),
        }
    }
}

pub(in crate::pages) async fn live(State(app): State<Arc<App>>, At(id): At<Id>) -> Result<Response> {
    app.store.is_open(&id, None).await?;
    Ok(live::stream(&app, &id.clone(), "again", move |app| {
        let id = id.clone();
        async move {
            let Some(again) = Again::load(&app, &id).await? else {
                return Ok(Frame { data: String::new(), last: true });
            };
            Ok(Frame { data: format!(r#"<main><section id="again">{}</section></main>"#, html(&again)?), last: false })
        }
    }))
}
