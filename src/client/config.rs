//! Finds the kubeconfig. kube reads it; this module covers the cases where kubectl is more lenient.
//!
//! The text of a kube error already ends with its cause, so such errors are quoted and not chained.

use std::{net::IpAddr, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use http::Uri;
use kube::{
    Config,
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

/// The given file, else `KUBECONFIG`, else the pod's own account, else `~/.kube/config`.
pub async fn load_config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let named = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let kubeconfig = match (path, named) {
        (Some(path), _) => Kubeconfig::read_from(path)
            .map_err(|error| anyhow!("cannot use --kubeconfig {}: {error}", path.display()))?,
        (None, Some(paths)) => {
            merged(&paths).context("cannot use the kubeconfig that KUBECONFIG names")?
        }
        (None, None) => match Config::incluster() {
            Ok(config) if context.is_none() => return Ok(config),
            _ => match Kubeconfig::read() {
                Err(error @ KubeconfigError::Parse(_)) => {
                    bail!("cannot use ~/.kube/config: {error}")
                }
                read => read.ok().context(
                    "no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod",
                )?,
            },
        },
    };
    let own_proxies: Vec<Uri> = (kubeconfig.clusters.iter())
        .filter_map(|named| named.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok())
        .collect();
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(explain)?;

    let auth = &config.auth_info;
    let has_tls = config.root_cert.is_some()
        || config.accept_invalid_certs
        || auth.client_certificate.is_some()
        || auth.client_certificate_data.is_some();
    config.cluster_url = with_scheme(config.cluster_url, if has_tls { "https" } else { "http" })
        .context("the kubeconfig's server is not a URL")?;
    config.proxy_url = (config.proxy_url)
        .filter(|proxy| own_proxies.contains(proxy) || !is_loopback(&config.cluster_url))
        .map(|proxy| with_scheme(proxy, "http"))
        .transpose()
        .context("the proxy is not a URL; change proxy-url in the kubeconfig, or HTTPS_PROXY")?;
    trim_token_file(&mut config);
    Ok(config)
}

/// As in kubectl, a file of the list that does not exist is left out.
fn merged(list: &std::ffi::OsStr) -> anyhow::Result<Kubeconfig> {
    let paths: Vec<_> = std::env::split_paths(list)
        .filter(|path| path.exists())
        .collect();
    ensure!(!paths.is_empty(), "no such file: {}", list.display());
    paths
        .iter()
        .try_fold(Kubeconfig::default(), |merged, path| {
            let read = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
            read.map_err(|error| anyhow!("{}: {error}", path.display()))
        })
}

fn with_scheme(url: Uri, scheme: &str) -> anyhow::Result<Uri> {
    match url.scheme() {
        Some(_) => Ok(url),
        None => Ok(format!("{scheme}://{url}").parse()?),
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// kube sends a token file's last newline too, and no header may hold one. Such a file is read once.
fn trim_token_file(config: &mut Config) {
    let auth = &mut config.auth_info;
    let text = (auth.token_file.as_ref()).and_then(|path| std::fs::read_to_string(path).ok());
    if let Some(text) = text.filter(|text| text.trim() != text) {
        auth.token.get_or_insert_with(|| text.trim().into());
    }
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    let advice = match error {
        KubeconfigError::ParseNoProxy(cause) => {
            return anyhow!(
                "cannot use NO_PROXY: {cause}; it takes hosts, addresses and CIDR ranges, with no comma at its end"
            );
        }
        KubeconfigError::ParseProxyUrl(_) => {
            "cannot use the proxy; change proxy-url in the kubeconfig, or HTTPS_PROXY"
        }
        KubeconfigError::CurrentContextNotSet
        | KubeconfigError::LoadContext(_)
        | KubeconfigError::LoadClusterOfContext(_) => {
            "cannot use the kubeconfig; check its context, or pass --context"
        }
        _ => "cannot use the kubeconfig",
    };

    anyhow!("{advice}: {error}")
}

/// For an error from making a client out of `config`.
pub fn explain_credentials(config: &Config, error: kube::Error) -> anyhow::Error {
    match (&error, &config.auth_info.exec) {
        (kube::Error::Auth(AuthError::AuthExecStart(cause)), Some(plugin)) => anyhow!(
            "cannot run {:?}, the kubeconfig's exec plugin: {cause}",
            plugin.command.as_deref().unwrap_or_default()
        ),
        // rustls keeps this cause in a type that it does not export.
        (kube::Error::RustlsTls(_), _)
            if format!("{error:?}").contains("UnsupportedCertVersion") =>
        {
            anyhow!(
                "the kubeconfig's client certificate is X.509 version 1, which rustls refuses; use a version 3 certificate, or a token"
            )
        }
        (kube::Error::Auth(_), _) => anyhow!("cannot use the kubeconfig's credentials: {error}"),
        _ => anyhow!("cannot use the kubeconfig's certificates or proxy: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_server_bypasses_the_environments_proxy() {
        for (server, bypasses) in [
            ("https://localhost:6443", true),
            ("https://127.0.0.2", true),
            ("https://[::1]:6443", true),
            ("https://10.0.0.1:6443", false),
            ("https://localhost.example.com", false),
        ] {
            assert_eq!(is_loopback(&Uri::from_static(server)), bypasses, "{server}");
        }
    }
}
