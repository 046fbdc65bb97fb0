//! A throwaway nginx that puts TLS in front of a server, set up as docs/dashboard.md says.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use tempfile::TempDir;

use crate::postgres::{as_owner, free_port, new_home};
use crate::tls::Identity;
use crate::{Process, eventually};

/// A running reverse proxy. It is killed when dropped.
pub struct TlsProxy {
    _process: Process,
    _home: TempDir,
    /// The port that it listens on.
    pub port: u16,
}

impl TlsProxy {
    /// Starts nginx with this `location` block.
    pub fn start(location: &str) -> Self {
        let home = new_home();
        let port = free_port();
        let Identity { certificate, key, .. } = Identity::new();
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};"));
        let settings = format!(
            "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {} server {{
             listen 127.0.0.1:{port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem; {location} }} }}",
            folders.concat()
        );
        fs::write(home.path().join("tls.pem"), certificate + &key).unwrap();
        fs::write(home.path().join("nginx.conf"), settings).unwrap();
        // Debian keeps it off an ordinary user's `PATH`.
        let program = Some("/usr/sbin/nginx").filter(|path| Path::new(path).exists()).unwrap_or("nginx");
        let mut command = as_owner(home.path(), program.as_ref());
        let process = Process::spawn(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.path()));
        eventually("nginx listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
        Self { _process: process, _home: home, port }
    }
}
