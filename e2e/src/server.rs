//! HTTPS on loopback, for the fault proxy and for admission webhooks.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::transport::{Certificate, RUNTIME, crypto_provider};

pub(crate) type Body = UnsyncBoxBody<Bytes, hyper::Error>;

/// An error resets the stream, or with HTTP/1.1 closes the connection.
pub(crate) type Reply = anyhow::Result<Response<Body>>;

/// Dropping it closes the port and every connection.
pub(crate) struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

pub(crate) struct Connection(TcpStream, TlsAcceptor);

impl Server {
    pub fn start<F>(
        certificate: &Certificate,
        accept: impl Fn(Connection) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let tls = acceptor(certificate).expect("the certificate is usable");
        let socket = std::net::TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        socket.set_nonblocking(true).expect("a new socket");
        let url = format!("https://{}", socket.local_addr().expect("a bound socket"));
        let task = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(socket).expect("a non-blocking socket");
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(accept(Connection(stream, tls.clone())));
            }
        });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    /// No byte moves while this future is not polled.
    pub async fn serve<F>(self, answer: impl Fn(Request<Incoming>) -> F + Send + 'static)
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let _ = self.0.set_nodelay(true);
        if let Ok(stream) = self.1.accept(self.0).await {
            // Clients are killed in mid-request on purpose, so an error here is no news.
            let _ = auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service_fn(answer))
                .await;
        }
    }
}

pub(crate) fn json_reply(code: u16, body: &Value) -> Reply {
    let body = Full::from(format!("{body}\n")).map_err(|never| match never {});
    let reply = Response::builder()
        .status(code)
        .header("Content-Type", "application/json");
    Ok(reply.body(body.boxed_unsync())?)
}

fn acceptor(certificate: &Certificate) -> anyhow::Result<TlsAcceptor> {
    let chain = vec![CertificateDer::from_pem_slice(
        certificate.cert_pem.as_bytes(),
    )?];
    let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes())?;
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
