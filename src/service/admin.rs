//! `warpdiff admin`: what only an operator may do. It works on the database, and so needs no server.

use std::path::PathBuf;
use std::process::ExitCode;

use warpdiff_server::postgres::PrivatePostgres;
use warpdiff_server::{Role, Server, Settings};

use super::serve::Secrets;
use super::up::{POSTGRES_FOLDER, data_folder, is_own_token};
use super::{TOKEN_VARIABLE, bad_input, recheck, restore, say};

#[derive(clap::Args)]
pub struct Args {
    /// The data folder of a running `warpdiff up`, unless DATABASE_URL is set
    #[arg(long, value_name = "DIR", global = true)]
    data: Option<PathBuf>,
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    #[command(flatten)]
    OnDatabase(Action),
    /// Make the database of a new data folder from a dump, for `warpdiff up` to start on
    Restore {
        /// From `pg_dump --format custom`
        dump: PathBuf,
    },
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token, which is never shown again
    AddToken {
        #[arg(value_parser = token_name)]
        name: String,
        #[arg(long)]
        role: RoleName,
    },
    /// List the tokens
    Tokens,
    /// Refuse a token from now on; the jobs of its workers go back to the queue
    RevokeToken { name: String },
    /// Delete a repro, with its runs and the outputs that no other has
    TakeDown {
        /// Its id or its link
        repro: String,
    },
    /// Try every open repro with a toolkit that was added, whenever nobody else is waiting
    Recheck(recheck::StartArgs),
    /// List the repros whose result a recheck changed
    Changes(recheck::ChangesArgs),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RoleName {
    /// Does jobs
    Worker,
    /// Starts runs with no hourly limit, and may have workers fetch toolkits
    Submit,
    /// Reads /metrics
    Metrics,
}

/// A token is listed and revoked by its name. A server that starts replaces any token by one of its own names.
fn token_name(name: &str) -> Result<String, &'static str> {
    match name {
        _ if name.trim().is_empty() => Err("a token needs a name, such as rack-7"),
        _ if name != name.trim() || name.contains(char::is_control) || name.len() > 100 => {
            Err("a name is one line of up to 100 bytes, with no space at either end")
        }
        _ if name == TOKEN_VARIABLE || is_own_token(name) => Err("the server uses that name itself; choose another"),
        _ => Ok(name.to_owned()),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let action = match args.task {
        Task::OnDatabase(action) => action,
        Task::Restore { dump } => return restore::run(&dump, data_folder(args.data)),
    };
    let (database, _folder) = match Secrets::from_environment() {
        Ok(Secrets { database: Some(database), .. }) => (database, None),
        Ok(_) => match data_folder(args.data).and_then(|data| PrivatePostgres::find(&data.join(POSTGRES_FOLDER))) {
            Some((database, folder)) => (database, Some(folder)),
            None => {
                return Ok(bad_input("set DATABASE_URL, or name the folder of a running `warpdiff up` with --data"));
            }
        },
        Err(message) => return Ok(bad_input(message)),
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let server = Server::open(database, Settings::default()).await?;
        Ok(act(&server, action).await?.map_or_else(bad_input, |()| ExitCode::SUCCESS))
    })
}

/// The inner error is the operator's.
async fn act(server: &Server, action: Action) -> anyhow::Result<Result<(), String>> {
    match action {
        Action::AddToken { name, role } => {
            if server.tokens().await?.iter().any(|token| token.name == name && token.revoked_at.is_none()) {
                return Ok(Err(format!("there is a token called `{name}`: revoke it, or choose another name")));
            }
            let role = match role {
                RoleName::Worker => Role::Worker,
                RoleName::Submit => Role::Submit,
                RoleName::Metrics => Role::Metrics,
            };
            say(server.issue_token(role, &name).await?);
        }
        Action::Tokens => {
            for token in server.tokens().await? {
                let revoked = token.revoked_at.map(|when| format!(", revoked {when}")).unwrap_or_default();
                say(format_args!("{:<7}  {}  (made {}{revoked})", token.role, token.name, token.created_at));
            }
        }
        Action::RevokeToken { name } => {
            if !server.revoke_token(&name).await? {
                return Ok(Err(format!("no live token is called `{name}`; `warpdiff admin tokens` lists them")));
            }
            if is_own_token(&name) {
                say("That was the token of `warpdiff up`'s own worker, which gets a new one and carries on.");
            }
        }
        Action::Recheck(args) => return recheck::start(server, args).await,
        Action::Changes(args) => return recheck::changes(server, args).await,
        Action::TakeDown { repro } => {
            if !server.take_down(&repro).await? {
                return Ok(Err(format!("there is no repro `{repro}`")));
            }
        }
    }
    Ok(Ok(()))
}
