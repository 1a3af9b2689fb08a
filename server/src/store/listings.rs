//! The repros that are public, and searching them.

use std::collections::BTreeSet;

use serde_json::Value;
use sqlx::PgConnection;
use warpdiff_protocol::{Found, Listing, Problem, Summary};
use warpdiff_repro::Report;
use warpdiff_repro::report::{Cause, Verdict};

use super::{Store, from_json, plain_text};
use crate::error::{Error, Result, blocking};
use crate::id::Id;
use crate::summary::{summarise, version_names};

const PAGE_LENGTH: usize = 30;
/// Of one repro or report. A `tsvector` holds at most a megabyte.
const MAX_WORDS: usize = 4000;
const MAX_WORD_BYTES: usize = 64;
const MAX_QUERY_WORDS: usize = 16;

/// Every part that is given must hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    pub(crate) q: String,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) cause: Option<Cause>,
    pub(crate) target: Option<String>,
    pub(crate) toolkit: Option<String>,
    pub(crate) before: Option<i64>,
}

impl Search {
    /// An empty value is no filter, since that is what a form sends.
    pub(crate) fn from_query(query: &str) -> Result<Self> {
        let mut search = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let value = plain_text(value.trim());
            let wrong = |message: String| Error::invalid(Problem::in_field(name.as_ref(), message));
            match name.as_ref() {
                _ if value.is_empty() => {}
                "q" => search.q = value,
                "verdict" => search.verdict = Some(value.parse().map_err(wrong)?),
                "cause" => search.cause = Some(value.parse().map_err(wrong)?),
                "target" => search.target = Some(target_name(&value)),
                "toolkit" => search.toolkit = Some(value),
                "before" => search.before = Some(value.parse().map_err(|_| wrong("give a page's `next`".into()))?),
                _ => {}
            }
        }
        Ok(search)
    }

    fn tags(&self) -> Vec<String> {
        let filters = [
            ("verdict", self.verdict.map(Verdict::name)),
            ("cause", self.cause.map(Cause::name)),
            ("target", self.target.as_deref()),
            ("toolkit", self.toolkit.as_deref()),
        ];
        filters.into_iter().filter_map(|(name, value)| Some(tag(name, value?))).collect()
    }
}

/// `sm_90` for `SM90`, `9.0` or `compute_90`.
fn target_name(text: &str) -> String {
    format!("sm_{}", text.trim_start_matches(|letter: char| !letter.is_ascii_digit()).replace('.', "").to_lowercase())
}

fn tag(name: &str, value: &str) -> String {
    format!("{name}={}", plain_text(value))
}

fn tags(summary: &Summary) -> Vec<String> {
    let mut tags = BTreeSet::from([tag("verdict", summary.verdict.name())]);
    tags.extend(summary.cause.map(|cause| tag("cause", cause.name())));
    tags.extend(summary.targets.iter().map(|target| tag("target", target)));
    tags.extend(summary.toolkits.iter().flat_map(|version| version_names(version)).map(|name| tag("toolkit", name)));
    tags.into_iter().collect()
}

/// No stemming and no stop words: `any_of` and `not` mean something here.
fn words<'a>(texts: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<String> {
    let mut words = BTreeSet::new();
    for word in texts.into_iter().flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric())) {
        if words.len() == most {
            break;
        }
        if !word.is_empty() {
            words.insert(word[..word.floor_char_boundary(MAX_WORD_BYTES)].to_lowercase());
        }
    }
    words.into_iter().collect()
}

pub(super) fn words_of_repro(document: &Value) -> Vec<String> {
    let fields = ["title", "notes", "link", "reported_on", "kernel", "source"].map(|field| &document[field]);
    let source = &document["files"][document["source"].as_str().unwrap_or_default()];
    words(fields.into_iter().chain([source]).filter_map(Value::as_str), MAX_WORDS)
}

pub(super) async fn add(connection: &mut PgConnection, repro: &Id, words: Vec<String>) -> Result<()> {
    let sql = "INSERT INTO listings (repro_id, repro_words) VALUES ($1, array_to_tsvector($2)) ON CONFLICT DO NOTHING";
    sqlx::query(sql).bind(repro.as_str()).bind(words).execute(connection).await?;
    Ok(())
}

/// Does nothing to a repro that is not listed.
pub(super) async fn show_report(connection: &mut PgConnection, repro: &str, report: &Report) -> Result<()> {
    let findings = report.findings.iter().flat_map(|finding| [finding.kind.name(), &finding.message]);
    let errors = report.cells.iter().flat_map(|cell| [&cell.cuda_error, &cell.device]).filter_map(Option::as_deref);
    let summary = summarise(report);
    sqlx::query(
        "UPDATE listings SET report_words = array_to_tsvector($2), tags = $3, summary = $4::json WHERE repro_id = $1",
    )
    .bind(repro)
    .bind(words([report.headline.as_str()].into_iter().chain(findings).chain(errors), MAX_WORDS))
    .bind(tags(&summary))
    .bind(serde_json::to_string(&summary)?)
    .execute(connection)
    .await?;
    Ok(())
}

impl Store {
    pub(crate) async fn set_listed(&self, id: &Id, secret: &str, listed: bool) -> Result<()> {
        self.check_secret(id, secret).await?;
        if !listed {
            sqlx::query("DELETE FROM listings WHERE repro_id = $1").bind(id.as_str()).execute(&self.pool).await?;
            return Ok(());
        }
        let document = self.repro(id, true).await?.document;
        let words = blocking(move || Ok(words_of_repro(&document))).await?;
        add(&mut *self.pool.acquire().await?, id, words).await?;
        match self.last_report(id).await? {
            Some(report) => show_report(&mut *self.pool.acquire().await?, id.as_str(), &report).await,
            None => Ok(()),
        }
    }

    /// Each word of `q` must begin a word of the repro's title, notes or source, or of its report.
    pub(crate) async fn search(&self, search: &Search) -> Result<Found> {
        let prefixes: Vec<String> =
            words([search.q.as_str()], MAX_QUERY_WORDS).iter().map(|word| format!("'{word}':*")).collect();
        let mut rows: Vec<(i64, String, String, String, Option<String>)> = sqlx::query_as(
            "SELECT position, id, title, iso_time(created_at), summary::text
             FROM listings JOIN repros ON id = repro_id
             WHERE position < $1 AND (cardinality($2::text[]) = 0 OR tags @> $2)
               AND ($3::text IS NULL OR (repro_words || report_words) @@ $3::tsquery)
             ORDER BY position DESC LIMIT $4",
        )
        .bind(search.before.unwrap_or(i64::MAX))
        .bind(search.tags())
        .bind((!prefixes.is_empty()).then(|| prefixes.join(" & ")))
        .bind(PAGE_LENGTH as i64 + 1)
        // The best plan depends on which filters are given, so none is kept.
        .persistent(false)
        .fetch_all(&self.pool)
        .await?;
        let next = (rows.len() > PAGE_LENGTH).then(|| rows[PAGE_LENGTH - 1].0);
        rows.truncate(PAGE_LENGTH);
        let listing = |(_, id, title, created_at, summary): (_, _, _, _, Option<String>)| {
            Ok(Listing { id, title, created_at, summary: from_json(summary.as_deref())? })
        };
        Ok(Found { repros: rows.into_iter().map(listing).collect::<Result<_>>()?, next })
    }
}
