//! GitHub's REST API, as far as an issue and its comments. This is the only place that sends the token.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use ureq::http::{HeaderMap, Method, Request, StatusCode};
use url::Url;
use warpdiff_repro::ReproError;
use warpdiff_triage::MARKER;

use super::log;
use super::site::{IssueName, Site};

const REQUEST_TIME: Duration = Duration::from_secs(60);
/// A hundred comments of the greatest length.
const MAX_ANSWER_BYTES: u64 = 32 << 20;
/// GitHub closes a thread at 2,500 comments.
const MAX_PAGES: usize = 40;
const MAX_TRIES: u32 = 5;
const MAX_REDIRECTS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// As GitHub asks, where a secondary limit names no time.
const USUAL_WAIT: Duration = Duration::from_mins(1);
const PAUSE: Duration = Duration::from_millis(500);
/// Who a workflow's token writes as.
const ACTIONS_LOGIN: &str = "github-actions[bot]";

#[derive(Deserialize)]
pub struct Issue {
    pub title: String,
    pub pull_request: Option<serde::de::IgnoredAny>,
    #[serde(flatten)]
    pub post: Comment,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub body: Option<String>,
    /// None if the account was deleted.
    pub user: Option<User>,
    #[serde(default)]
    pub author_association: String,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
    #[serde(default, rename = "type")]
    pub kind: String,
}

impl Comment {
    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    pub fn is_answer_by(&self, login: &str) -> bool {
        self.text().starts_with(MARKER) && self.author().eq_ignore_ascii_case(login)
    }
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn message(&self) -> String {
        let json: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts = [&json["message"], &json["errors"][0]["message"]].map(|it| it.as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join(": ").chars().take(300).collect()
    }

    /// How long to wait, if this says that a rate limit was met. `now` counts from 1970.
    fn rate_limit(&self, tries: u32, now: Duration) -> Option<Duration> {
        matches!(self.status.as_u16(), 403 | 429).then_some(())?;
        let seconds = |name: &str| self.header(name)?.parse().ok().map(Duration::from_secs);
        let reset = seconds("x-ratelimit-reset").filter(|_| self.header("x-ratelimit-remaining") == Some("0"));
        let is_limit = self.status == 429 || self.message().to_lowercase().contains("rate limit");
        (seconds("retry-after"))
            .or(reset.map(|reset| reset.saturating_sub(now).saturating_add(PAUSE)))
            .or(is_limit.then(|| USUAL_WAIT * (1 << tries)))
    }

    fn next_page(&self) -> Option<&str> {
        let next = self.header("link")?.split(',').find(|link| link.contains("rel=\"next\""))?;
        Some(next.split_once('<')?.1.split_once('>')?.0)
    }

    fn json<T: DeserializeOwned>(&self, doing: &str) -> anyhow::Result<T> {
        let advice = match self.status.as_u16() {
            200..300 => return serde_json::from_slice(&self.body).context("the answer is not one of GitHub's API"),
            401 => "; the token in GITHUB_TOKEN is wrong or has expired",
            403 => "; the token needs the permission `issues: write`, and the issue must not be locked",
            404 | 410 => "; check the address, and for a private repository the token in GITHUB_TOKEN",
            _ => "",
        };
        let why = format!("cannot {doing}: GitHub answered {} ({}){advice}", self.status.as_u16(), self.message());
        Err(if advice.is_empty() { anyhow!(why) } else { ReproError::new("issue", why).into() })
    }
}

pub struct GitHub {
    agent: ureq::Agent,
    site: Site,
    token: Option<String>,
}

impl GitHub {
    pub fn new(site: &Site, token: Option<String>) -> Self {
        let config = warpdiff_worker::fleet::http_config(site.api("").host_str().unwrap_or_default());
        Self { agent: config.timeout_global(Some(REQUEST_TIME)).build().into(), site: site.clone(), token }
    }

    /// The token's account. An installation's token may not ask, and is taken to be a workflow's.
    pub fn login(&self) -> anyhow::Result<String> {
        match self.send(Method::GET, self.site.api("user"), None)? {
            reply if reply.status == 403 => Ok(ACTIONS_LOGIN.to_owned()),
            reply => Ok(reply.json::<User>("tell whose the token is")?.login),
        }
    }

    fn url(&self, issue: &IssueName, rest: &str) -> Url {
        self.site.api(&format!("repos/{}/issues/{}{rest}", issue.repository, issue.number))
    }

    pub fn issue(&self, issue: &IssueName) -> anyhow::Result<Issue> {
        self.send(Method::GET, self.url(issue, ""), None)?.json("read the issue")
    }

    pub fn comments(&self, issue: &IssueName) -> anyhow::Result<Vec<Comment>> {
        let (mut url, mut comments) = (self.url(issue, "/comments"), Vec::new());
        url.set_query(Some("per_page=100"));
        for _ in 0..MAX_PAGES {
            let reply = self.send(Method::GET, url.clone(), None)?;
            comments.extend(reply.json::<Vec<Comment>>("read the comments")?);
            let Some(next) = reply.next_page() else { return Ok(comments) };
            url = url.join(next).context("the link to the next page is no address")?;
        }
        bail!("the issue has more than {MAX_PAGES} pages of comments")
    }

    /// Writes the comment, or edits the one that `login` has written. The comments are read again first: a run takes a
    /// while, and a request that seemed to fail may have been carried out.
    pub fn post(&self, issue: &IssueName, login: &str, text: &str) -> anyhow::Result<Comment> {
        let (body, mut tries) = (json!({ "body": text }).to_string(), 0);
        loop {
            tries += 1;
            let reply = match self.comments(issue)?.into_iter().find(|comment| comment.is_answer_by(login)) {
                Some(own) if own.text().trim() == text.trim() => return Ok(own),
                Some(own) => {
                    let url = self.site.api(&format!("repos/{}/issues/comments/{}", issue.repository, own.id));
                    self.send(Method::PATCH, url, Some(&body))
                }
                None => self.send(Method::POST, self.url(issue, "/comments"), Some(&body)),
            };
            let may_pass = match &reply {
                Ok(reply) => reply.status.is_server_error() || reply.status == 404,
                Err(error) => error.is::<ureq::Error>(),
            };
            if !may_pass || tries == MAX_TRIES {
                return reply?.json("write the comment");
            }
            std::thread::sleep(PAUSE * tries);
        }
    }

    /// Waits out rate limits, and follows a repository that has moved. Only a GET is repeated after a failure.
    fn send(&self, method: Method, mut url: Url, body: Option<&str>) -> anyhow::Result<Reply> {
        let (mut tries, mut redirects) = (0, 0);
        loop {
            if !self.site.is_api(&url) {
                bail!("the API points at {}, which is not asked", url.origin().ascii_serialization());
            }
            let reply = self.send_once(&method, &url, body);
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            let limit = reply.as_ref().ok().and_then(|reply| reply.rate_limit(tries, now));
            let has_failed = reply.as_ref().map_or(true, |reply| reply.status.is_server_error());
            let moved =
                reply.as_ref().ok().filter(|it| it.status.is_redirection()).and_then(|it| it.header("location"));
            if let Some(location) = moved.filter(|_| redirects < MAX_REDIRECTS) {
                (url, redirects) = (url.join(location).context("a redirect names no address")?, redirects + 1);
                continue;
            }
            tries += 1;
            match limit {
                Some(wait) if wait > LONGEST_WAIT || tries == MAX_TRIES => {
                    let advice = if self.token.is_none() { ", or set GITHUB_TOKEN" } else { "" };
                    bail!(
                        "GitHub's rate limit is used up; try again in {} minutes{advice}",
                        wait.as_secs().div_ceil(60)
                    )
                }
                Some(wait) => {
                    log::note(&format!("Waiting {} s for GitHub's rate limit.", wait.as_secs()));
                    std::thread::sleep(wait);
                }
                None if has_failed && method == Method::GET && tries < MAX_TRIES => std::thread::sleep(PAUSE * tries),
                None => return reply.with_context(|| format!("cannot reach {}", url.origin().ascii_serialization())),
            }
        }
    }

    fn send_once(&self, method: &Method, url: &Url, body: Option<&str>) -> Result<Reply, ureq::Error> {
        let mut request = (Request::builder().method(method).uri(url.as_str()))
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = match body {
            Some(body) => self.agent.run(request.header("content-type", "application/json").body(body)?),
            None => self.agent.run(request.body(())?),
        };
        let (parts, mut body) = response?.into_parts();
        let body = body.with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
        Ok(Reply { status: parts.status, headers: parts.headers, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_names_no_time_is_waited_out_for_longer_each_time() {
        let reply = |message: &str| Reply {
            status: StatusCode::FORBIDDEN,
            headers: HeaderMap::new(),
            body: json!({ "message": message }).to_string().into(),
        };
        let waits = [0, 2].map(|tries| reply("You have exceeded a secondary rate limit.").rate_limit(tries, PAUSE));
        assert_eq!(waits, [1, 4].map(|minutes| Some(Duration::from_mins(minutes))));
        assert_eq!(reply("Resource not accessible by integration").rate_limit(0, PAUSE), None);
    }
}
