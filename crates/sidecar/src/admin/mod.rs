//! The admin port: `/health` and `/ready` for anyone, `/metrics` for the administrator, and the dashboard and the API
//! for the administrator and for viewers.

mod access;
mod job_thread;
mod response;
mod routes;
mod token;
mod viewers;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::access::Access;
use self::routes::Routes;
pub(crate) use self::routes::{Admin, Ledger};
pub(crate) use self::token::Token;
pub(crate) use self::viewers::Viewers;

/// How long a connection may be silent, so that idle ones cannot use up the proxy's file descriptors for good.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Spawns the server on the caller's Tokio runtime, where it runs until that runtime ends.
pub(crate) fn start(listener: TcpListener, mut admin: Admin) -> io::Result<()> {
    let access = Access::new(admin.token.take(), listener.local_addr().ok().map(|address| address.ip()));
    if matches!(access, Access::Closed) {
        tracing::warn!("the admin port is not on loopback, so /metrics and the dashboard need --admin-token");
    } else if matches!(access, Access::Loopback) {
        tokio::spawn(warn_of_first_viewer(admin.viewers.clone()));
    }
    tokio::spawn(serve(listener, Arc::new(Routes::new(admin, access)?)));
    Ok(())
}

async fn serve(listener: TcpListener, routes: Arc<Routes>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, and trying again at once would spin.
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let routes = Arc::clone(&routes);
        let service = service_fn(move |request: http::Request<_>| {
            let answer = Arc::clone(&routes).answer(request.into_parts().0);
            async { Ok::<_, Infallible>(answer.await) }
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
    }
}

/// The first viewer, which a reload may bring, ends the open access that loopback has without a token.
async fn warn_of_first_viewer(mut viewers: watch::Receiver<Viewers>) {
    if viewers.wait_for(|viewers| !viewers.is_empty()).await.is_ok() {
        tracing::warn!("there are viewers, so /metrics and the view of all tenants need --admin-token");
    }
}
