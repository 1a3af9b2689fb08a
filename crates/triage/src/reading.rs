//! Finds the repros in a thread. A post may give one in its text, as several named listings, or as attachments.

use serde_json::Value;
use warpdiff_paste::{complete, import, import_files};
use warpdiff_repro::{Digest, Files, Repro};
use warpdiff_syntax::cpp::defines_main;

use crate::environment::Environment;
use crate::thread::{Post, Thread, extension, fenced_lines, is_archive, is_source};

/// Of a long thread, the first and the last posts that hold code are read.
const POSTS_AT_EACH_END: usize = 12;
/// No further archive is unpacked once the repros that were found hold this much.
const MAX_HELD_BYTES: usize = 256 << 20;
const CODE_WORDS: [&str; 7] = ["```", "~~~", "global", "import ", ".entry", "main(", "/clientstate/"];

/// One way to run the report.
pub(crate) struct Version {
    pub post: usize,
    /// The one that holds its source.
    pub attachment: Option<String>,
    pub repro: Repro,
}

/// What a thread holds, before anything is run.
pub struct Reading<'a> {
    pub(crate) thread: &'a Thread,
    /// The posts that may hold code.
    pub(crate) posts: Vec<usize>,
    pub(crate) versions: Vec<Version>,
    /// Attachments that were not fetched or hold no repro: the post, the name and why.
    pub(crate) unread: Vec<(usize, String, String)>,
}

impl<'a> Reading<'a> {
    pub fn of(thread: &'a Thread) -> Self {
        let has_code = |at: &usize| {
            let post = &thread.posts[*at];
            !post.attachments.is_empty() || CODE_WORDS.iter().any(|word| post.text().contains(word))
        };
        let mut posts: Vec<usize> = (0..thread.posts.len()).filter(has_code).collect();
        if posts.len() > 2 * POSTS_AT_EACH_END {
            posts.drain(POSTS_AT_EACH_END..posts.len() - POSTS_AT_EACH_END);
        }
        let mut reading = Self { thread, posts: posts.clone(), versions: Vec::new(), unread: Vec::new() };
        for post in posts {
            let (attached, written) = (reading.attached(post), reading.written(post));
            // Beside an attachment, a kernel in the text is an excerpt.
            let is_whole = written.as_ref().is_some_and(|version| version.repro.is_program());
            let ordered = if is_whole { [written, attached] } else { [attached, written] };
            reading.versions.extend(ordered.into_iter().flatten());
        }
        reading
    }

    /// It changes whenever the answer may: not for a comment that only says thanks. `settings` are the caller's.
    pub fn digest(&self, settings: &str) -> Digest {
        let mut parts = vec![env!("CARGO_PKG_VERSION").to_owned(), settings.to_owned()];
        for at in std::iter::once(0).chain(self.posts.iter().copied()) {
            let post = &self.thread.posts[at];
            let attachments = post.attachments.iter().map(|it| it.contents.as_ref().map(|bytes| Digest::of(bytes)));
            parts.push(format!("{:?}", (post.text(), attachments.collect::<Vec<_>>(), self.environment(at).line())));
        }
        Digest::of(format!("{parts:?}").as_bytes())
    }

    pub(crate) fn is_reporters(&self, post: usize) -> bool {
        self.thread.posts[post].author == self.thread.posts[0].author
    }

    /// What the author of a post says, anywhere in the thread, that they ran on. Failing that, what the reporter says.
    pub(crate) fn environment(&self, post: usize) -> Environment {
        let of = |post: usize| {
            let posts = &self.thread.posts;
            Environment::of(posts.iter().filter(|it| it.author == posts[post].author).take(2 * POSTS_AT_EACH_END))
        };
        Some(of(post)).filter(|own| *own != Environment::default()).unwrap_or_else(|| of(0))
    }

    fn attached(&mut self, at: usize) -> Option<Version> {
        let post = &self.thread.posts[at];
        let held: usize = self.versions.iter().flat_map(|it| it.repro.files().values()).map(|file| file.len()).sum();
        let mut unread = |name: &str, why: String| self.unread.push((at, name.to_owned(), why));
        let (mut found, mut sources) = (None, Files::new());
        for attachment in &post.attachments {
            let name = attachment.file_name();
            match &attachment.contents {
                Err(why) => unread(name, why.clone()),
                Ok(_) if is_archive(name) && held > MAX_HELD_BYTES => {
                    unread(name, "earlier archives are too large".into())
                }
                Ok(bytes) if is_archive(name) && found.is_none() => match import(name, bytes) {
                    Ok(repro) => found = Some((name.to_owned(), repro)),
                    Err(why) => unread(name, why.message),
                },
                Ok(bytes) if is_source(name) || name == "repro.toml" => {
                    drop(sources.insert(name.to_owned(), bytes.clone()))
                }
                Ok(_) => {}
            }
        }
        let of_sources = || {
            let is_header = |name: &String| ["h", "hpp", "cuh"].contains(&&*extension(name));
            let first = sources.keys().find(|name| !is_header(name))?.clone();
            let text: String = sources.values().map(|bytes| bytes.text()).collect();
            let files = self.companions(at, &text).into_iter().chain(sources.clone()).collect();
            Some(import_files(files).map(|repro| (repro.source_name().to_owned(), repro)).map_err(|why| (first, why)))
        };
        // A source under any name, such as `kernel.txt`.
        let of_text = || {
            let texts = post.attachments.iter().filter(|it| ["txt", "md"].contains(&&*extension(it.file_name())));
            let mut texts = texts.filter_map(|it| Some((it, it.contents.as_ref().ok()?)));
            texts.find_map(|(attachment, bytes)| {
                let repro = import("", bytes).ok().filter(|_| !bytes.text().contains("Traceback (most recent"))?;
                Some(Ok((attachment.name.clone(), repro)))
            })
        };
        match found.map(Ok).or_else(of_sources).or_else(of_text)? {
            Ok((name, repro)) => Some(self.version(at, Some(name), repro)),
            Err((name, why)) => {
                self.unread.push((at, name, why.message));
                None
            }
        }
    }

    fn written(&self, at: usize) -> Option<Version> {
        let post = &self.thread.posts[at];
        let mut companions = self.companions(at, post.text());
        if let Some(repro) = is_project(post).then(|| import_files(companions.clone()).ok()).flatten() {
            return Some(self.version(at, None, repro));
        }
        // A listing that is a file of its own must not be taken into the source as well.
        let is_used = |name: &str| {
            let stem = name.strip_suffix(".py");
            let uses = |line: &str| match (warpdiff_syntax::cpp::includes::Include::on(line), stem) {
                (Some(include), _) => include.name == name,
                (_, Some(stem)) => {
                    matches!(line.split_whitespace().collect::<Vec<_>>()[..], ["from" | "import", it, ..] if it == stem)
                }
                _ => {
                    !is_source(name) && [format!("\"{name}\""), format!("'{name}'")].iter().any(|it| line.contains(it))
                }
            };
            post.text().lines().any(uses)
        };
        companions.retain(|name, _| is_used(name));
        let apart: Vec<u32> = post
            .named_listings()
            .iter()
            .filter(|(name, _)| companions.contains_key(name))
            .map(|(_, it)| it.line)
            .collect();
        let lines = post.text().split('\n').zip(fenced_lines(post.text(), |listing| apart.contains(&listing.line)));
        let text: Vec<&str> = lines.map(|(line, is_apart)| if is_apart { "" } else { line }).collect();
        let repro = warpdiff_paste::import_with("", text.join("\n").as_bytes(), companions).ok()?;
        Some(self.version(at, None, repro))
    }

    /// The files that a text names, from its own post or another by the same author: the nearest before, or else after.
    fn companions(&self, at: usize, text: &str) -> Files {
        let posts = &self.thread.posts;
        let mut order: Vec<usize> =
            self.posts.iter().copied().filter(|&it| posts[it].author == posts[at].author).collect();
        order.sort_by_key(|&it| std::cmp::Reverse((it > at, it.abs_diff(at))));
        let is_named = |name: &str| text.contains(name.strip_suffix(".py").unwrap_or(name));
        order.into_iter().flat_map(|it| posts[it].files()).filter(|(name, _)| is_named(name)).collect()
    }

    fn version(&self, post: usize, attachment: Option<String>, repro: Repro) -> Version {
        let title: String = self.thread.title.chars().take(200).collect();
        let reported = Some(self.environment(post).line()).filter(|line| !line.is_empty());
        let fields =
            [("title", Some(title)), ("link", Some(self.thread.posts[post].url.clone())), ("reported_on", reported)];
        let fields = fields.into_iter().filter_map(|(key, value)| Some((key, Value::from(value?))));
        Version { post, attachment, repro: with_fields(&repro, fields) }
    }
}

/// Whether its named listings are the files of one repro, and not versions of one file.
fn is_project(post: &Post) -> bool {
    let named = post.named_listings();
    let units: Vec<_> =
        named.iter().filter(|(name, _)| ["cu", "cpp", "cc", "c"].contains(&&*extension(name))).collect();
    let mains = units.iter().filter(|(_, listing)| defines_main(&listing.text)).count();
    let is_split = mains == 1 && units.iter().any(|(name, _)| *name != units[0].0);
    is_split || named.iter().any(|(name, _)| name == "repro.toml")
}

/// The repro as it is, if it cannot take them.
pub(crate) fn with_fields<'a>(repro: &Repro, changes: impl IntoIterator<Item = (&'a str, Value)>) -> Repro {
    let mut fields = repro.fields().clone();
    fields.extend(changes.into_iter().map(|(key, value)| (key.to_owned(), value)));
    Repro::new(fields.into(), Files::clone(repro.files()))
        .and_then(|it| complete(&it))
        .unwrap_or_else(|_| repro.clone())
}
