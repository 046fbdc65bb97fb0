//! Reading a source file: from TOML to validated settings, with errors that point at the line.
//!
//! `reader` wraps the TOML values with their positions. Each section's file declares its keys, in the terms of `keys`,
//! and reads them. A key that is unknown or would have no effect is refused. Reading stops at the first error, which is
//! shown with its line unless that may hold a secret.

mod actions;
mod archive;
mod conditions;
mod defaults;
mod fields;
mod keys;
mod login;
mod next;
mod notify;
mod reader;
mod rules;
mod saved_files;
mod schema;
mod seeds;
mod selectors;
mod settings;
mod source_file;
mod watch;

use std::io;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::mask::mask_keys;
use crate::parse::user_text;
use crate::source::saved_files::Files;
use keys::ValueType::{List, Text, TextOrTable};
use keys::{Key, TEXTS, ValueType, key};
use reader::{Item, Problem, Result};

pub use defaults::{defaults_beside, source_files_in};
pub use fields::feed_fields;
pub use notify::signing_keys;
pub use reader::unknown;
pub use settings::{parse_encoding, read_certificates};
pub use source_file::SourceFile;
pub use watch::web_address;

const MAX_BYTES: u64 = 8 << 20;
pub const MAX_NAME_CHARS: usize = 200;

const KEYS: &[Key] = &[
    key("name", Text, "The source's name. By default, the file's name without its extension."),
    key("start", List(&TextOrTable(seeds::START)), "The URLs to start from."),
    key("lists", List(&TextOrTable(seeds::LIST)), "Files that list URLs: text, CSV, JSON or xlsx."),
    key("sitemaps", TEXTS, "The URLs of sitemaps, or of a robots.txt that names them."),
    key("scope", ValueType::Table(settings::SCOPE), "Which links to follow."),
    key("fetch", ValueType::Table(settings::FETCH), "How pages are requested."),
    key("login", ValueType::Table(login::LOGIN), "How to sign in to your own account."),
    key("retry", ValueType::Table(settings::RETRY), "When a failed request is tried again."),
    key("verify", ValueType::Table(settings::VERIFY), "What a job must meet to be verified."),
    key("page", List(&ValueType::Table(rules::RULE)), "Rules, which check pages and take records and links from them."),
    key("schedule", ValueType::Table(watch::SCHEDULE), "When the source runs."),
    key("watch", ValueType::Table(watch::WATCH), "Makes the source a monitor, which reports what has changed."),
    key("notify", List(&ValueType::Table(notify::NOTIFY)), "Where alerts go."),
    key("archive", ValueType::Table(archive::ARCHIVE), "Keeps every response in WARC files."),
    key("files", ValueType::Table(saved_files::FILES), "Saves documents, pictures or articles in a folder."),
];

/// The JSON Schema of a source file.
pub fn json_schema() -> serde_json::Value {
    schema::document(KEYS)
}

impl SourceFile {
    /// Reads and validates a file, over the defaults of its folder. The error is several lines, ready to show.
    pub fn load(path: &Path) -> std::result::Result<Self, String> {
        let shown = path.display().to_string();
        let text = read_text(path)?;
        let directory =
            std::path::absolute(path).map_err(|error| format!("cannot read {shown}: {error}"))?.with_file_name("");
        let mut file = match defaults_beside(path).filter(|defaults| defaults.exists()) {
            Some(defaults) => Self::over_defaults(&text, &defaults, &directory, &shown)?,
            None => Self::of_text(&text, &directory, &shown)?,
        };
        if file.name.is_none() {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            file.name = Some(parse_name(&stem).map_err(|why| format!("{shown} needs a `name`, since {why}"))?);
        }
        Ok(file)
    }

    /// Reads a source from text. Paths are relative to `directory`, and `shown` is the file's name in errors.
    pub fn of_text(text: &str, directory: &Path, shown: &str) -> std::result::Result<Self, String> {
        parse_toml(text)
            .and_then(|document| Self::read(document, directory))
            .map_err(|problem| render(&problem, text, shown))
    }

    fn over_defaults(text: &str, defaults: &Path, directory: &Path, shown: &str) -> std::result::Result<Self, String> {
        let shared = read_text(defaults)?;
        // The padding gives the two files different positions, so that a problem's tells which file it is in.
        let offset = text.len() + 1;
        let padded = format!("{}\n{shared}", " ".repeat(text.len()));
        let read = || {
            let mut document = parse_toml(text)?;
            defaults::apply(&mut document, parse_toml(&padded)?)?;
            Self::read(document, directory)
        };
        read().map_err(|problem| match problem.span.start.checked_sub(offset) {
            None => render(&problem, text, shown),
            Some(start) => {
                let message = format!("{}, as a default for {shown}", problem.message);
                let problem = Problem { span: start..problem.span.end - offset, message };
                render(&problem, &shared, &defaults.display().to_string())
            }
        })
    }

    fn read(document: DeTable<'_>, directory: &Path) -> Result<Self> {
        let document = Spanned::new(0..0, DeValue::Table(document));
        let top = Item::root(&document, KEYS).table()?;
        let mut file = Self { name: top.get("name", |name| name.read(parse_name))?, ..Self::default() };
        settings::read(top, directory, &mut file)?;
        file.source.archive = top.get("archive", |item| archive::read(item, directory))?;
        file.source.rules = rules::read(top, directory, file.source.fetch.browser)?;
        file.source.files = top.get("files", |item| saved_files::read(item, directory))?;
        if file.source.has_file_fields() {
            file.source.files.get_or_insert_with(|| Files::new(&directory.join(Files::DEFAULT_DIR)));
        }
        // Seeds come after the rules, since only a page that is rendered can have a route.
        seeds::read(top, directory, &mut file)?;
        file.source.login = top.get("login", |item| login::read(item, directory, &mut file.source))?;
        if !file.source.needs_browser()
            && let Some(fetch) = top.item("fetch")
        {
            fetch.table()?.forbid(&["wait_for", "tabs", "chromium"], "needs `browser = true`")?;
        }
        watch::read(top, directory, &mut file.source)?;
        file.source.notify = notify::read(top, directory, &file)?;
        Ok(file)
    }
}

fn read_text(path: &Path) -> std::result::Result<String, String> {
    let shown = path.display();
    let text = user_text::read(path, MAX_BYTES).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => {
            format!("{shown} is over 8 MiB; put its URLs in a list, and name that in `lists`")
        }
        _ => format!("cannot read {shown}: {error}"),
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn parse_toml(text: &str) -> Result<DeTable<'_>> {
    DeTable::parse(text).map(Spanned::into_inner).map_err(|error| Problem {
        span: error.span().unwrap_or(0..0),
        message: format!("a source file must be TOML: {}", error.message()),
    })
}

pub fn parse_name(text: &str) -> std::result::Result<String, &'static str> {
    if text.trim().is_empty() || text.contains(char::is_control) || text.chars().count() > MAX_NAME_CHARS {
        Err("a name must be visible text, of at most 200 characters")
    } else if text.parse::<i64>().is_ok() {
        Err("a number would be taken for a job's id; add a letter")
    } else {
        Ok(text.into())
    }
}

/// Formats an error with its file and line number, and the line itself if that is safe to quote.
fn render(Problem { span, message }: &Problem, text: &str, path: &str) -> String {
    let start = text.floor_char_boundary(span.start);
    let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
    let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
    let number = text[..start].matches('\n').count() + 1;
    let line = &text[line_start..line_end];
    if may_hold_secret(&text[..line_end], line) {
        return format!("{message}\n --> {path}:{number}");
    }
    let marked = AnnotationKind::Primary
        .span(start - line_start..text.floor_char_boundary(span.end).clamp(start, line_end) - line_start);
    let snippet = Snippet::source(line).line_start(number).path(path).annotation(marked);
    Renderer::plain().render(&[Level::ERROR.no_name().primary_title(message).element(snippet)])
}

/// Whether a line is better not quoted. `so_far` is the file up to its end.
fn may_hold_secret(so_far: &str, line: &str) -> bool {
    let section = so_far.lines().rev().find(|line| line.trim_start().starts_with('[')).unwrap_or("");
    let lower = line.to_ascii_lowercase();
    // A long line is quoted only in part, so a key's value could appear without its name.
    mask_keys(line) != line
        || section.contains("headers")
        || section.contains("login") && !lower.trim_start().starts_with("url")
        || lower.contains("token_command")
        || section.contains("notify") && ["command", "body"].iter().any(|key| lower.contains(key))
        || line.split("://").skip(1).any(|rest| rest.split('"').next().is_some_and(|url| url.contains('@')))
        || [
            "headers",
            "proxy",
            "authorization",
            "bearer",
            "cookie\"",
            "secret",
            "webhook",
            "heartbeat",
            "smtp",
            "passw",
            "login.",
            "login =",
        ]
        .iter()
        .any(|word| lower.contains(word))
}
