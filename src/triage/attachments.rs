//! Downloads the files that were uploaded to a thread. No token is sent, and no other link is followed.

use std::time::Duration;

use url::Url;
use warpdiff_repro::Bytes;
use warpdiff_triage::{Attachment, Thread, is_readable_attachment};

use super::site::Site;

const MAX_FILES: usize = 16;
/// GitHub's own limit on an upload.
const MAX_FILE_BYTES: u64 = 25 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const FILE_TIME: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;
const PRIVATE: &str = "it is gone, or belongs to a private repository, whose files GitHub gives only to a browser";

/// The reporter's files come first, so that nobody else can use up the limits.
pub fn fetch(site: &Site, thread: &mut Thread) {
    let config = warpdiff_worker::fleet::http_config(site.web().host_str().unwrap_or_default());
    let agent: ureq::Agent = config.timeout_global(Some(FILE_TIME)).build().into();
    let reporter = thread.posts[0].author.clone();
    let mut posts: Vec<_> = thread.posts.iter_mut().collect();
    posts.sort_by_key(|post| (post.author != reporter, !post.is_maintainer));
    let (mut files, mut room) = (0, MAX_TOTAL_BYTES);
    for post in posts {
        let links = post.links().into_iter().filter_map(|link| site.attachment(link));
        let wanted: Vec<_> = links.filter(|(_, name)| is_readable_attachment(name)).take(MAX_FILES + 1).collect();
        for (url, name) in wanted {
            files += 1;
            let contents = match files {
                ..=MAX_FILES => download(&agent, site, url, room.min(MAX_FILE_BYTES)),
                _ => Err(format!("only {MAX_FILES} attachments of a thread are fetched")),
            };
            room -= contents.as_ref().map_or(0, |bytes| bytes.len() as u64);
            post.attachments.push(Attachment { name, contents });
        }
    }
}

fn download(agent: &ureq::Agent, site: &Site, mut url: Url, most_bytes: u64) -> Result<Bytes, String> {
    let too_large = || {
        format!("a file may have {} MiB, and a thread's {} MiB together", MAX_FILE_BYTES >> 20, MAX_TOTAL_BYTES >> 20)
    };
    // The error itself may quote a signed address.
    let failure = |error: ureq::Error| match error {
        ureq::Error::BodyExceedsLimit(_) => too_large(),
        ureq::Error::Timeout(_) => format!("it did not arrive within {} s", FILE_TIME.as_secs()),
        _ => "the download failed".to_owned(),
    };
    for _ in 0..=MAX_REDIRECTS {
        let mut response = agent.get(url.as_str()).call().map_err(failure)?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        match response.status().as_u16() {
            300..=399 => {
                let next = header("location").and_then(|location| url.join(location).ok());
                url = next.filter(|next| site.keeps_files_at(next)).ok_or("it is kept on another site")?;
            }
            // That is the page that asks a visitor to sign in.
            200 if header("content-type").is_some_and(|kind| kind.starts_with("text/html")) => {
                return Err(PRIVATE.into());
            }
            200 if response.body().content_length().is_some_and(|bytes| bytes > most_bytes) => return Err(too_large()),
            200 => {
                let bytes = response.body_mut().with_config().limit(most_bytes + 1).read_to_vec().map_err(failure)?;
                return if bytes.len() as u64 > most_bytes { Err(too_large()) } else { Ok(bytes.into()) };
            }
            401 | 403 | 404 => return Err(PRIVATE.into()),
            status => return Err(format!("GitHub answered {status}")),
        }
    }
    Err("it is redirected too often".to_owned())
}
