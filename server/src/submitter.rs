//! Who asks for a run: for limits, for fair turns, and to let them cancel it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use base64::Engine as _;

use crate::error::{Error, Result};
use crate::{App, Role};

pub(crate) struct Submitter {
    /// An address, or a token's number.
    pub(crate) name: String,
    pub(crate) runs_per_hour: Option<u32>,
    pub(crate) max_queued: u32,
    pub(crate) has_token: bool,
}

impl FromRequestParts<Arc<App>> for Submitter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let settings = &app.settings;
        let max_queued = settings.max_queued;
        let refused = |message| Err(Error::new(StatusCode::UNAUTHORIZED, message));
        if let Some(offered) = offered_token(&parts.headers) {
            if let Some(token) = app.store.find_token(Role::Submit, offered.token()).await? {
                return Ok(Self { name: token.to_string(), runs_per_hour: None, max_queued, has_token: true });
            }
            // A password may be meant for a proxy in front of us.
            if settings.require_token || matches!(offered, Offered::Bearer(_)) {
                return refused("This token is unknown or revoked.");
            }
        }
        if settings.require_token {
            return refused(
                "This server runs repros only with a token from its operator. A browser takes it as the password, \
                 and `warpdiff submit` from WARPDIFF_TOKEN.",
            );
        }
        let ConnectInfo(peer) = ConnectInfo::<SocketAddr>::from_request_parts(parts, app).await?;
        let forwarded = forwarded_address(peer.ip().to_canonical(), &parts.headers, settings.proxies);
        let is_local = forwarded.is_none() && peer.ip().to_canonical().is_loopback();
        Ok(Self {
            name: network(forwarded.unwrap_or(peer.ip())).to_string(),
            runs_per_hour: Some(settings.runs_per_hour).filter(|&limit| limit > 0 && !is_local),
            max_queued,
            has_token: false,
        })
    }
}

pub(crate) enum Offered {
    Bearer(String),
    Password(String),
}

impl Offered {
    pub(crate) fn token(&self) -> &str {
        let (Self::Bearer(token) | Self::Password(token)) = self;
        token.trim()
    }
}

pub(crate) fn offered_token(headers: &HeaderMap) -> Option<Offered> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(Offered::Bearer(value.to_owned()));
    }
    let pair = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value).ok()?).ok()?;
    Some(Offered::Password(pair.split_once(':')?.1.to_owned()))
}

/// Each proxy appends the address that it saw; what stands before those is the client's own claim. A peer on loopback
/// counts as a proxy, or one on this machine would lift the limits for everyone.
fn forwarded_address(peer: IpAddr, headers: &HeaderMap, proxies: usize) -> Option<IpAddr> {
    let skipped = proxies.max(peer.is_loopback().into()).checked_sub(1)?;
    let lines = headers.get_all("x-forwarded-for").iter();
    let entry = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).rev().nth(skipped)?;
    let entry = String::from_utf8_lossy(entry.trim_ascii());
    let address = entry.parse().or_else(|_| entry.parse().map(|with_port: SocketAddr| with_port.ip()));
    Some(address.unwrap_or(Ipv6Addr::UNSPECIFIED.into()))
}

/// One subscriber has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proxy_is_believed_about_the_client() {
        let headers = HeaderMap::from_iter([(
            header::HeaderName::from_static("x-forwarded-for"),
            header::HeaderValue::from_static("192.0.2.1, 192.0.2.2:99,192.0.2.3"),
        )]);
        let seen = |peer: &str, proxies| {
            forwarded_address(peer.parse().unwrap(), &headers, proxies).map(|address| address.to_string())
        };
        assert_eq!(seen("198.51.100.1", 0), None);
        assert_eq!(seen("127.0.0.1", 0).unwrap(), "192.0.2.3");
        assert_eq!(seen("198.51.100.1", 2).unwrap(), "192.0.2.2");
        assert_eq!(network("2001:db8:1:2:3::4".parse().unwrap()).to_string(), "2001:db8:1:2::");
    }
}
