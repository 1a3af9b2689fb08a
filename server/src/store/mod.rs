//! Everything that is kept, and all the SQL. The schema is in `migrations/`.
//!
//! A test plans each statement without its arguments, so a parameter whose type Postgres cannot infer needs a cast.

mod admission;
mod blobs;
mod database;
mod endings;
mod environments;
mod listings;
mod packing;
mod parts;
mod queue;
mod rechecks;
mod repros;
mod revision;
mod runs;
mod tokens;
mod upkeep;
mod workers;

use serde::de::DeserializeOwned;
use sqlx::postgres::PgConnectOptions;

pub(crate) use self::admission::Admitted;
pub(crate) use self::blobs::StoredBlob;
use self::database::Database;
use self::packing::{pack, packed, unpack, unpack_some};
pub(crate) use self::queue::{Claim, Holder};
pub use self::rechecks::{Recheck, Rechecked};
pub(crate) use self::repros::{Accepted, StoredRepro, Submission};
pub(crate) use self::revision::Revision;
pub(crate) use self::tokens::TokenId;
pub use self::tokens::{Role, TokenEntry};

use crate::error::Result;

pub(crate) struct Store {
    pool: Database,
}

impl Store {
    pub(crate) async fn open(address: PgConnectOptions) -> anyhow::Result<Self> {
        Ok(Self { pool: Database::open(address).await? })
    }

    pub(crate) fn pool(&self) -> &Database {
        &self.pool
    }
}

/// For a `json` column.
fn from_json<T: DeserializeOwned>(text: Option<&str>) -> Result<Option<T>> {
    Ok(text.map(serde_json::from_str).transpose()?)
}

/// For a `text` column, which cannot hold NUL.
fn plain_text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
