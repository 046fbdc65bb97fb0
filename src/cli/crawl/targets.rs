//! Telling URLs, lists and source files apart, opening the lists, and naming a source after them.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use super::settings::SettingArgs;
use crate::cli::exit::Error;
use crate::crawl::{NamedList, open_list};
use crate::model::text::{clip, hide_credentials};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::list::ListOptions;
use crate::source::{MAX_NAME_CHARS, Source, SourceFile};

#[derive(PartialEq)]
enum Target {
    Url(CanonicalUrl),
    Sitemap(CanonicalUrl),
    File(PathBuf),
    Stdin,
    Source(PathBuf),
}

pub struct Targets(Vec<Target>);

impl Targets {
    /// Classifies the arguments, and drops repeats. Also returns the source file among them, or else `fallback`.
    pub fn parse(
        arguments: &[OsString],
        sitemaps: &[String],
        flags: &SettingArgs,
        fallback: SourceFile,
    ) -> Result<(Self, SourceFile), Error> {
        let is_source = |path: &&Path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
                && !path.to_string_lossy().contains("://")
        };
        let (sources, others): (Vec<_>, Vec<_>) = arguments.iter().map(Path::new).partition(is_source);
        let mut file = match sources.as_slice() {
            [] => fallback,
            [path] => SourceFile::load(path).map_err(Error::Usage)?,
            _ => return Err(Error::Usage("a job has one source file; run a crawl for each".into())),
        };
        flags.apply_to_urls(&mut file.source);
        let mut targets: Vec<_> = sources.into_iter().map(|path| Target::Source(path.into())).collect();
        let others = others.into_iter().map(|path| Target::read(path, &file.source));
        let sitemaps = sitemaps.iter().map(|text| Target::sitemap(text, &file.source.scope.strip_params));
        for target in others.chain(sitemaps) {
            let target = target?;
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        Ok((Self(targets), file))
    }

    /// Whether there is a URL among the targets and no source file. Links are then followed by default.
    pub fn has_url(&self) -> bool {
        self.source_file().is_none() && self.0.iter().any(|target| matches!(target, Target::Url(_)))
    }

    pub fn source_file(&self) -> Option<PathBuf> {
        self.0.iter().find_map(|target| match target {
            Target::Source(path) => Some(path.clone()),
            _ => None,
        })
    }

    pub fn add_to(&self, file: &mut SourceFile) {
        for target in &self.0 {
            match target {
                Target::Url(url) => file.source.start.push(url.clone().into()),
                Target::Sitemap(url) => file.source.sitemaps.push(url.clone()),
                Target::File(path) => file.lists.push((path.clone(), ListOptions::default())),
                Target::Stdin | Target::Source(_) => {}
            }
        }
    }

    /// A name for the source. The same targets give the same name, in any order and from any working directory.
    pub fn name(&self, store: Option<&Path>) -> String {
        let home = store.and_then(|store| path::absolute(store).ok()?.parent()?.canonicalize().ok());
        let mut names: Vec<_> = self.0.iter().map(|target| target.name(home.as_deref())).collect();
        if names.is_empty() {
            // Only the Python package gives a source and no targets.
            return "python".into();
        }
        names.sort();
        let whole = names.join("\n");
        if names.len() == 1 && whole.chars().count() <= MAX_NAME_CHARS {
            return whole;
        }
        let hash = u128::from_be_bytes(Fingerprint::of(whole.as_bytes()).0) >> 80;
        let first = clip(names.first().map_or("", String::as_str), MAX_NAME_CHARS / 2);
        format!("{first}+{}-{hash:012x}", names.len() - 1)
    }

    /// Opens every list with the flags laid over its own options, and notes the columns that are kept.
    pub fn open_lists(&self, file: &mut SourceFile, flags: &ListOptions) -> Result<Vec<NamedList>, Error> {
        let mut inputs: Vec<_> =
            file.lists.iter().map(|(path, options)| (Some(path.as_path()), options.clone())).collect();
        if self.0.contains(&Target::Stdin) {
            inputs.push((None, ListOptions::default()));
        }
        let mut lists = Vec::new();
        for (path, own) in inputs {
            let keep = if flags.keep.is_empty() { own.keep } else { flags.keep.clone() };
            let options = ListOptions {
                column: flags.column.clone().or(own.column),
                keep,
                sheet: flags.sheet.clone().or(own.sheet),
                encoding: flags.encoding.clone().or(own.encoding),
            };
            lists.push(open_list(path, &options, &file.source).map_err(Error::Usage)?);
        }
        if lists.is_empty() && *flags != ListOptions::default() {
            return Err(Error::Usage(
                "--column, --keep, --sheet and --list-encoding are for lists, but none of the targets is a list".into(),
            ));
        }
        for list in &lists {
            file.source.keep(&list.kept);
        }
        Ok(lists)
    }
}

impl Target {
    fn read(path: &Path, source: &Source) -> Result<Self, Error> {
        let text = path.to_string_lossy();
        let refuse =
            |why: &dyn std::fmt::Display| Error::Usage(format!("cannot crawl {}: {why}", hide_credentials(&text)));
        let url = source.read_seed(text.trim());
        if text == "-" {
            Ok(Self::Stdin)
        } else if text.contains("://") {
            url.map(Self::Url).map_err(|error| refuse(&error))
        } else if path.exists() && !path.is_dir() {
            Ok(Self::File(path.into()))
        } else {
            let problem = if path.is_dir() { "it is a directory" } else { "there is no such file" };
            let remedy = format!("{problem}; if it is a URL, start it with https://");
            url.ok().filter(CanonicalUrl::has_real_host).map(Self::Url).ok_or_else(|| refuse(&remedy))
        }
    }

    fn sitemap(text: &str, strip_params: &[String]) -> Result<Self, Error> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::Usage(format!("cannot use --sitemap {}: {why}", hide_credentials(text)))
        };
        let url = CanonicalUrl::seed(text.trim(), strip_params).map_err(|error| refuse(&error))?;
        if !text.contains("://") && !url.has_real_host() {
            return Err(refuse(&"not a URL"));
        }
        Ok(Self::Sitemap(url))
    }

    /// Its part of the source's name. A file under `home`, the store's directory, is named relative to that.
    fn name(&self, home: Option<&Path>) -> String {
        match self {
            Self::Url(url) | Self::Sitemap(url) => url.to_string(),
            Self::Stdin => "stdin".into(),
            Self::File(path) | Self::Source(path) => {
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
