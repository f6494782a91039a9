//! HTTP and TLS for the harness's own requests.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Runtime;

/// Connections live here and not on the caller's runtime, which ends with its test while a
/// shared client goes on.
pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("a runtime can be started"));

#[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A self-signed serving certificate for loopback, which is also its own authority. Its other names
/// are for what a test reaches through a proxy.
#[derive(Clone)]
pub struct Certificate {
    pub cert_pem: String,
    pub key_pem: String,
}

impl Certificate {
    pub fn generate() -> Self {
        let names = ["127.0.0.1", "localhost", "*.registry.example"].map(String::from);
        let issued = rcgen::generate_simple_self_signed(names).expect("the names are valid");
        Self {
            cert_pem: issued.cert.pem(),
            key_pem: issued.signing_key.serialize_pem(),
        }
    }
}

/// A pool of connections.
#[derive(Clone)]
pub struct Transport(Arc<Client<HttpsConnector<HttpConnector>, Full<Bytes>>>);

impl Transport {
    /// Trusts the certificates in `ca_pem`, and no others.
    pub fn new(ca_pem: &str, http2: bool) -> Self {
        let mut roots = RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let tls = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        let connector = match http2 {
            true => connector.enable_http2().wrap_connector(tcp),
            false => connector.enable_http1().wrap_connector(tcp),
        };
        let mut client = Client::builder(TokioExecutor::new());
        Self(Arc::new(client.http2_only(http2).build(connector)))
    }

    /// Returns once the headers have arrived.
    pub async fn open(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        Ok(RUNTIME.spawn(self.0.request(request)).await??)
    }

    /// Returns the status code and the whole body.
    pub async fn fetch(&self, request: Request<Full<Bytes>>) -> Result<(u16, Bytes)> {
        let response = self.0.request(request);
        let exchange = RUNTIME.spawn(async {
            let response = response.await?;
            let code = response.status().as_u16();
            Ok((code, response.into_body().collect().await?.to_bytes()))
        });
        exchange.await?
    }
}

/// A plain-HTTP GET on a connection of its own: the status code and the body.
pub async fn http_get(url: &str) -> Result<(u16, String)> {
    let request = Request::get(url).body(Full::default())?;
    let (code, body) = Transport::new("", false).fetch(request).await?;
    Ok((code, String::from_utf8_lossy(&body).into_owned()))
}
