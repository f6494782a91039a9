//! A real image registry on loopback, with one private image and the user `robot`.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use hyper::body::Incoming;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::fixtures::base64;
use crate::process::{Process, Scratch, free_port};
use crate::server::{Reply, Server, json_reply};
use crate::tools;
use crate::transport::Certificate;
use crate::wait::eventually;

/// With tokens, anyone may pull this one.
pub const PUBLIC: &str = "public:1";
pub const PRIVATE: &str = "app:1";

pub struct Registry {
    /// Such as `127.0.0.1:5000`.
    pub host: String,
    password: Arc<Mutex<String>>,
    files: Scratch,
    process: Process,
    _tokens: Option<Server>,
}

impl Registry {
    /// Basic authentication, without TLS.
    pub async fn basic(password: &str) -> Self {
        let files = Scratch::new();
        let auth = json!({"htpasswd": {"realm": "test", "path": files.path().join("htpasswd")}});
        Self::start(
            files,
            json!({"auth": auth}),
            Arc::new(Mutex::new(password.into())),
            None,
        )
        .await
    }

    /// Bearer tokens, with TLS. `realm` turns the token service's address into the one that the registry names.
    pub async fn with_tokens(
        password: &str,
        certificate: &Certificate,
        realm: impl Fn(&str) -> String,
    ) -> Self {
        let (files, password) = (Scratch::new(), Arc::new(Mutex::new(password.to_owned())));
        let (signer, known) = (Arc::new(certificate.clone()), password.clone());
        let tokens = Server::start(certificate, move |connection| {
            let (signer, known) = (signer.clone(), known.clone());
            connection.serve(move |request| {
                std::future::ready(grant(&request, &known.lock().unwrap(), &signer))
            })
        });
        let (cert, key) = (
            files.write("tls.crt", &certificate.cert_pem),
            files.write("tls.key", &certificate.key_pem),
        );
        let settings = json!({
            "http": {"tls": {"certificate": cert, "key": key}},
            "auth": {"token": {"realm": realm(&tokens.url), "service": "test", "issuer": "test", "rootcertbundle": cert}},
        });
        Self::start(files, settings, password, Some(tokens)).await
    }

    async fn start(
        files: Scratch,
        settings: Value,
        password: Arc<Mutex<String>>,
        tokens: Option<Server>,
    ) -> Self {
        let host = format!("127.0.0.1:{}", free_port());
        for image in [PRIVATE, PUBLIC] {
            store(&files, image);
        }
        write_password(&files, &password.lock().unwrap());
        let base = json!({"version": 0.1, "http": {"addr": host}, "storage": {"filesystem": {"rootdirectory": files.path()}}});
        let config = files.write(
            "config.yaml",
            crate::fixtures::merged(base, settings).to_string(),
        );
        let mut process = Process::spawn(
            Command::new(tools::expect("docker-registry"))
                .arg("serve")
                .arg(config),
        );
        eventually("the registry to listen", async || {
            process.assert_running();
            tokio::net::TcpStream::connect(&host).await.is_ok()
        })
        .await;
        Self {
            host,
            password,
            files,
            process,
            _tokens: tokens,
        }
    }

    pub fn set_password(&self, password: &str) {
        *self.password.lock().unwrap() = password.into();
        write_password(&self.files, password);
    }

    /// How often it has served a manifest.
    pub fn pulls(&self) -> usize {
        let logs = self.process.logs();
        logs.lines()
            .filter(|line| {
                line.contains("/manifests/1 HTTP/1.1\" 200")
                    || line.contains("/manifests/1 HTTP/2.0\" 200")
            })
            .count()
    }
}

/// The registry reads the file again when it has changed. The cost is that of `htpasswd -B`.
fn write_password(files: &Scratch, password: &str) {
    let hash = bcrypt::hash_with_salt(password, 5, rand::random()).unwrap();
    files.write("htpasswd", format!("robot:{hash}\n"));
}

/// Writes a manifest where the registry's storage would.
fn store(files: &Scratch, image: &str) {
    let (repository, tag) = image.split_once(':').unwrap();
    let config = json!({"mediaType": "application/vnd.oci.image.config.v1+json", "size": 2, "digest": format!("sha256:{:064}", 0)});
    let manifest = json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": []}).to_string();
    let digest = ring::digest::digest(&ring::digest::SHA256, manifest.as_bytes());
    let hex: String = digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let (link, manifests) = (
        format!("sha256:{hex}"),
        format!("repositories/{repository}/_manifests"),
    );
    for (path, content) in [
        (format!("blobs/sha256/{}/{hex}/data", &hex[..2]), &manifest),
        (format!("{manifests}/revisions/sha256/{hex}/link"), &link),
        (format!("{manifests}/tags/{tag}/current/link"), &link),
    ] {
        let path = files.path().join("docker/registry/v2").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// The token service. Like some real ones, it repeats a wrong login in its refusal.
fn grant(request: &Request<Incoming>, password: &str, signer: &Certificate) -> Reply {
    let login = request
        .headers()
        .get("Authorization")
        .map(|it| it.to_str().unwrap_or_default());
    let sent = login.map(|it| {
        BASE64_STANDARD
            .decode(it.trim_start_matches("Basic "))
            .unwrap_or_default()
    });
    let names = match sent.as_deref().map(String::from_utf8_lossy) {
        None => vec!["public"],
        Some(sent) if sent == format!("robot:{password}") => vec!["public", "app", "absent"],
        Some(sent) => return json_reply(401, &json!({"details": format!("wrong login {sent}")})),
    };
    if request.uri().path() == "/huge" {
        return json_reply(200, &json!({"token": "x".repeat(1 << 20)}));
    }
    let access = Vec::from_iter(
        names
            .iter()
            .map(|name| json!({"type": "repository", "name": name, "actions": ["pull"]})),
    );
    let now = jiff::Timestamp::now().as_second();
    let chain = [base64(CertificateDer::from_pem_slice(
        signer.cert_pem.as_bytes(),
    )?)];
    let parts = [
        json!({"typ": "JWT", "alg": "ES384", "x5c": chain}),
        json!({"iss": "test", "aud": "test", "sub": "robot", "nbf": now - 10, "exp": now + 300, "access": access}),
    ];
    let signed = parts
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let (key, rng) = (
        PrivatePkcs8KeyDer::from_pem_slice(signer.key_pem.as_bytes())?,
        SystemRandom::new(),
    );
    let key = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P384_SHA384_FIXED_SIGNING,
        key.secret_pkcs8_der(),
        &rng,
    )
    .unwrap();
    let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(&rng, signed.as_bytes()).unwrap());
    json_reply(200, &json!({"token": format!("{signed}.{signature}")}))
}
