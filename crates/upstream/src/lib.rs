//! The HTTP/1.1 client with which the sidecar and `toktally bench` talk to an engine.
//!
//! hyper's client hands each chunk of a body, which here is each token, through a channel, and keeps two buffers
//! for every connection. This one is polled by the task that uses the bytes, holds no buffer between reads, and
//! yields all the chunks of a read at once. `httparse` does the parsing.

// The print macros panic when the reader of a pipe has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod body;
mod connection;
mod head;
mod pool;
mod url;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub use self::connection::{Connection, Socket};
pub use self::head::{Length, ResponseHead, values, words, write_headers};
pub use self::pool::Pool;
pub use self::url::UpstreamUrl;

/// How to reach the engine.
pub struct Upstream {
    pub url: UpstreamUrl,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    connect_timeout: Duration,
    max_head_bytes: usize,
}

impl Upstream {
    pub fn new(
        url: UpstreamUrl,
        ca_file: Option<&Path>,
        connect_timeout: Duration,
        max_head_bytes: usize,
    ) -> anyhow::Result<Self> {
        let tls = if url.tls {
            let name = ServerName::try_from(url.host.clone())
                .with_context(|| format!("{url} has no valid TLS server name"))?;
            Some((tls_connector(ca_file)?, name))
        } else {
            anyhow::ensure!(ca_file.is_none(), "upstream_ca is set, but upstream = \"{url}\" is not an https URL");
            None
        };
        Ok(Self { url, tls, connect_timeout, max_head_bytes })
    }

    pub async fn connect(&self) -> io::Result<Connection> {
        let too_slow = |_| {
            let reason = format!("no connection within {:?} (the sidecar's connect_timeout)", self.connect_timeout);
            io::Error::new(io::ErrorKind::TimedOut, reason)
        };
        let socket = tokio::time::timeout(self.connect_timeout, self.open_socket()).await.map_err(too_slow)??;
        Ok(Connection::new(socket, self.max_head_bytes))
    }

    async fn open_socket(&self) -> io::Result<Socket> {
        let stream = TcpStream::connect((self.url.host.as_str(), self.url.port)).await?;
        tune(SockRef::from(&stream))?;
        Ok(match &self.tls {
            Some((connector, name)) => Socket::Right(Box::new(connector.connect(name.clone(), stream).await?)),
            None => Socket::Left(stream),
        })
    }
}

/// Turns off Nagle's delay of small writes. Turns on keep-alive, as nothing else ends a stream whose peer has vanished.
pub fn tune(socket: SockRef<'_>) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)),
    )
}

fn tls_connector(ca_file: Option<&Path>) -> anyhow::Result<TlsConnector> {
    let mut roots = rustls::RootCertStore::empty();
    if let Some(path) = ca_file {
        let expected = || format!("upstream_ca = {path:?}: expected a file of PEM certificates");
        let pem = std::fs::read(path).with_context(expected)?;
        for certificate in CertificateDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)) {
            roots.add(certificate.with_context(expected)?).with_context(expected)?;
        }
        anyhow::ensure!(!roots.is_empty(), expected());
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        anyhow::ensure!(!roots.is_empty(), "this system has no CA certificates; name a PEM file in SSL_CERT_FILE");
    }
    let mut config = rustls::ClientConfig::builder_with_provider(Arc::new(tls_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The program's one source of cryptography.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would add a large C build")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
