//! A shop on loopback that misbehaves like a real one, for trying holdfast without a network.

mod offers;
mod shop;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub use self::offers::SOURCE as OFFERS_SOURCE;
pub use self::shop::Mood;
use self::shop::Shop;

/// The shop's port differs from run to run, and its URLs must not, or a job could not be resumed.
/// So these names are pinned to the address that [`serve`] gives.
pub const SHOP_HOST: &str = "shop.localhost";
pub const OFFERS_HOST: &str = "offers.localhost";

/// Serves the shop for as long as the process lives.
pub fn serve(mood: Mood) -> io::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = listener.local_addr()?;
    std::thread::Builder::new().name("shop".into()).spawn(move || {
        let Err(error) = runtime.block_on(accept(listener, mood));
        tracing::warn!("the demo's shop has closed: {error}");
    })?;
    Ok(address)
}

async fn accept(listener: TcpListener, mood: Mood) -> io::Result<std::convert::Infallible> {
    let shop = Arc::new(Shop::new(mood));
    loop {
        let ((stream, _), shop) = (listener.accept().await?, shop.clone());
        let service = service_fn(move |request: http::Request<_>| shop.clone().answer(request.uri().clone()));
        // Broken connections are part of the show.
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
