//! Telling URLs from lists, opening the lists, and naming a source after them.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};

use crate::cli::Error;
use crate::crawl::NamedList;
use crate::model::text::{clip, hide_credentials};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::list::List;

pub const MAX_NAME_CHARS: usize = 200;
/// Files that would be misread as plain lists.
const STRUCTURED: [&str; 9] = ["csv", "json", "jsonl", "ndjson", "ods", "toml", "tsv", "xlsx", "xml"];

#[derive(PartialEq)]
enum Target {
    Url(CanonicalUrl),
    File(PathBuf),
    Stdin,
}

pub struct Targets(Vec<Target>);

impl Targets {
    pub fn sort(arguments: &[OsString], strip_params: &[String]) -> Result<Self, Error> {
        let mut targets = Vec::new();
        for argument in arguments {
            let target = Target::read(argument.as_ref(), strip_params)?;
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        Ok(Self(targets))
    }

    pub fn urls(&self) -> Vec<CanonicalUrl> {
        self.0
            .iter()
            .filter_map(|target| if let Target::Url(url) = target { Some(url.clone()) } else { None })
            .collect()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .filter_map(|target| if let Target::File(path) = target { Some(path.clone()) } else { None })
            .collect()
    }

    /// The same for the same targets, in any order and from any working directory.
    pub fn name(&self, store: Option<&Path>) -> String {
        let home = store.and_then(|store| path::absolute(store).ok()?.parent()?.canonicalize().ok());
        let mut names: Vec<_> = self.0.iter().map(|target| target.name(home.as_deref())).collect();
        names.sort();
        let whole = names.join("\n");
        if names.len() == 1 && whole.chars().count() <= MAX_NAME_CHARS {
            return whole;
        }
        let hash = u128::from_be_bytes(Fingerprint::of(whole.as_bytes()).0) >> 80;
        let first = clip(names.first().map_or("", String::as_str), MAX_NAME_CHARS / 2);
        format!("{first}+{}-{hash:012x}", names.len() - 1)
    }

    /// Reads as far as each list's first entry, so that one which is empty or unreadable is refused now.
    pub fn open_lists(&self, strip_params: &[String]) -> Result<Vec<NamedList>, Error> {
        let mut lists = Vec::new();
        for target in &self.0 {
            let (name, list) = match target {
                Target::Url(_) => continue,
                Target::File(path) => {
                    (path.display().to_string(), File::open(path).and_then(|file| List::new(file, strip_params.into())))
                }
                Target::Stdin => {
                    if io::stdin().is_terminal() {
                        tracing::info!("type URLs, one to a line, and end with Ctrl-D");
                    }
                    ("stdin".into(), List::new(io::stdin(), strip_params.into()))
                }
            };
            let unreadable = |error: &io::Error| Error::Usage(format!("cannot read {name}: {error}"));
            let mut lines = list.map_err(|error| unreadable(&error))?.peekable();
            match lines.peek() {
                None => return Err(Error::Usage(format!("{name} holds no URLs; put one on each line"))),
                Some(Err(error)) => return Err(unreadable(error)),
                Some(Ok(_)) => lists.push(NamedList { name, lines }),
            }
        }
        Ok(lists)
    }
}

impl Target {
    fn read(path: &Path, strip_params: &[String]) -> Result<Self, Error> {
        let text = path.to_string_lossy();
        let refuse =
            |why: &dyn std::fmt::Display| Error::Usage(format!("cannot crawl {}: {why}", hide_credentials(&text)));
        let url = CanonicalUrl::typed(text.trim(), strip_params);
        if text == "-" {
            Ok(Self::Stdin)
        } else if text.contains("://") {
            url.map(Self::Url).map_err(|error| refuse(&error))
        } else if path.exists() && !path.is_dir() {
            let name = text.to_ascii_lowercase();
            match name.trim_end_matches(".gz").rsplit_once('.').filter(|(_, extension)| STRUCTURED.contains(extension))
            {
                Some((_, extension)) => {
                    Err(refuse(&format!("a list is plain text with one URL to a line, not .{extension}")))
                }
                None => Ok(Self::File(path.into())),
            }
        } else {
            let problem = if path.is_dir() { "it is a directory" } else { "there is no such file" };
            let remedy = format!("{problem}; if it is a URL, start it with https://");
            url.ok().filter(has_real_host).map(Self::Url).ok_or_else(|| refuse(&remedy))
        }
    }

    fn name(&self, home: Option<&Path>) -> String {
        match self {
            Self::Url(url) => url.to_string(),
            Self::Stdin => "stdin".into(),
            Self::File(path) => {
                // A list may be a link that is pointed elsewhere each day, so only its directory is resolved.
                let absolute = path::absolute(path).unwrap_or_else(|_| path.clone());
                let resolved = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
                let path = if path.is_file() { resolved().unwrap_or(absolute) } else { absolute };
                let name = home.and_then(|home| path.strip_prefix(home).ok()).unwrap_or(&path).display().to_string();
                if name.parse::<i64>().is_ok() { format!("./{name}") } else { name }
            }
        }
    }
}

/// `urls.txt` is a well-formed host name too.
fn has_real_host(url: &CanonicalUrl) -> bool {
    let is_known = |name: &str| psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known());
    url.as_url().domain().is_none_or(|name| is_known(name) || crate::model::address::is_under(name, "localhost"))
}
