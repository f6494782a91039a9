//! Connections: TLS, proxy and authentication.

use std::{error::Error, time::Duration};

use anyhow::{Context, bail};
use http::{HeaderName, HeaderValue, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{ConfigExt, middleware::AuthLayer},
};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};

use super::{
    ApiError, Body, Request, Stack,
    config::explain_credentials,
    request::{CONTROLLER_MARKER, IMPERSONATE_USER},
};

const USER_AGENT: &str = concat!("tenant-replicator/", env!("CARGO_PKG_VERSION"));
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum HttpVersion {
    #[value(name = "1.1")]
    Http1,
    #[value(name = "2")]
    Http2,
}

/// The way to one API server.
#[derive(Clone)]
pub struct Transport {
    pub calls: Stack<Body>,
    /// Always HTTP/1.1, so that watches never queue behind writes.
    pub streams: Stack<Body>,
    pub server: Uri,
    /// The context's namespace.
    pub namespace: String,
}

impl Transport {
    pub fn connect(config: &Config, version: HttpVersion) -> anyhow::Result<Self> {
        let credentials = Credentials::of(config)?;
        Ok(Self {
            calls: connect(config, &credentials, version)?,
            streams: connect(config, &credentials, HttpVersion::Http1)?,
            server: config.cluster_url.clone(),
            namespace: config.default_namespace.clone(),
        })
    }
}

/// Made once for all connections, since making them runs the kubeconfig's exec plugin.
struct Credentials {
    header: Option<AuthLayer>,
    tls: rustls::ClientConfig,
}

impl Credentials {
    fn of(config: &Config) -> anyhow::Result<Self> {
        let explained = |error| explain_credentials(config, error);
        let header = config.auth_layer().map_err(explained)?;
        let mut for_tls = config.clone();
        // A plugin that gave a token has no certificate to give.
        for_tls.auth_info.exec.take_if(|_| header.is_some());
        let tls = for_tls.rustls_client_config().map_err(explained)?;
        Ok(Self { header, tls })
    }
}

/// kube's stock client has no TCP_NODELAY, keep-alive or HTTP/2, and retries on its own.
fn connect(
    config: &Config,
    credentials: &Credentials,
    version: HttpVersion,
) -> anyhow::Result<Stack<Body>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    let Some(proxy) = &config.proxy_url else {
        return over(tcp, config, credentials, version);
    };
    let login = proxy
        .authority()
        .and_then(|authority| authority.as_str().rsplit_once('@'))
        .map(|(login, _)| login);
    match proxy.scheme_str() {
        Some("http") => {
            let mut tunnel = Tunnel::new(proxy.clone(), tcp);
            if let Some(login) = login {
                let login = Vec::from_iter(percent_decode_str(login));
                tunnel = tunnel
                    .with_auth(format!("Basic {}", data_encoding::BASE64.encode(&login)).parse()?);
            }
            over(tunnel, config, credentials, version)
        }
        Some("socks5") => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = login.and_then(|login| login.split_once(':')) {
                let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
                socks = socks.with_auth(decode(user), decode(password));
            }
            over(socks, config, credentials, version)
        }
        _ => bail!(
            "the proxy must be an http:// or socks5:// one; change proxy-url in the kubeconfig, or HTTPS_PROXY"
        ),
    }
}

fn over<C>(
    connector: C,
    config: &Config,
    credentials: &Credentials,
    version: HttpVersion,
) -> anyhow::Result<Stack<Body>>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(credentials.tls.clone())
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(
            name.clone().try_into().context("invalid tls-server-name")?,
        ));
    }
    let https = match version {
        HttpVersion::Http1 => https.enable_http1().wrap_connector(connector),
        HttpVersion::Http2 => https.enable_all_versions().wrap_connector(connector),
    };
    let client = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        // Otherwise each connection keeps a buffer as large as the largest reply it carried.
        .http1_max_buf_size(64 * 1024)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .http2_keep_alive_timeout(KEEP_ALIVE)
        .build(https);
    // A proxy may come from the environment, where nobody thinks of it. Its URL may hold a login.
    let route = (config.proxy_url.as_ref().and_then(Uri::host))
        .map_or_else(String::new, |host| format!(", through the proxy {host}"));
    let service = ServiceBuilder::new()
        .map_err(move |error: BoxError| {
            ApiError::unanswered(format_args!("{}{route}", root_cause(&*error)))
        })
        .map_response(|response: http::Response<Incoming>| {
            response.map(|body| body.map_err(BoxError::from).boxed_unsync())
        })
        .map_request(|mut request: Request| {
            request
                .headers_mut()
                .insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
            request
        })
        .layer(config.base_uri_layer())
        .option_layer(credentials.header.as_ref())
        .layer(config.extra_headers_layer()?)
        .map_request(as_the_account_alone)
        .map_err(BoxError::from)
        .service(client);
    Ok(BoxCloneSyncService::new(service))
}

/// A kubeconfig's own `as` and `as-groups` are appended, and would lend an account their rights.
fn as_the_account_alone(mut request: Request) -> Request {
    let headers = request.headers_mut();
    let account = headers.get(IMPERSONATE_USER).cloned();
    if let Some(account) = account.filter(|_| headers.contains_key(CONTROLLER_MARKER)) {
        let is_lent = |name: &&HeaderName| {
            name.as_str().starts_with("impersonate-") && **name != CONTROLLER_MARKER
        };
        for name in Vec::from_iter(headers.keys().filter(is_lent).cloned()) {
            headers.remove(name);
        }
        headers.insert(IMPERSONATE_USER, account);
    }
    request
}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
