//! `holdfast serve`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use serde_json::json;
use tracing::warn;

use super::exit::{Error, Exit};
use super::global::Global;
use super::log::announce;
use super::print::print;
use super::runtime::{Runtime, thread_error};
use super::signals::Signals;
use crate::store::{DbError, Durability, OpenMode, Store, StoreError};
use crate::web::{Access, App, TOKEN_VARIABLE, serve};

const SHORTEST_SAFE_TOKEN: usize = 16;

/// Serve a dashboard, a JSON API and metrics for the store. It fetches nothing itself
#[derive(Clone, clap::Args)]
#[command(after_help = "Examples:\n  holdfast serve\n  HOLDFAST_TOKEN=… holdfast serve --listen 0.0.0.0:7878")]
#[group(skip)]
pub struct Args {
    /// The address and port to listen on. If it is not loopback, or if `HOLDFAST_TOKEN` is set, viewing needs the token
    /// as well as acting
    #[arg(long, default_value = "127.0.0.1:7878", value_name = "ADDRESS", value_parser = parse_address)]
    listen: SocketAddr,
    /// Also accept this host name, for use behind a reverse proxy. Viewing then needs the token
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        create_store_if_missing(global)?;
        let runtime = Runtime::new()?;
        let signal = signals.next();
        self.start(global, &runtime)?;
        Ok(Exit::Stopped(runtime.wait(signal)))
    }

    /// Starts the server and prints its link. It serves for as long as the runtime lives.
    pub fn start(self, global: &Global, runtime: &Runtime) -> Result<(), Error> {
        let refused = |error| {
            Error::Broken(format!("cannot listen on {}: {error}; name another address with --listen", self.listen))
        };
        let listener = runtime.wait(tokio::net::TcpListener::bind(self.listen)).map_err(refused)?;
        let mut address = listener.local_addr().map_err(refused)?;
        let given = std::env::var_os(TOKEN_VARIABLE).map(|token| token.to_string_lossy().trim().to_owned());
        let given = given.filter(|token| !token.is_empty());
        let token = given.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        let access = Access::new(&token, given.is_some(), address, self.allow_host);
        let location = global.location()?;
        if token.len() < SHORTEST_SAFE_TOKEN {
            warn!("{TOKEN_VARIABLE} is short enough to be guessed; make one with `openssl rand -hex 16`");
        }
        runtime.handle().spawn(serve(listener, App::new(location.clone(), access).map_err(thread_error)?));

        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // The user's own token is never printed.
        let link =
            format!("http://{address}/{}", if given.is_some() { String::new() } else { format!("?token={token}") });
        announce(global, &format!("the dashboard of {location} is at {link}"));
        if global.json {
            print(|out| out.unmasked_json(&json!({ "url": link }))).or_else(Error::unless_closed_pipe)
        } else {
            Ok(())
        }
    }
}

/// Checks that the store can be read. If there is none yet, it makes an empty one, as `worker` does.
fn create_store_if_missing(global: &Global) -> Result<(), Error> {
    let location = global.location()?;
    match Store::open(&location, OpenMode::Read) {
        Err(StoreError { cause: DbError::Missing, .. }) => {
            Store::open(&location, OpenMode::Create(Durability::Normal))?.close()?;
            warn!(
                "there was no store at {location}, so an empty one was made; start with `{}`, or name another store \
                 with --db",
                global.suggest("crawl URL")
            );
            Ok(())
        }
        opened => Ok(opened.map(drop)?),
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let address = text.to_socket_addrs().ok().and_then(Iterator::min);
    address.ok_or("write an address and a port, such as 127.0.0.1:7878")
}
