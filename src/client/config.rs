//! Finds the kubeconfig, which kube reads, and says why one cannot be used.
//!
//! The text of a kube error already ends with its cause, so such errors are quoted and not chained.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use http::HeaderValue;
use kube::{
    Config,
    client::{AuthError, RustlsTlsError},
    config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

/// The given file, else `KUBECONFIG`, else the pod's own account, else `~/.kube/config`.
pub async fn load_config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path)
            .map_err(explain)
            .with_context(|| format!("cannot use --kubeconfig {}", path.display()))?,
        None => match Kubeconfig::from_env()
            .map_err(explain)
            .context("cannot use the kubeconfig that KUBECONFIG names")?
        {
            Some(named) => named,
            None => match Config::incluster() {
                Ok(config) if context.is_none() => return Ok(config),
                _ => default_kubeconfig()?,
            },
        },
    };
    let config = choose(kubeconfig, context).await;
    config.context("cannot use the kubeconfig")
}

/// The file's current context.
pub(super) async fn read_config(path: &Path) -> anyhow::Result<Config> {
    choose(Kubeconfig::read_from(path).map_err(explain)?, None).await
}

async fn choose(kubeconfig: Kubeconfig, context: Option<&str>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(explain)
        .and_then(|config| check(&config).map(|()| config))
}

fn default_kubeconfig() -> anyhow::Result<Kubeconfig> {
    Kubeconfig::read().map_err(|error| match error {
        KubeconfigError::Parse(_) => explain(error).context("cannot use ~/.kube/config"),
        _ => {
            anyhow!("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod")
        }
    })
}

/// Every client is made from a configuration that has passed here.
fn check(config: &Config) -> anyhow::Result<()> {
    let user = &config.auth_info;
    match config.cluster_url.scheme_str() {
        Some("https") => {}
        Some("http") => ensure!(
            !has_login(user),
            "its server is http://, and credentials are sent only over TLS; write https://, or use a context with no user"
        ),
        _ => bail!("its server must start with https://"),
    }
    // kube sends the file's bytes as they are, and would fail each request with no cause.
    if let Some(path) = user.token_file.as_ref().filter(|_| user.token.is_none()) {
        ensure!(
            !std::fs::read(path).is_ok_and(|token| HeaderValue::from_bytes(&token).is_err()),
            "its tokenFile {path} has a line break or another control character; remove it"
        );
    }
    Ok(())
}

/// Whether requests would carry an `Authorization` header.
fn has_login(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.token_file.is_some()
        || user.password.is_some()
        || user.auth_provider.is_some()
        || user.exec.is_some()
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser quotes the lines around a mistake, which may hold a token.
        KubeconfigError::Parse(cause) => anyhow!("{}", cause.without_snippet()),
        KubeconfigError::ParseNoProxy(cause) => anyhow!(
            "cannot read NO_PROXY: {cause}; it takes hosts, addresses and CIDR ranges, with no comma at its end"
        ),
        KubeconfigError::ParseProxyUrl(_) => anyhow!("{error}; change proxy-url, or HTTPS_PROXY"),
        KubeconfigError::CurrentContextNotSet
        | KubeconfigError::LoadContext(_)
        | KubeconfigError::LoadClusterOfContext(_) => {
            anyhow!("{error}; check its context, or pass --context")
        }
        _ => anyhow!("{error}"),
    }
}

/// For an error from making a client out of `config`.
pub fn explain_credentials(config: &Config, error: kube::Error) -> anyhow::Error {
    match (&error, &config.auth_info.exec) {
        (kube::Error::Auth(AuthError::AuthExecStart(cause)), Some(plugin)) => anyhow!(
            "cannot run {:?}, the kubeconfig's exec plugin: {cause}",
            plugin.command.as_deref().unwrap_or_default()
        ),
        (kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause)), _) => anyhow!(
            "cannot use the kubeconfig's client certificate, which must match its key and be X.509 version 3, not version 1: {cause}"
        ),
        (kube::Error::Auth(_), _) => anyhow!("cannot use the kubeconfig's credentials: {error}"),
        _ => anyhow!("cannot use the kubeconfig's certificates or proxy: {error}"),
    }
}
