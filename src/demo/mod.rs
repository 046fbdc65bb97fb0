//! A shop on loopback that misbehaves like a real one, for trying holdfast without a network.
//!
//! [`serve`] starts it on a thread of its own and returns its address. The caller pins [`SHOP_HOST`] or [`OFFERS_HOST`]
//! to that address, and then crawls it like any site.

mod offers;
mod products;
mod shop;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub use self::offers::{PRICE_SOURCE, SOURCE as OFFERS_SOURCE, TERMS_SOURCE};
pub use self::shop::FailureMode;
use self::shop::Shop;

/// The shop's host name, to be pinned to the address that [`serve`] returns. The port differs from run to run, and the
/// URLs must not, or a job could not be resumed.
pub const SHOP_HOST: &str = "shop.localhost";
pub const OFFERS_HOST: &str = "offers.localhost";

/// Serves the shop for as long as the process lives.
pub fn serve(failure_mode: FailureMode) -> io::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = listener.local_addr()?;
    std::thread::Builder::new().name("shop".into()).spawn(move || {
        let Err(error) = runtime.block_on(accept(listener, failure_mode));
        tracing::warn!("the demo's shop has closed: {error}");
    })?;
    Ok(address)
}

async fn accept(listener: TcpListener, failure_mode: FailureMode) -> io::Result<std::convert::Infallible> {
    let shop = Arc::new(Shop::new(failure_mode));
    loop {
        let (stream, _) = listener.accept().await?;
        let shop = shop.clone();
        let service = service_fn(move |request: http::Request<_>| shop.clone().handle(request.uri().clone()));
        // Errors are ignored, since the shop breaks some connections on purpose.
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
