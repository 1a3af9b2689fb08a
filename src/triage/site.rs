//! Which GitHub we talk to, and so which addresses may be asked for anything.

use percent_encoding::percent_decode_str;
use url::{Host, Url};
use warpdiff_repro::ReproError;

const GITHUB: &str = "github.com";
const GITHUB_API: &str = "https://api.github.com";
/// Where github.com sends a request for an attachment.
const GITHUB_FILES: &str = "objects.githubusercontent.com";

#[derive(Clone)]
pub struct Site {
    web: Url,
    api: Url,
}

/// Its parts have only letters, digits and `-_.`, so they are safe in a path and in Markdown.
#[derive(Clone, Debug, PartialEq)]
pub struct IssueName {
    pub repository: String,
    pub number: u64,
}

impl IssueName {
    pub fn new(repository: &str, number: u64) -> Option<Self> {
        let is_name = |part: &str| {
            !["", ".", ".."].contains(&part) && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        let (owner, name) = repository.split_once('/')?;
        (is_name(owner) && is_name(name)).then(|| Self { repository: repository.to_owned(), number })
    }
}

/// An address that a token may go to: https, or this machine.
pub fn secure_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|why| format!("this is not an address: {why}"))?;
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match url.scheme() {
        _ if !url.username().is_empty() => Err("leave the user's name out of the address".to_owned()),
        "https" => Ok(url),
        "http" if is_local => Ok(url),
        _ => Err("give an https address".to_owned()),
    }
}

impl Site {
    pub fn new(web: Url, api: Option<Url>) -> Self {
        let usual = if web.host_str() == Some(GITHUB) { Url::parse(GITHUB_API) } else { web.join("/api/v3") };
        Self { api: api.or(usual.ok()).unwrap_or_else(|| web.clone()), web }
    }

    /// The issue must be on this site. Were the site taken from the issue's address, any link could collect the token.
    pub fn issue(&self, address: &str) -> Result<IssueName, ReproError> {
        let own = self.web.origin().ascii_serialization();
        let error = |why: String| ReproError::new("issue", why);
        let unknown = || error(format!("give an issue's address, such as {own}/OWNER/REPO/issues/12"));
        let url = Url::parse(address).map_err(|_| unknown())?;
        if url.origin() != self.web.origin() {
            return Err(error(format!("it is not on {own}; name a GitHub Enterprise Server with --github")));
        }
        match url.path().trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            [owner, name, "issues", number] => {
                number.parse().ok().and_then(|it| IssueName::new(&format!("{owner}/{name}"), it)).ok_or_else(unknown)
            }
            _ => Err(unknown()),
        }
    }

    pub fn page(&self, issue: &IssueName) -> String {
        format!("{}/{}/issues/{}", self.web.origin().ascii_serialization(), issue.repository, issue.number)
    }

    pub fn web(&self) -> &Url {
        &self.web
    }

    pub fn api(&self, path: &str) -> Url {
        let mut url = self.api.clone();
        url.set_path(&format!("{}/{path}", self.api.path().trim_end_matches('/')));
        url
    }

    pub fn is_api(&self, url: &Url) -> bool {
        url.origin() == self.api.origin() && url.username().is_empty()
    }

    /// The address and the name of a file that was uploaded to this site. None for any other link.
    pub fn attachment(&self, link: &str) -> Option<(Url, String)> {
        let url = Url::parse(link).ok()?;
        (url.origin() == self.web.origin() && url.username().is_empty() && url.query().is_none()).then_some(())?;
        let (["user-attachments", "files", id, name] | [_, _, "files", id, name]) =
            url.path_segments()?.collect::<Vec<_>>()[..]
        else {
            return None;
        };
        id.parse::<u64>().ok()?;
        let name = percent_decode_str(name).decode_utf8_lossy();
        let letter = |it: char| if it.is_alphanumeric() || "._-+".contains(it) { it } else { '_' };
        let name = name.trim_start_matches(['.', '-']).chars().map(letter).collect::<String>();
        (name.len() <= 200).then_some((url, name))
    }

    /// Whether a request for an attachment may be sent on to there. An Enterprise Server uses its own subdomains.
    pub fn keeps_files_at(&self, url: &Url) -> bool {
        let is_store = |host: &str| match self.web.host_str() {
            Some(GITHUB) => host == GITHUB_FILES,
            own => ["media.", "objects."].iter().any(|it| host.strip_prefix(it).is_some_and(|it| Some(it) == own)),
        };
        let is_elsewhere = url.scheme() == "https" && url.port().is_none() && url.host_str().is_some_and(is_store);
        url.username().is_empty() && (url.origin() == self.web.origin() || is_elsewhere)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These only read addresses. Nothing is sent.
    #[test]
    fn only_the_site_is_asked_for_issues_and_files() {
        let site = Site::new(secure_address("https://git.example").unwrap(), None);
        assert_eq!(site.api("user").as_str(), "https://git.example/api/v3/user");
        assert_eq!(site.issue("https://git.example/a/b.c/issues/7#issuecomment-1").ok(), IssueName::new("a/b.c", 7));
        for other in ["https://other.example/a/b/issues/7", "https://git.example/a/b/pull/7", "a/b#7"] {
            assert!(site.issue(other).is_err(), "{other}");
        }
        let name = |link: &str| site.attachment(link).map(|(_, name)| name);
        assert_eq!(name("https://git.example/user-attachments/files/1/my%20k.cu.txt").unwrap(), "my_k.cu.txt");
        assert_eq!(name("https://git.example/a/b/files/1/..%2Fk.zip").unwrap(), "_k.zip");
        for other in [
            "https://git.example.other.example/a/b/files/1/k.zip",
            "https://git.example@other.example/a/b/files/1/k.zip",
            "https://git.example/a/b/files/1/../../../settings.txt",
            "https://git.example:8443/a/b/files/1/k.zip",
        ] {
            assert_eq!(name(other), None, "{other}");
        }
        let follows = |url: &str| site.keeps_files_at(&Url::parse(url).unwrap());
        let stores = ["https://media.git.example/1", "http://media.git.example/1", "https://media.other.example/1"];
        assert_eq!(stores.map(follows), [true, false, false]);
        assert!(secure_address("http://git.example").is_err());
    }
}
