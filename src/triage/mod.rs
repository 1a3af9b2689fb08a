//! `warpdiff triage`: answers a bug report on its own issue.

mod attachments;
mod github;
mod log;
mod runners;
mod site;

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::Value;
use url::Url;
use warpdiff_repro::ReproError;
use warpdiff_triage::{Answer, MARKER, Post, Reading, Thread, is_up_to_date};
use warpdiff_worker::fleet::Client;

use crate::service::variable;
use github::{Comment, GitHub, Issue};
use site::{IssueName, Site, secure_address};

const MAINTAINERS: [&str; 3] = ["OWNER", "MEMBER", "COLLABORATOR"];

#[derive(clap::Args)]
#[command(after_help = "The token comes from GITHUB_TOKEN or GH_TOKEN, and a server's from WARPDIFF_TOKEN.\n\
    Exit status: 0 the issue was answered, whatever the verdict, 2 bad input, 125 our failure.")]
pub struct Args {
    /// The issue's address [default: the issue of --event]
    issue: Option<String>,
    /// The file of a GitHub Actions event
    #[arg(long, value_name = "FILE", env = "GITHUB_EVENT_PATH")]
    event: Option<PathBuf>,
    /// Write the comment on the issue, or update it. Otherwise it is only printed
    #[arg(long)]
    post: bool,
    /// With --post, run the repro even if the comment is up to date
    #[arg(long)]
    again: bool,
    /// Run the repro on this warpdiff server, and link to its page
    #[arg(long, value_name = "URL", env = "WARPDIFF_SERVER", value_parser = Client::new)]
    server: Option<Client>,
    /// How long each run may go on starting cells
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Never download a toolkit, a library or a Python package
    #[arg(long, env = "WARPDIFF_NO_FETCH", value_parser = clap::builder::FalseyValueParser::new())]
    no_fetch: bool,
    /// Who the token writes as, if it is a GitHub App's: NAME[bot]
    #[arg(long, value_name = "LOGIN")]
    author: Option<String>,
    /// The address of GitHub, or of a GitHub Enterprise Server
    #[arg(long, value_name = "URL", env = "GITHUB_SERVER_URL", default_value = "https://github.com", value_parser = secure_address)]
    github: Url,
    /// The address of its API [default: the usual one for --github]
    #[arg(long, value_name = "URL", env = "GITHUB_API_URL", value_parser = secure_address)]
    api: Option<Url>,
    #[arg(long = runners::SWEEP_FLAG, hide = true)]
    sweep_stdin: bool,
}

/// Errors may quote the thread, so they are printed here.
pub fn run(args: Args) -> ExitCode {
    let time = Duration::from_mins(args.minutes);
    let result = if args.sweep_stdin { runners::sweep_stdin(args.no_fetch, time) } else { triage(args, time) };
    result.unwrap_or_else(|error| {
        log::note(&format!("error: {error:#}"));
        ExitCode::from(if error.is::<ReproError>() { crate::BAD_INPUT } else { crate::OUR_FAILURE })
    })
}

fn triage(args: Args, time: Duration) -> anyhow::Result<ExitCode> {
    // Other processes of this user, ours among them, can then read neither our environment nor our memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("could not hide the token from other processes")?;
    let (token, server_token) = (variable("GITHUB_TOKEN").or_else(|| variable("GH_TOKEN")), variable("WARPDIFF_TOKEN"));
    if args.post && token.is_none() {
        return Err(ReproError::new("post", "this needs a token in GITHUB_TOKEN").into());
    }
    let site = Site::new(args.github, args.api);
    let name = match (&args.issue, &args.event) {
        (Some(address), _) => Some(site.issue(address)?),
        (None, Some(path)) => issue_of_event(path)?,
        (None, None) => {
            return Err(ReproError::new("issue", "give an issue's address, or an event with --event").into());
        }
    };
    let Some(name) = name else {
        log::note("Nothing to do: the event is about a pull request, or about warpdiff's own comment.");
        return Ok(ExitCode::SUCCESS);
    };
    let github = GitHub::new(&site, token.clone());
    let issue = github.issue(&name)?;
    if issue.pull_request.is_some() {
        return Err(ReproError::new("issue", "that is a pull request; check those with `warpdiff exec --sarif`").into());
    }
    let comments = github.comments(&name)?;
    let login = args.post.then(|| args.author.map_or_else(|| github.login(), Ok)).transpose()?;
    let mut thread = thread(&site.page(&name), &issue, &comments);
    attachments::fetch(&site, &mut thread);

    let reading = Reading::of(&thread);
    let digest = reading.digest(args.server.as_ref().map_or("", Client::address));
    let own = comments.iter().find(|comment| login.as_ref().is_some_and(|login| comment.is_answer_by(login)));
    if !args.again && own.is_some_and(|own| is_up_to_date(own.text(), digest)) {
        log::note("The comment is up to date. --again runs the repro all the same.");
        return Ok(ExitCode::SUCCESS);
    }
    let answer = match args.server {
        Some(server) => {
            let server = server_token.into_iter().fold(server, Client::with_token);
            Answer::new(&reading, &mut runners::OnServer { server, patience: 2 * time })
        }
        None => Answer::new(&reading, &mut runners::Here { tokens: token.into_iter().chain(server_token).collect() }),
    }?;
    let text = answer.comment(digest);
    log::print(&text);
    if let Some(login) = &login {
        let posted = github.post(&name, login, &text)?;
        log::note(&format!("Posted as {}#issuecomment-{}", site.page(&name), posted.id));
        let author = posted.author();
        ensure!(
            posted.is_answer_by(login),
            "it was written as {author}; give `--author '{author}'`, or each run adds one"
        );
    }
    write_outputs(&answer)?;
    Ok(ExitCode::SUCCESS)
}

/// None for an event that needs no answer. Only the issue's name is taken: its text may have changed since.
fn issue_of_event(path: &Path) -> Result<Option<IssueName>, ReproError> {
    let error = |why: String| ReproError::new("event", format!("{}: {why}", path.display()));
    let bytes = warpdiff_repro::Bytes::from(std::fs::read(path).map_err(|why| error(why.to_string()))?);
    let event: Value = serde_json::from_str(&bytes.text()).map_err(|why| error(format!("this is not JSON: {why}")))?;
    let is_ours =
        event["action"] != "deleted" && event["comment"]["body"].as_str().is_some_and(|it| it.starts_with(MARKER));
    if is_ours || event["issue"]["pull_request"].is_object() {
        return Ok(None);
    }
    let name = event["repository"]["full_name"].as_str().zip(event["issue"]["number"].as_u64());
    let name = name.and_then(|(repository, number)| IssueName::new(repository, number));
    name.map(Some).ok_or_else(|| error("it names no issue; use the events `issues` and `issue_comment`".to_owned()))
}

fn thread(page: &str, issue: &Issue, comments: &[Comment]) -> Thread {
    let post = |it: &Comment, url: String, is_reply| {
        Post::new(url, it.author().to_owned(), MAINTAINERS.contains(&&*it.author_association), it.text(), is_reply)
    };
    let is_human =
        |it: &&Comment| it.user.as_ref().is_none_or(|user| user.kind != "Bot") && !it.text().starts_with(MARKER);
    let replies = comments.iter().filter(is_human).map(|it| post(it, format!("{page}#issuecomment-{}", it.id), true));
    let posts = std::iter::once(post(&issue.post, page.to_owned(), false)).chain(replies).collect();
    Thread { title: issue.title.clone(), posts }
}

/// For a workflow's later steps. The values are our own words.
fn write_outputs(answer: &Answer) -> anyhow::Result<()> {
    let Some(path) = variable("GITHUB_OUTPUT") else { return Ok(()) };
    let (verdict, fix) = (answer.verdict().map_or("no_repro", |it| it.name()), serde_json::to_value(answer.outcome())?);
    let file = std::fs::File::options().append(true).create(true).open(&path);
    let written =
        file.and_then(|mut file| writeln!(file, "verdict={verdict}\nfix={}", fix.as_str().unwrap_or_default()));
    written.with_context(|| format!("cannot write {path}"))
}
