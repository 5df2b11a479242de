//! The engine's sockets.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    thread::{self, JoinHandle},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use socket2::SockRef;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

use super::{
    End, Received, Reply, Script,
    connection::Connection,
    playback::Playback,
    script::{Head, Steps},
    state::{SharedState, choose_reply},
};

/// Serves on a new thread until the sender is dropped.
pub(super) fn spawn(
    listener: std::net::TcpListener,
    state: SharedState,
) -> io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    listener.set_nonblocking(true)?;
    // The default backlog of 128 drops connections when a benchmark opens thousands at once.
    SockRef::from(&listener).listen(8192)?;
    let (stop, stopped) = oneshot::channel();
    let serve = move || -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::spawn(accept(TcpListener::from_std(listener)?, state));
            stopped.await.ok();
            Ok(())
        })
    };
    let report = move || serve().unwrap_or_else(|error| eprintln!("the replay engine failed: {error}"));
    Ok((stop, thread::Builder::new().name("replay-engine".into()).spawn(report)?))
}

async fn accept(listener: TcpListener, state: SharedState) {
    for number in 1.. {
        match listener.accept().await {
            Ok((socket, _)) => drop(tokio::spawn(serve_connection(socket, number, state.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn serve_connection(mut socket: TcpStream, number: u64, state: SharedState) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let connection = Arc::new(Connection { number, ..Connection::default() });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(state.lock().idle_timeout);
    builder.http2().max_concurrent_streams(None);
    let service = service_fn(|request| respond(request, state.clone(), connection.clone()));
    // hyper keeps what it is given, so a reset or raw bytes need a second descriptor.
    let own = socket.into_std()?;
    socket = TcpStream::from_std(own.try_clone()?)?;
    tokio::select! {
        _ = builder.serve_connection(TokioIo::new(socket), service) => return Ok(()),
        () = connection.taken.notified() => {}
    }
    let mut socket = TcpStream::from_std(own)?;
    socket.write_all(connection.raw_bytes.get().map_or(&[], |bytes| bytes)).await?;
    if connection.resets.load(Ordering::Relaxed) {
        SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
    }
    if connection.hangs.load(Ordering::Relaxed) {
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

async fn respond(
    request: http::Request<Incoming>,
    state: SharedState,
    connection: Arc<Connection>,
) -> anyhow::Result<http::Response<Playback>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?;
    let request = Received {
        method: head.method.to_string(),
        path: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        version: head.version,
        headers: head.headers,
        trailers: body.trailers().cloned(),
        body: body.to_bytes(),
        connection: connection.number,
        abandoned: Arc::default(),
    };
    let (script, more): (Script, Steps) = match choose_reply(&request, &state) {
        Reply::Script(script) => (script, Box::new(std::iter::empty())),
        Reply::Synthetic(synthetic) => synthetic.answer(&request),
    };
    let steps = Box::new(script.steps.into_iter().chain(more));
    let mut body = Playback::new(steps, script.end.clone(), request.abandoned, state, connection.clone());
    match script.head {
        Head::Http { delay, status, headers } => {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let length = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
            body.unsent = length.and_then(|(_, value)| value.parse().ok());
            let response = http::Response::builder().status(status);
            Ok(headers.iter().fold(response, |response, (name, value)| response.header(name, value)).body(body)?)
        }
        Head::Raw(bytes) => {
            body.over = !matches!(script.end, End::Hang);
            connection.raw_bytes.set(bytes).ok();
            connection.hangs.store(!body.over, Ordering::Relaxed);
            connection.resets.store(matches!(script.end, End::Reset), Ordering::Relaxed);
            connection.taken.notify_one();
            std::future::pending().await
        }
    }
}
