//! WebSockets and other upgraded connections, which pass untouched.

use http::Response;
use http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use toktally_upstream::{Connection, ResponseHead};

use super::reply::{self, Reply};
use crate::serve::client::RequestGuard;

pub(super) fn open(mut request: Parts, engine: Connection, head: ResponseHead, guard: RequestGuard) -> Response<Reply> {
    if let Some(upgrade) = request.extensions.remove::<OnUpgrade>() {
        // The tunnel outlives hyper's connection, and must go on counting towards the limit and the drain.
        let client = guard.client.clone();
        tokio::spawn(async move {
            if let Err(error) = join(upgrade, engine).await {
                tracing::debug!(%error, "a tunnel broke");
            }
            drop(client);
        });
    }
    reply::whole(head.status, head.headers, Vec::new(), guard)
}

async fn join(upgrade: OnUpgrade, engine: Connection) -> anyhow::Result<()> {
    let mut client = TokioIo::new(upgrade.await?);
    let (mut engine, early) = engine.into_tunnel();
    client.write_all(&early).await?;
    tokio::io::copy_bidirectional(&mut client, &mut engine).await?;
    Ok(())
}
