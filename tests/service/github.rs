//! A stand-in for a GitHub Enterprise Server with one issue, after GitHub's documentation of its REST API: paging, rate
//! limits, the size of a comment, and a token that may not ask whose it is.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

pub const TOKEN: &str = "ghs_aTokenForThisTestAlone";
pub const BOT: &str = "github-actions[bot]";
const ISSUE: &str = "/api/v3/repos/acme/kernels/issues/7";
const MAX_COMMENT: usize = 65_536;

#[derive(Clone)]
pub struct Reply(pub u16, pub Vec<(&'static str, String)>, pub Vec<u8>);

fn message(status: u16, text: &str) -> Reply {
    Reply(status, Vec::new(), json!({ "message": text }).to_string().into())
}

/// What happens to the next request with that method.
#[derive(Clone, Copy)]
pub enum Trouble {
    PrimaryLimit,
    SecondaryLimit,
    /// It is carried out, and the answer is lost.
    BadGateway,
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub has_token: bool,
}

#[derive(Default)]
pub struct State {
    pub body: String,
    pub comments: Vec<Value>,
    /// By path, outside the API or in its place.
    pub fixed: HashMap<String, Reply>,
    pub troubles: VecDeque<(&'static str, Trouble)>,
    pub requests: Vec<Request>,
    /// Requests that came before a rate limit had ended.
    pub too_early: usize,
    limited_until: Duration,
}

pub struct GitHub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl GitHub {
    pub fn start(body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { body: body.replace("SITE", &url), ..State::default() }));
        let (shared, own) = (state.clone(), url.clone());
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| serve(&stream, &shared, &own)));
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn issue_url(&self) -> String {
        format!("{}/acme/kernels/issues/7", self.url)
    }

    /// The texts of the comments by the token's account.
    pub fn answers(&self) -> Vec<String> {
        let own = |comment: &&Value| comment["user"]["login"] == BOT;
        self.state().comments.iter().filter(own).map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }
}

impl State {
    pub fn add_comment(&mut self, login: &str, text: &str) -> Value {
        let user = json!({ "login": login, "type": if login == BOT { "Bot" } else { "User" } });
        self.comments
            .push(json!({ "id": self.comments.len(), "user": user, "body": text, "author_association": "NONE" }));
        self.comments[self.comments.len() - 1].clone()
    }

    fn answer(&mut self, request: &Request, body: &Value, site: &str) -> Reply {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        self.too_early += usize::from(now < self.limited_until);
        let trouble = self.troubles.pop_front_if(|(method, _)| *method == request.method).map(|(_, it)| it);
        match trouble {
            Some(Trouble::PrimaryLimit) => {
                self.limited_until = Duration::from_secs(now.as_secs() + 1);
                let reset = ("x-ratelimit-reset", self.limited_until.as_secs().to_string());
                Reply(
                    403,
                    vec![("x-ratelimit-remaining", "0".into()), reset],
                    message(403, "API rate limit exceeded").2,
                )
            }
            Some(Trouble::SecondaryLimit) => {
                self.limited_until = now + Duration::from_secs(1);
                Reply(
                    429,
                    vec![("retry-after", "1".into())],
                    message(429, "You have exceeded a secondary rate limit").2,
                )
            }
            Some(Trouble::BadGateway) => Reply(502, Vec::new(), self.carry_out(request, body, site).2),
            None => self.carry_out(request, body, site),
        }
    }

    fn carry_out(&mut self, request: &Request, body: &Value, site: &str) -> Reply {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let number = |name: &str| query.split('&').find_map(|it| it.strip_prefix(name)?.parse::<usize>().ok());
        let ok = |status, json: Value| Reply(status, Vec::new(), json.to_string().into());
        let edited = path.strip_prefix("/api/v3/repos/acme/kernels/issues/comments/").and_then(|id| id.parse().ok());
        let text = body["body"].as_str().unwrap_or_default();
        match (request.method.as_str(), path.strip_prefix(ISSUE), edited) {
            _ if self.fixed.contains_key(path) => self.fixed[path].clone(),
            ("GET", ..) if path == "/api/v3/user" => message(403, "Resource not accessible by integration"),
            ("GET", Some(""), _) => {
                ok(200, json!({ "id": 1, "title": "Wrong sums", "body": self.body, "user": { "login": "reporter" } }))
            }
            ("GET", Some("/comments"), _) => {
                let (size, page) = (number("per_page=").unwrap_or(30).min(100), number("page=").unwrap_or(1));
                let link = |page, kind| format!("<{site}{ISSUE}/comments?per_page={size}&page={page}>; rel=\"{kind}\"");
                let links = [
                    (page > 1).then(|| link(page - 1, "prev")),
                    (page * size < self.comments.len()).then(|| link(page + 1, "next")),
                ];
                let links = links.into_iter().flatten().collect::<Vec<_>>().join(", ");
                let comments = self.comments.iter().skip((page - 1) * size).take(size).cloned().collect();
                Reply(200, vec![("link", links)], ok(200, comments).2)
            }
            ("POST" | "PATCH", ..) if !request.has_token => message(401, "Requires authentication"),
            ("POST" | "PATCH", ..) if text.chars().count() > MAX_COMMENT => message(422, "Validation Failed"),
            ("POST", Some("/comments"), _) => ok(201, self.add_comment(BOT, text)),
            // A token that may write to issues may edit anyone's comment.
            ("PATCH", _, Some::<usize>(id)) => {
                self.comments[id]["body"] = text.into();
                ok(200, self.comments[id].clone())
            }
            _ => message(404, "Not Found"),
        }
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>, site: &str) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let words: Vec<&str> = head[0].split(' ').collect();
    let request = Request { method: words[0].into(), path: words[1].into(), has_token: head.concat().contains(TOKEN) };
    let Reply(status, mut headers, body) = {
        let mut state = state.lock().unwrap();
        let reply = state.answer(&request, &body, site);
        state.requests.push(request);
        reply
    };
    headers.extend([("content-length", body.len().to_string()), ("connection", "close".into())]);
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    // The client hangs up on a file that is too large.
    drop(write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n").and_then(|()| stream.write_all(&body)));
}
