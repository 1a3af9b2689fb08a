//! HTTP to a warpdiff server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;
use warpdiff_protocol::fleet::LONG_POLL;
use warpdiff_protocol::{Problem, Refusal};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_PATIENCE: Duration = LONG_POLL.saturating_add(Duration::from_secs(100));
const MAX_ANSWER_BYTES: u64 = 1 << 30;
/// Under the 1 MB that a stock nginx takes. Parts are halved for a proxy that takes less.
const LARGEST_PART: usize = 960 << 10;
const SMALLEST_PART: usize = 8 << 10;
const AUTHORITY_VARIABLE: &str = "WARPDIFF_CA_FILE";
const JSON: &str = "application/json";

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server understood, and asking again will not change its answer.
    #[error("{problem}")]
    Refused { status: u16, problem: Problem },
    /// The server, or the way to it, is out of order for now.
    #[error("{0}")]
    Unavailable(String),
}

/// For requests to `host`. Redirects are left to the caller, and no status is an error.
pub fn http_config(host: &str) -> ConfigBuilder<AgentScope> {
    config_trusting(host, RootCerts::WebPki)
}

fn config_trusting(host: &str, roots: RootCerts) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).root_certs(roots).build())
        .user_agent(concat!("warpdiff/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_PATIENCE));
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    // A proxy from the environment would not find this machine's server.
    if host == "localhost" || address.is_ok_and(|address| address.is_loopback()) { config.proxy(None) } else { config }
}

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    server: String,
    token: Option<String>,
    /// The largest body that is sent whole: any, until a proxy has refused one.
    part_bytes: Arc<AtomicUsize>,
}

/// The public authorities or, for a server with a certificate of its own, those in the file that a variable names.
fn roots() -> Result<RootCerts, String> {
    let Some(path) = std::env::var_os(AUTHORITY_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(RootCerts::WebPki);
    };
    let wrong = |why: &dyn std::fmt::Display| format!("{AUTHORITY_VARIABLE} names {}: {why}", path.display());
    let pem = std::fs::read(&path).map_err(|why| wrong(&why))?;
    let certificate = |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
    match parse_pem(&pem).flatten().filter_map(certificate).collect::<Vec<_>>() {
        all if all.is_empty() => Err(wrong(&"it holds no certificate in PEM")),
        all => Ok(RootCerts::new_with_certs(&all)),
    }
}

impl Client {
    /// Fails when `server` is not an HTTP address.
    pub fn new(server: &str) -> Result<Self, String> {
        let uri = server.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host = uri.as_ref().and_then(Uri::host).ok_or("not a server's address, such as http://localhost:8080")?;
        let config = config_trusting(host, roots()?);
        let config = config.timeout_per_read(Some(ANSWER_PATIENCE)).timeout_per_write(Some(ANSWER_PATIENCE));
        let (server, part_bytes) = (server.trim_end_matches('/').to_owned(), Arc::new(usize::MAX.into()));
        Ok(Self { agent: config.build().into(), server, token: None, part_bytes })
    }

    pub fn with_token(self, token: String) -> Self {
        Self { token: Some(token), ..self }
    }

    pub fn address(&self) -> &str {
        &self.server
    }

    /// Paths start after `/api/v1/`.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.send(Method::GET, path, JSON, &[])
    }

    /// An empty answer is read as JSON's null.
    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.send(Method::POST, path, JSON, &to_json(body)?)
    }

    /// A write under a lease, which may be of any size.
    pub(super) fn write(&self, path: &str, body: &impl Serialize) -> Result<(), ClientError> {
        self.upload(path, JSON, &to_json(body)?)
    }

    pub(super) fn write_frames(&self, path: &str, frames: &[u8]) -> Result<(), ClientError> {
        self.upload(path, "application/zstd", frames)
    }

    fn upload(&self, path: &str, kind: &str, body: &[u8]) -> Result<(), ClientError> {
        let mut size = self.part_bytes.load(Ordering::Relaxed).min(body.len());
        loop {
            match self.send_in_parts(path, kind, body, size) {
                Err(ClientError::Refused { status: 413, .. }) if size > SMALLEST_PART => {
                    size = (size / 2).min(LARGEST_PART);
                    self.part_bytes.fetch_min(size, Ordering::Relaxed);
                }
                // A proxy may hang up on a large body before its refusal can be read.
                Err(ClientError::Unavailable(_)) if size > LARGEST_PART => size = LARGEST_PART,
                answer => return answer,
            }
        }
    }

    fn send_in_parts(&self, path: &str, kind: &str, body: &[u8], size: usize) -> Result<(), ClientError> {
        let length = body.len();
        if length <= size {
            return self.send(Method::POST, path, kind, body);
        }
        body.chunks(size).enumerate().try_for_each(|(index, part)| {
            self.send(Method::POST, &format!("{path}?start={}&length={length}", index * size), kind, part)
        })
    }

    pub(super) fn delete(&self, path: &str) -> Result<(), ClientError> {
        self.send(Method::DELETE, path, JSON, &[])
    }

    fn send<T: DeserializeOwned>(&self, method: Method, path: &str, kind: &str, body: &[u8]) -> Result<T, ClientError> {
        let server = &self.server;
        let unreachable = |error: ureq::Error| ClientError::Unavailable(format!("cannot reach {server}: {error}"));
        let mut request = Request::builder().method(method).uri(format!("{server}/api/v1/{path}"));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.header("content-type", kind).body(body).map_err(|error| unreachable(error.into()))?;
        let mut response = self.agent.run(request).map_err(unreachable)?;
        let answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(unreachable)?;

        let status = response.status();
        if status.is_success() {
            return serde_json::from_slice(if answer.is_empty() { b"null" } else { &answer }).map_err(|error| {
                ClientError::Unavailable(format!("{server} does not answer as a warpdiff server does: {error}"))
            });
        }
        let advice = match status.as_u16() {
            413 => ": a proxy in front of it limits uploads (nginx's `client_max_body_size`)",
            _ => "",
        };
        let not_ours = |_| Problem::new(format!("{server} answered {status}{advice}"));
        let problem = serde_json::from_slice(&answer).map_or_else(not_ours, |refusal: Refusal| refusal.error);
        match status.as_u16() {
            408 | 500.. => Err(ClientError::Unavailable(problem.to_string())),
            // Not one of ours, which says when to come back: a proxy's.
            429 if problem.retry_after.is_none() => Err(ClientError::Unavailable(problem.to_string())),
            status => Err(ClientError::Refused { status, problem }),
        }
    }
}

fn to_json(body: &impl Serialize) -> Result<Vec<u8>, ClientError> {
    serde_json::to_vec(body).map_err(|error| ClientError::Unavailable(error.to_string()))
}
