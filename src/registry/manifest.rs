//! Asks a registry for one manifest, by Basic authentication or with a bearer token.
//!
//! An error gives a status or a failure of the connection. It quotes nothing that a server has sent,
//! since that may repeat the login.

use std::{error::Error, net::IpAddr, path::Path, sync::OnceLock};

use anyhow::{Context, ensure};
use http::{Method, StatusCode, header};
use oci_spec::distribution::Reference;
use reqwest::{Certificate, Client, RequestBuilder, Response, Url, redirect};
use serde::Deserialize;

use crate::plan::Login;

const MAX_TOKEN_BYTES: usize = 64 * 1024;
const MAX_REDIRECTS: usize = 5;
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// Built at the first check, since most controllers make none.
pub(super) struct Clients {
    roots: Vec<Certificate>,
    /// It sends nothing without TLS, and goes through the proxy of the environment.
    remote: OnceLock<reqwest::Result<Client>>,
    loopback: OnceLock<reqwest::Result<Client>>,
}

/// A manifest, and what the registry answers without a login.
pub(super) struct Manifest<'a> {
    clients: &'a Clients,
    url: Url,
    repository: &'a str,
    first: Response,
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The innermost cause, which has no URL in it.
fn unanswered(who: &str, error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    format!(
        "{who} gave no answer: {}",
        causes
            .last()
            .map_or_else(|| "the request failed".into(), ToString::to_string)
    )
}

/// Why a manifest was not given.
pub(super) struct Denial {
    pub why: String,
    /// It is an answer to who has asked, and no outage.
    pub is_for_the_login: bool,
}

impl From<String> for Denial {
    fn from(why: String) -> Self {
        Self {
            why,
            is_for_the_login: false,
        }
    }
}

fn succeeded(who: &str, status: StatusCode) -> Result<(), Denial> {
    status.is_success().then_some(()).ok_or_else(|| Denial {
        why: format!("{who} answers {status}"),
        is_for_the_login: matches!(status.as_u16(), 401 | 403 | 404),
    })
}

impl Clients {
    pub fn new(ca: Option<&Path>) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            let roots = Certificate::from_pem_bundle(&std::fs::read(path)?)?;
            ensure!(!roots.is_empty(), "it has no certificate in PEM");
            Ok(roots)
        };
        let roots =
            ca.map(|path| read(path).with_context(|| format!("--registry-ca {}", path.display())));
        Ok(Self {
            roots: roots.transpose()?.unwrap_or_default(),
            remote: OnceLock::new(),
            loopback: OnceLock::new(),
        })
    }

    fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, String> {
        let is_local = is_loopback(url);
        let build = || {
            crate::tls::install_provider();
            // reqwest drops the login when a redirect leaves the host, the port or the scheme.
            let builder = Client::builder()
                .user_agent(concat!("tenant-replicator/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::limited(MAX_REDIRECTS))
                .tls_certs_merge(self.roots.clone());
            if is_local {
                builder.no_proxy()
            } else {
                builder.https_only(true)
            }
            .build()
        };
        let client = if is_local {
            &self.loopback
        } else {
            &self.remote
        }
        .get_or_init(build);
        let client = client
            .as_ref()
            .map_err(|error| unanswered("the registry", error))?;
        Ok(client.request(method, url.clone()))
    }

    /// No body is read, and Docker Hub does not count a HEAD as a pull.
    async fn ask(
        &self,
        url: &Url,
        authorize: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, String> {
        let send = async |method| {
            let request = self.request(method, url)?.header(header::ACCEPT, MANIFESTS);
            authorize(request)
                .send()
                .await
                .map_err(|error| unanswered("the registry", &error))
        };
        match send(Method::HEAD).await? {
            refused if refused.status() == StatusCode::METHOD_NOT_ALLOWED => {
                send(Method::GET).await
            }
            response => Ok(response),
        }
    }

    pub async fn find<'a>(&'a self, image: &'a Reference) -> Result<Manifest<'a>, String> {
        let (host, repository) = (image.resolve_registry(), image.repository());
        let version = image.digest().or(image.tag()).unwrap_or_default();
        let at = async |scheme| {
            let url = format!("{scheme}://{host}/v2/{repository}/manifests/{version}");
            let url: Url = url
                .parse()
                .map_err(|_| "that is not the name of an image")?;
            if scheme == "http" && !is_loopback(&url) {
                return Err(String::new());
            }
            let first = self.ask(&url, |request| request).await?;
            Ok(Manifest {
                clients: self,
                url,
                repository,
                first,
            })
        };
        match at("https").await {
            // A server that wants TLS answers 400, and then the first error is the one that helps.
            Err(why) => at("http")
                .await
                .ok()
                .filter(|it| it.first.status() != StatusCode::BAD_REQUEST)
                .ok_or(why),
            found => found,
        }
    }
}

impl Manifest<'_> {
    pub async fn fetch(&self, login: Option<&Login>) -> Result<(), Denial> {
        // After a redirect, the one who asks for a login is not the one that it is for.
        let is_asked = self.first.status() == StatusCode::UNAUTHORIZED
            && self.first.url().origin() == self.url.origin();
        let response = match (
            is_asked.then(|| self.token_service()).flatten(),
            login.filter(|_| is_asked),
        ) {
            (Some(service), _) => {
                let token = self.token(&service, login).await?;
                &self
                    .clients
                    .ask(&self.url, |request| request.bearer_auth(&token))
                    .await?
            }
            (None, Some(login)) => {
                &self
                    .clients
                    .ask(&self.url, |request| with(Some(login), request))
                    .await?
            }
            (None, None) => &self.first,
        };
        succeeded("the registry", response.status())
    }

    /// The address at which a token for this repository is asked for, if the registry names one.
    fn token_service(&self) -> Option<Url> {
        let headers = self
            .first
            .headers()
            .get_all(header::WWW_AUTHENTICATE)
            .iter();
        let mut challenges = headers
            .filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok())
            .flatten();
        let bearer =
            challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name: &str| {
            let found = bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let scope =
            parameter("scope").unwrap_or_else(|| format!("repository:{}:pull", self.repository));
        let query = parameter("service")
            .map(|service| ("service", service))
            .into_iter()
            .chain([("scope", scope)]);
        Url::parse_with_params(&parameter("realm")?, query).ok()
    }

    async fn token(&self, service: &Url, login: Option<&Login>) -> Result<String, Denial> {
        const WHO: &str = "the registry's token service";
        #[derive(Deserialize)]
        struct Reply {
            token: Option<String>,
            access_token: Option<String>,
        }
        match (is_loopback(service), is_loopback(&self.url)) {
            (true, false) => {
                return Err(format!("{WHO} is on loopback, and the registry is not").into());
            }
            (false, _) if service.scheme() != "https" => {
                return Err(format!("{WHO} has no TLS").into());
            }
            _ => {}
        }
        let request = with(login, self.clients.request(Method::GET, service)?);
        let mut response = request
            .send()
            .await
            .map_err(|error| unanswered(WHO, &error))?;
        succeeded(WHO, response.status())?;
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| unanswered(WHO, &error))?
        {
            body.extend(chunk);
            if body.len() > MAX_TOKEN_BYTES {
                return Err(format!("{WHO} sends more than {} KiB", MAX_TOKEN_BYTES / 1024).into());
            }
        }
        let reply = serde_json::from_slice::<Reply>(&body).ok();
        let token = reply.and_then(|it| {
            it.token
                .filter(|token| !token.is_empty())
                .or(it.access_token)
        });
        token.ok_or_else(|| format!("{WHO} sends no token").into())
    }
}

fn with(login: Option<&Login>, request: RequestBuilder) -> RequestBuilder {
    match login {
        Some(login) => request.basic_auth(&login.username, Some(&login.password)),
        None => request,
    }
}
