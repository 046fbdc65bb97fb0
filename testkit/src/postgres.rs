//! A throwaway PostgreSQL, from the system's own binaries.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::RUNTIME;
use crate::tls::Identity;

const MISSING: &str =
    "these tests need PostgreSQL's server programs: run scripts/test, or `apt-get install postgresql`";
/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// The server need not survive a power cut, feed a replica, or vacuum tables that last a few seconds.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
ssl = on
max_connections = 300
fsync = off
full_page_writes = off
wal_level = minimal
max_wal_senders = 0
max_wal_size = 128MB
autovacuum = off
";

/// Stops the server and removes its files once stdin closes, which it does however the tests end.
const CLEANUP_SCRIPT: &str = r#"trap '' INT TERM; read -r _; "$0" -D "$1/data" -m immediate stop; rm -rf "$1""#;

/// A PostgreSQL server for a single test, which may restart or configure it.
pub struct Postgres {
    home: PathBuf,
    pub(crate) port: u16,
    authority: String,
    cleanup: Child,
}

impl Postgres {
    /// The password of the user `tester`, who is the only one.
    pub const PASSWORD: &str = "hunter2";

    /// Starts a server that accepts both plain and TLS connections.
    pub fn start() -> Self {
        let home = new_home().keep();
        let identity = Identity::new();
        let mut cleanup = as_owner(&home, Path::new("sh"));
        cleanup.args(["-c", CLEANUP_SCRIPT]).arg(program("pg_ctl")).arg(&home).process_group(0);
        let cleanup = cleanup.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let port = free_port();
        let server = Self { home, port, authority: identity.authority.clone(), cleanup };

        server.write("password", Self::PASSWORD);
        server.run(
            "initdb",
            &[
                "--no-sync",
                "--no-locale",
                "--encoding=UTF8",
                "--auth=scram-sha-256",
                "-U",
                "tester",
                "--pwfile=password",
            ],
        );
        server.write("data/server.crt", &identity.certificate);
        server.write("data/server.key", &identity.key);
        server.write("data/postgresql.auto.conf", &format!("port = {port}\n{SETTINGS}"));
        server.resume();
        server
    }

    /// Starts a server that needs no password. Hashing one would be the slowest part of a short command.
    fn start_trusting() -> Self {
        let server = Self::start();
        server.write("data/pg_hba.conf", "host all all 127.0.0.1/32 trust\n");
        server.run("pg_ctl", &["reload"]);
        server
    }

    /// The server's connection URL, with the password and no parameters.
    pub fn url(&self) -> String {
        format!("postgres://tester:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    /// The PEM of the authority that its certificate, for 127.0.0.1, comes from.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Simulates a crash by stopping the server in immediate mode.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate", "--wait"]);
    }

    /// Starts the stopped server, and waits until it accepts connections.
    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--log=log", "--wait"]);
    }

    /// Restarts the server to accept only one connection type: `host`, `hostssl` or `hostnossl`.
    pub fn admit_only(&self, connection_type: &str) {
        self.write("data/pg_hba.conf", &format!("{connection_type} all all 127.0.0.1/32 scram-sha-256\n"));
        self.crash();
        self.resume();
    }

    /// The contents of the server's log.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.join("log")).unwrap_or_default()
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.home.join(name);
        let owner = self.home.metadata().unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        chown(path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        let output = as_owner(&self.home, &program(name)).args(["-D", "data"]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{name} failed: {}{}", String::from_utf8_lossy(&output.stderr), self.log());
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.cleanup.stdin = None;
        let _ended = self.cleanup.wait();
    }
}

/// Creates a directory for a server. The server runs as the directory's owner.
pub(crate) fn new_home() -> tempfile::TempDir {
    let home = tempfile::Builder::new().prefix("postgres").tempdir().unwrap();
    if home.path().metadata().unwrap().uid() == 0 {
        chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    home
}

/// Finds a free port below the ephemeral range, so that nothing takes it during a restart.
pub(crate) fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports.take(100).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}

pub(crate) fn as_owner(home: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    let owner = home.metadata().unwrap();
    command.current_dir(home).env_clear().env("PATH", "/usr/bin:/bin").uid(owner.uid()).gid(owner.gid());
    command
}

/// Finds a PostgreSQL program. Debian keeps them off the `PATH`, in a directory for each version.
fn program(name: &str) -> PathBuf {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|version| version.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    debian
        .chain(std::env::split_paths(&path))
        .find(|directory| directory.join("initdb").exists())
        .expect(MISSING)
        .join(name)
}

/// A schema for one test's store, on a server that tests share. `HOLDFAST_TEST_POSTGRES` names that server; without it,
/// a temporary one is started. The schema's content does not outlive a passing run.
pub struct Schema {
    server: String,
    name: String,
}

impl Default for Schema {
    fn default() -> Self {
        static THROWAWAY: LazyLock<Postgres> = LazyLock::new(Postgres::start_trusting);
        let server = std::env::var("HOLDFAST_TEST_POSTGRES").unwrap_or_else(|_| THROWAWAY.url() + "?sslmode=disable");
        Self { server, name: format!("test_{:x}", fastrand::u64(..)) }
    }
}

impl Schema {
    /// The URL to pass to `--db`.
    pub fn url(&self) -> String {
        format!("{}{}schema={}", self.server, if self.server.contains('?') { '&' } else { '?' }, self.name)
    }

    /// The schema's name, which needs no quoting in SQL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs SQL in the schema, and keeps the connection open until the result is dropped.
    pub fn hold(&self, sql: &str) -> impl Sized + use<> {
        run(&self.server, &format!("SET search_path = {}; {sql}", self.name))
    }

    /// Runs SQL in the schema, and returns the first column of each row.
    pub fn query(&self, sql: &str) -> Vec<String> {
        query(&self.server, &format!("SET search_path = {}; {sql}", self.name))
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        if std::env::var_os("HOLDFAST_TEST_POSTGRES").is_some() && !std::thread::panicking() {
            self.query(&format!("DROP SCHEMA IF EXISTS {} CASCADE", self.name));
        }
    }
}

/// Runs statements on a server, and gives the first column of what they select.
pub fn query(url: &str, sql: &str) -> Vec<String> {
    let (_, messages) = run(url, sql);
    let first = |message| if let SimpleQueryMessage::Row(row) = message { row.get(0).map(String::from) } else { None };
    messages.into_iter().filter_map(first).collect()
}

fn run(url: &str, sql: &str) -> (tokio_postgres::Client, Vec<SimpleQueryMessage>) {
    RUNTIME.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let messages = tokio::time::timeout(crate::PATIENCE, client.simple_query(sql)).await.unwrap().unwrap();
        (client, messages)
    })
}
