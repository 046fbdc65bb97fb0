//! Opening a source's lists and cookies, and seeding an unattended job from them.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::Path;

use ring::digest;

use super::seeder::{NamedList, SeedError, seed_now};
use crate::extract::SUMMARY_FIELDS;
use crate::fetch::{CookieFile, zone_of};
use crate::model::JobId;
use crate::model::url::Fingerprint;
use crate::model::verdict::BadLines;
use crate::parse::list::{List, ListOptions};
use crate::source::{Definition, Inputs, Source, SourceFile};
use crate::store::{self, DbError, Store};

/// The files that a source names, opened.
pub struct InputFiles {
    pub lists: Vec<NamedList>,
    pub cookies: Option<CookieFile>,
}

impl InputFiles {
    pub fn open(Definition { source, inputs, .. }: &Definition) -> Result<Self, String> {
        // Opening a pipe may block for ever, and it could be read only once.
        let mut paths = inputs.lists.iter().map(|(path, _)| path).chain(&inputs.cookies);
        if let Some(pipe) = paths.find(|path| path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())) {
            return Err(format!(
                "{} is a pipe or a device; a source that runs unattended needs a plain file",
                pipe.display()
            ));
        }
        Ok(Self {
            lists: inputs
                .lists
                .iter()
                .map(|(path, options)| open_list(Some(path), options, source))
                .collect::<Result<_, _>>()?,
            cookies: inputs.cookies.as_deref().map(CookieFile::read).transpose()?,
        })
    }
}

/// Reads a source file, and tries the files that it names.
pub fn load_definition(path: &Path) -> Result<Definition, String> {
    definition_of(SourceFile::load(path)?)
}

/// Makes a definition of a source that has been read, and tries the files that it names.
pub fn definition_of(SourceFile { name, mut source, lists, cookies }: SourceFile) -> Result<Definition, String> {
    source.trust_private_hosts(None, zone_of);
    let mut definition = Definition { name: name.unwrap_or_default(), source, inputs: Inputs { lists, cookies } };
    let files = InputFiles::open(&definition)?;
    for list in &files.lists {
        definition.source.keep(&list.kept);
    }
    Ok(definition)
}

/// Seeds a job that no user is watching. A file that cannot be read degrades the job, so that it is noticed.
pub fn seed_unattended(store: &mut Store, definition: &Definition, job: JobId) -> store::Result<()> {
    let problem = match InputFiles::open(definition) {
        Ok(InputFiles { lists, cookies }) => {
            let imported = match &cookies {
                Some(file) => store.import_cookies(&definition.name, file).map_err(SeedError::Store),
                None => Ok(()),
            };
            match imported.and_then(|()| seed_now(store, job, &definition.source, lists)) {
                Ok(()) => return Ok(()),
                Err(SeedError::Store(error)) if !matches!(error.cause, DbError::CookiesExpired(_)) => {
                    return Err(error);
                }
                Err(error) => error.to_string(),
            }
        }
        Err(problem) => problem,
    };
    store.finish_seeding(job, &BadLines { count: 1, first: Some(problem) }, None)
}

/// Opens a list from a file or stdin. It reads the first entry, so that an empty or unreadable list is refused now.
pub fn open_list(path: Option<&Path>, options: &ListOptions, source: &Source) -> Result<NamedList, String> {
    let name = path.map_or("stdin".into(), |path| path.display().to_string());
    if path.is_none() && io::stdin().is_terminal() {
        tracing::info!("type URLs, one to a line, and end with Ctrl-D");
    }
    let mut version = None;
    let list = match path {
        Some(path) => File::open(path).and_then(|mut file| {
            if file.metadata()?.is_file() {
                version = Some(version_of(&mut file, options, source)?);
            }
            read_list(file, &name, options, source)
        }),
        None => read_list(io::stdin(), "", options, source),
    };
    named_list(name, list, version, source)
}

/// Opens a list that is in memory. It is treated like a file, so a job drops the entries that a later version lacks.
pub fn open_list_text(name: &str, text: String, source: &Source) -> Result<NamedList, String> {
    let options = ListOptions::default();
    let mut input = io::Cursor::new(text);
    let version = version_of(&mut input, &options, source).map_err(|error| format!("cannot read {name}: {error}"))?;
    named_list(name.into(), read_list(input, "", &options, source), Some(version), source)
}

fn read_list(
    input: impl Read + Send + 'static,
    name: &str,
    options: &ListOptions,
    source: &Source,
) -> io::Result<List> {
    let source = source.clone();
    List::open(input, name, options, move |text| source.read_seed(text))
}

fn named_list(
    name: String,
    list: io::Result<List>,
    version: Option<Fingerprint>,
    source: &Source,
) -> Result<NamedList, String> {
    let unreadable = |error: &io::Error| format!("cannot read {name}: {error}");
    let mut lines = list.map_err(|error| unreadable(&error))?.peekable();
    match lines.peek() {
        None => Err(format!("{name} holds no URLs; put one on each line")),
        Some(Err(error)) => Err(unreadable(error)),
        Some(Ok(first)) => {
            let kept = first.data.keys().map(|name| column_name(name, source)).collect();
            Ok(NamedList { name, kept, lines, version })
        }
    }
}

/// Computes [`NamedList::version`], and rewinds the file.
fn version_of(file: &mut (impl Read + Seek), options: &ListOptions, source: &Source) -> io::Result<Fingerprint> {
    let mut hash = digest::Context::new(&digest::SHA256);
    hash.update(serde_json::json!([options, source.scope.strip_params]).to_string().as_bytes());
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..read]);
    }
    file.rewind()?;
    Ok(Fingerprint::of(hash.finish().as_ref()))
}

/// What one of the user's own columns is called in records, where it must not clash with a field.
pub fn column_name(name: &str, source: &Source) -> String {
    let is_field = source.declared_fields().any(|field| field.name == name);
    let is_taken = name.starts_with('_') || is_field || source.rules.is_empty() && SUMMARY_FIELDS.contains(&name);
    if is_taken { format!("input_{name}") } else { name.into() }
}
