//! Logs, metrics, traces, Events, probes and the status page.

pub mod events;
mod gauges;
mod logs;
mod metrics;
mod otlp;
mod page;
mod probes;
pub mod report;
mod timeline;
mod traces;
mod writes;

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Context;
use axum::Router;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

pub use self::{
    logs::{LogFormat, LogLevel},
    metrics::Metrics,
    traces::fail_span,
};
use self::{metrics::Exporter, report::Probe, traces::Traces};

/// Owns the process's log output, exporters and HTTP servers.
pub struct Telemetry {
    exporter: Arc<Exporter>,
    traces: Option<Traces>,
    stop: CancellationToken,
}

impl Telemetry {
    /// Installs the global subscriber, so it succeeds once per process.
    pub fn start(level: LogLevel, format: LogFormat) -> anyhow::Result<Self> {
        let mut warnings = Vec::new();
        // The SDK warns of bad variables as it starts. Below that level it prints headers.
        let of_sdk = logs::layer(level, format, |it| *it.level() <= tracing::Level::WARN);
        let of_sdk = tracing_subscriber::registry().with(of_sdk);
        let traces =
            tracing::subscriber::with_default(of_sdk, || Traces::from_environment(&mut warnings));
        let mut layers = vec![logs::layer(level, format, is_ours)];
        layers.extend(traces.as_ref().map(Traces::layer));
        tracing_subscriber::registry()
            .with(layers)
            .try_init()
            .context("cannot set up logging")?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        let exporter = Exporter::new()?;
        exporter.install_globally();
        Ok(Self {
            exporter: Arc::new(exporter),
            traces,
            stop: CancellationToken::new(),
        })
    }

    pub fn metrics(&self) -> Metrics {
        self.exporter.metrics()
    }

    /// Binds both addresses and serves them in the background until shutdown.
    pub fn serve(
        &self,
        probe: Arc<dyn Probe>,
        http: SocketAddr,
        page: Option<SocketAddr>,
    ) -> anyhow::Result<()> {
        let router = probes::router(probe.clone(), self.exporter.clone());
        let address = self.listen("--http-address", http, router)?;
        tracing::info!(%address, "serving probes and metrics");

        if let Some(page) = page {
            let timeline = self.exporter.timeline();
            let router = page::router(probe, timeline.clone(), page.ip().is_loopback());
            let address = self.listen("--page-address", page, router)?;
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(timeline.run()));
            tracing::info!(url = %format_args!("http://{address}/"), "serving the status page");
        }
        Ok(())
    }

    /// Stops the servers and gives the last spans a moment to leave.
    pub async fn shutdown(self) {
        self.stop.cancel();
        if let Some(traces) = self.traces {
            traces.shutdown().await;
        }
    }

    fn listen(
        &self,
        flag: &str,
        address: SocketAddr,
        router: Router,
    ) -> anyhow::Result<SocketAddr> {
        let listener =
            bind(address).with_context(|| format!("cannot listen on {flag} {address}"))?;
        let bound = listener.local_addr()?;
        let stopped = self.stop.clone().cancelled_owned();
        let server = axum::serve(listener, router).with_graceful_shutdown(stopped);
        tokio::spawn(server.into_future());
        Ok(bound)
    }
}

/// `[::]` takes IPv4 too, whatever the host's default, and only IPv4 on a host without IPv6.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let open = |address: SocketAddr| {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()?
        } else {
            let socket = TcpSocket::new_v6()?;
            rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
            socket
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    match open(address) {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse =>
        {
            open((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        opened => opened,
    }
}

/// Libraries can print request bodies, so only this crate's spans and events leave the process.
fn is_ours(metadata: &tracing::Metadata<'_>) -> bool {
    matches!(
        metadata.target().split("::").next(),
        Some(env!("CARGO_CRATE_NAME") | "replicator_core")
    )
}
