//! An engine behind https.

use std::sync::Arc;

use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use toktally_replay::{Engine, Request, Synthetic};
use toktally_testkit::Sidecar;

use crate::rig::*;

/// Ends TLS in front of `engine`. Gives the URL and the certificate's file.
async fn front(engine: &Engine, name: &str) -> (String, NamedTempFile) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config =
        rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, to) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), engine.addr());
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(to).await?).await
            });
        }
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n"))).unwrap();
    (url, file)
}

#[test]
fn a_trusted_engine_is_discovered_and_counted() {
    let (runtime, engine) = (tokio::runtime::Runtime::new().unwrap(), Engine::start().unwrap());
    engine.always(Synthetic { reasoning_tokens: 3000, events_per_write: 500, ..Synthetic::default() });
    let (url, certificate) = runtime.block_on(front(&engine, "localhost"));
    let sidecar = Sidecar::start(BINARY, &url, &["--upstream-ca", certificate.path().to_str().unwrap()]);
    let long = Request::json(CHAT, chat_body(true).replace("Why?", &"word ".repeat(1 << 20)));
    for request in [chat(), long, stream()] {
        assert!(request.send(sidecar.addr()).unwrap().text().contains(r#""reasoning_tokens":3000"#));
    }
}

#[test]
fn an_unknown_issuer_or_another_name_gets_no_request() {
    let (runtime, engine) = (tokio::runtime::Runtime::new().unwrap(), Engine::start().unwrap());
    let (url, _) = runtime.block_on(front(&engine, "localhost"));
    let (misnamed_url, misnamed) = runtime.block_on(front(&engine, "other.test"));
    for url in [url, misnamed_url] {
        let sidecar = Sidecar::builder(BINARY, &url).env("TOKTALLY_UPSTREAM_CA", misnamed.path()).unready().start();
        let answer = chat().send(sidecar.addr()).unwrap();
        assert_error(&answer, 502);
        assert!(answer.text().contains("TLS") && !answer.text().contains("localhost"), "{}", answer.text());
        assert!(sidecar.log().contains("invalid peer certificate"), "{}", sidecar.log());
    }
    assert_eq!((engine.requests().len(), engine.probes().len()), (0, 0));
}
