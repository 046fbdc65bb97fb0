//! Accepting connections, with a bound on their number and on how long each may say nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::App;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// It also ends a connection that is idle.
const HEAD_TIME: Duration = Duration::from_secs(10);
/// After this a connection takes no new request, and has as long again to end the one that it has.
const LIFETIME: Duration = Duration::from_hours(1);

pub async fn serve(listener: TcpListener, app: App) -> Infallible {
    let (router, places) = (app.router(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let place = places.clone().acquire_owned().await;
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(topic = "connections", "cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut settings = http1::Builder::new();
            settings.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
            let mut connection = std::pin::pin!(settings.serve_connection(TokioIo::new(stream), service));
            // A client that goes away is its own affair.
            if tokio::time::timeout(LIFETIME, connection.as_mut()).await.is_err() {
                connection.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(LIFETIME, connection).await;
            }
            drop(place);
        });
    }
}
