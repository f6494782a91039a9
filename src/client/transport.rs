//! Connections: kubeconfig, TLS, proxy and authentication.

use std::{error::Error, path::Path, time::Duration};

use anyhow::{Context, bail};
use http::{HeaderName, HeaderValue, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connection, HttpConnector, proxy::Tunnel},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::ConfigExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};

use super::{
    ApiError, Body, Request, Stack,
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

/// The given file, else `KUBECONFIG`, else the pod's own account, else `~/.kube/config`.
pub async fn load_config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path)
            .with_context(|| format!("cannot use --kubeconfig {}", path.display()))?,
        None if named => {
            Kubeconfig::read().context("cannot use the kubeconfig that KUBECONFIG names")?
        }
        None => match Config::incluster() {
            Ok(config) if context.is_none() => return Ok(config),
            _ => Kubeconfig::read().ok().context(
                "no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod",
            )?,
        },
    };
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .context("cannot use the kubeconfig; check its context, or pass --context")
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
        Ok(Self {
            calls: connect(config, version)?,
            streams: connect(config, HttpVersion::Http1)?,
            server: config.cluster_url.clone(),
            namespace: config.default_namespace.clone(),
        })
    }
}

/// kube's stock client has no TCP_NODELAY, keep-alive or HTTP/2, and retries on its own.
fn connect(config: &Config, version: HttpVersion) -> anyhow::Result<Stack<Body>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    let Some(proxy) = &config.proxy_url else {
        return over(tcp, config, version);
    };
    if proxy.scheme_str() != Some("http") {
        bail!(
            "the proxy must be an http:// one; change proxy-url in the kubeconfig, or HTTPS_PROXY"
        );
    }
    let mut tunnel = Tunnel::new(proxy.clone(), tcp);
    if let Some((credentials, _)) = proxy
        .authority()
        .and_then(|authority| authority.as_str().rsplit_once('@'))
    {
        let credentials: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
        tunnel = tunnel
            .with_auth(format!("Basic {}", data_encoding::BASE64.encode(&credentials)).parse()?);
    }
    over(tunnel, config, version)
}

fn over<C>(connector: C, config: &Config, version: HttpVersion) -> anyhow::Result<Stack<Body>>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let tls = config
        .rustls_client_config()
        .context("cannot use the kubeconfig's certificates")?;
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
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
    let service = ServiceBuilder::new()
        .map_err(|error: BoxError| ApiError::unanswered(root_cause(&*error)))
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
        .option_layer(
            config
                .auth_layer()
                .context("cannot use the kubeconfig's credentials")?,
        )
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
