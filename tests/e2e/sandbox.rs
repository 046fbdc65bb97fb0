//! A temporary directory with its own store, and helpers to run holdfast there and read the results.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, Hit, Process, Reply, Schema, Site, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_holdfast");

pub struct Sandbox {
    directory: TempDir,
    /// The store's URL, or `None` for the default SQLite file in the directory.
    db: Option<String>,
    schema: Option<Schema>,
}

impl Sandbox {
    pub fn on_sqlite() -> Self {
        Self { directory: TempDir::new().unwrap(), db: None, schema: None }
    }

    pub fn on_postgres() -> Self {
        let schema = Schema::default();
        Self { db: Some(schema.url()), schema: Some(schema), ..Self::on_sqlite() }
    }

    pub fn on(url: String) -> Self {
        Self { db: Some(url), ..Self::on_sqlite() }
    }

    /// Gives the sandbox a new, empty directory on another disk.
    pub fn moved_to(self, disk: &Path) -> Self {
        Self { directory: TempDir::new_in(disk).unwrap(), ..self }
    }

    pub fn is_on_postgres(&self) -> bool {
        self.db.is_some()
    }

    /// The size of a random trial, which is `size` on SQLite. PostgreSQL costs much more for each step, and gets less.
    pub fn scaled(&self, size: usize) -> usize {
        if self.is_on_postgres() { size * 2 / 5 } else { size }
    }

    /// Fills the store from a fixture in `tests/fixtures`.
    pub fn restore(&self, fixture: &str) {
        let unpack = |name| {
            let file = File::open(format!("{}/tests/fixtures/{fixture}/{name}", env!("CARGO_MANIFEST_DIR")));
            let mut bytes = Vec::new();
            flate2::read::GzDecoder::new(file.unwrap()).read_to_end(&mut bytes).map(|_| bytes).unwrap()
        };
        match &self.schema {
            Some(schema) => self.execute(
                &String::from_utf8(unpack("postgres.sql.gz")).unwrap().replace("fixture_schema", schema.name()),
            ),
            None => self.write("holdfast.db", unpack("sqlite.db.gz")),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `s.toml`, which starts from one URL and retries at once.
    pub fn source(&self, start: &str, rest: &str) {
        self.write("s.toml", format!("start = ['{start}']\nretry.backoff = ['10ms', '10ms']\n{rest}"));
    }

    /// Writes `urls.txt`.
    pub fn list(&self, urls: impl IntoIterator<Item = String>) {
        self.write("urls.txt", urls.into_iter().map(|url| url + "\n").collect::<String>());
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.directory.path()).unwrap();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
    }

    pub fn files_beside_the_store(&self) -> Vec<String> {
        self.files().into_iter().filter(|name| name != "holdfast.db").collect()
    }

    pub fn store_holds(&self, secret: &str) -> bool {
        let content = self.content();
        assert!(content.contains("per_host"), "the settings are not where they were looked for");
        content.contains(secret)
    }

    /// All that the store holds: every row, or every byte of its file and its log.
    pub fn content(&self) -> String {
        match &self.schema {
            Some(schema) => schema.query("SELECT schema_to_xml(current_schema(), true, true, '')").concat(),
            None => ["holdfast.db", "holdfast.db-wal"]
                .map(|name| String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into_owned())
                .concat(),
        }
    }

    /// Runs SQL directly on the store, without going through holdfast.
    pub fn execute(&self, sql: &str) {
        match &self.schema {
            Some(schema) => drop(schema.query(sql)),
            None => rusqlite::Connection::open(self.path("holdfast.db")).unwrap().execute_batch(sql).unwrap(),
        }
    }

    /// Stops a process at a moment when it holds a write lock.
    pub fn freeze_in_a_write(&self, process: &Process) {
        let is_locked = || {
            let Some(schema) = &self.schema else {
                let file = rusqlite::Connection::open(self.path("holdfast.db")).unwrap();
                file.busy_timeout(Duration::from_millis(30)).unwrap();
                return file.execute_batch("BEGIN IMMEDIATE").is_err();
            };
            schema.query("SELECT count(*) FROM (SELECT 1 FROM jobs FOR UPDATE SKIP LOCKED) free") == ["0"]
        };
        eventually("it is caught in a write", || {
            process.freeze();
            (is_locked() && is_locked()).then_some(()).or_else(|| {
                process.signal("CONT");
                None
            })
        });
    }

    /// Runs a shell command line, in which `holdfast` is the binary under test and takes the shell's place.
    pub fn start(&self, line: &str) -> Process {
        let script = format!("holdfast() {{ exec \"$BINARY\" \"$@\"; }}; {line}");
        // Use an absolute path: searching the `PATH` would fork the whole test process.
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &script])
            .current_dir(self.directory.path())
            .env_clear()
            .envs(self.db.iter().map(|db| ("HOLDFAST_DB", db)));
        Process::spawn(shell.env("BINARY", BINARY).env("PATH", std::env::var_os("PATH").unwrap()))
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).wait()
    }

    pub fn start_crawl(&self, arguments: impl AsRef<str>) -> Process {
        self.start(&format!("holdfast crawl {}", arguments.as_ref()))
    }

    pub fn crawl(&self, arguments: impl AsRef<str>) -> Finished {
        self.start_crawl(arguments).wait()
    }

    /// Stops a process with SIGSTOP. On SQLite it is stopped between transactions, so that it does not keep the write
    /// lock.
    pub fn freeze(&self, process: &Process) {
        let file = self.db.is_none().then(|| rusqlite::Connection::open(self.path("holdfast.db")).unwrap());
        if let Some(file) = &file {
            file.execute_batch("BEGIN IMMEDIATE").unwrap();
        }
        process.freeze();
    }

    /// What a command prints with `--json`.
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        json_lines(&self.run(&format!("holdfast {arguments} --json")).exits(0).stdout)
    }

    pub fn job(&self) -> Value {
        self.json("jobs show").remove(0)
    }

    /// The kind of each event in a job's history.
    pub fn history(&self, job: &str) -> Vec<String> {
        self.json(&format!("jobs show {job}"))[0]["history"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| text(&event["kind"]))
            .collect()
    }

    /// Waits until the store's latest job satisfies `is_met`.
    pub fn wait_for_job(&self, is_met: impl Fn(&Value) -> bool) {
        eventually("the job is in the state wanted", || {
            json_lines(&self.run("holdfast jobs show --json").stdout).pop().filter(&is_met)
        });
    }

    pub fn records(&self) -> Vec<Value> {
        self.json("export")
    }

    /// The records in order, without the metadata fields that start with `_`.
    pub fn fields(&self) -> Value {
        let bare = |record: Value| {
            record
                .as_object()
                .unwrap()
                .clone()
                .into_iter()
                .filter(|(name, _)| !name.starts_with('_'))
                .collect::<Value>()
        };
        self.records().into_iter().map(bare).collect()
    }

    /// The records' titles, in alphabetical order.
    pub fn titles(&self) -> Vec<String> {
        sorted(self.records().iter().map(|record| text(&record["title"])))
    }

    /// What `holdfast why` reports for a URL: the request and its attempts.
    pub fn why(&self, url: &str) -> Value {
        self.json(&format!("why '{url}'")).remove(0)
    }

    /// A request's status and reason, as `dead timeout`.
    pub fn fate(&self, url: &str) -> String {
        let request = self.why(url);
        format!("{} {}", text(&request["status"]), text(&request["reason"])).trim().into()
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or("").into()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// The URLs of `/item/0` and so on.
pub fn items(site: &Site, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| site.url(format_args!("/item/{number}")))
}

/// A page of a site of `size` pages, in which `/` is page 0 and each page links to three more and to the first.
pub fn tree(hit: &Hit, size: usize) -> Reply {
    let number = hit.number().unwrap_or(0);
    let children =
        (3 * number + 1..=3 * number + 3).filter(|&child| child < size).map(|child| format!("/page/{child}"));
    Reply::page(format_args!("Page {number}"), children.chain(["/".into()]))
}

/// The titles of all of [`tree`], in the order of [`Sandbox::titles`].
pub fn tree_titles(size: usize) -> Vec<String> {
    sorted((0..size).map(|number| format!("Page {number}")))
}

/// Asserts that requests reached the server at least `delay` apart. On a busy machine one request may arrive late, and
/// so look close to the next. That lateness is allowed once for any run of requests, not once for each gap.
#[track_caller]
pub fn assert_paced(hits: &[Hit], delay: Duration) {
    let lateness = delay * 3 / 4;
    assert!(hits.len() > 2, "too little to judge");
    assert!(delay >= Duration::from_millis(200), "too little to judge");
    for (first, earlier) in hits.iter().enumerate() {
        for (gaps, later) in (1..).zip(&hits[first + 1..]) {
            let span = later.at - earlier.at;
            assert!(span + lateness >= delay * gaps, "{} came {span:?} after {}", later.path, earlier.path);
        }
    }
}

/// A listing of these items, with `rest` after it.
pub fn listing(items: impl IntoIterator<Item = usize>, rest: &str) -> Reply {
    let items: Vec<_> =
        items.into_iter().map(|number| format!("<li><a href=/item/{number}>Item {number}</a>")).collect();
    Reply::html(format!("<title>List</title><ul>{}</ul>{rest}", items.concat()))
}

/// A page rule for [`listing`], with `keys` added to it.
pub fn listing_rule(keys: &str) -> String {
    format!(
        "[[page]]\nname = 'list'\nitems = 'li'\n{keys}\nfields = {{ title = 'a', url = {{ select = 'a@href', type = \
         'url' }} }}\n"
    )
}
