//! Admission webhooks that the real API server calls.

use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::client::{Client, JSON};
use crate::control_plane::ControlPlane;
use crate::fixtures::{base64, config_map, object};
use crate::kind::{CONFIG_MAP, Kind, SECRET};
use crate::server::{Reply, Server, json_reply};
use crate::wait::eventually;

const CONFIGURATION: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
);
const PROBE: &str = "webhook-probe";

pub enum Verdict {
    Allow,
    Refuse(String),
    /// A JSON patch.
    Mutate(Value),
}

/// Judges writes and deletes of ConfigMaps and one more kind, by default Secrets, in one namespace.
pub struct Webhook {
    name: String,
    _server: Server,
}

impl Webhook {
    /// Returns once it is in force. `judge` is given the review's `request`.
    pub async fn install(
        plane: &ControlPlane,
        namespace: &str,
        judge: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self::install_for(SECRET, plane, namespace, judge).await
    }

    /// For `kind` in place of Secrets. Every object of a cluster-scoped kind is judged.
    pub async fn install_for(
        kind: Kind<'_>,
        plane: &ControlPlane,
        namespace: &str,
        judge: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        let rules = [kind, CONFIG_MAP].map(|kind| {
            let (group, version) =
                (kind.api_version.split_once('/')).unwrap_or(("", kind.api_version));
            json!({
                "apiGroups": [group], "apiVersions": [version], "resources": [kind.plural()],
                "operations": ["CREATE", "UPDATE", "DELETE"],
            })
        });
        let judge = Arc::new(judge);
        let server = Server::start(&plane.certificate, move |connection| {
            let judge = judge.clone();
            connection.serve(move |request| review(request, judge.clone()))
        });
        let hook = json!({
            "name": "webhook.example.com",
            "clientConfig": {"url": server.url, "caBundle": base64(&plane.certificate.cert_pem)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        let configuration = object(CONFIGURATION, namespace, json!({"webhooks": [hook]}));
        plane.admin.create(&configuration).await;
        eventually("the webhook to be called", async || {
            refuses_probe(&plane.admin, namespace).await
        })
        .await;
        Self {
            name: namespace.to_owned(),
            _server: server,
        }
    }

    /// Returns once the API server has stopped calling it.
    pub async fn remove(self, api: &Client) {
        api.delete(CONFIGURATION, &self.name).await;
        eventually("the webhook to be forgotten", async || {
            !refuses_probe(api, &self.name).await
        })
        .await;
    }
}

async fn refuses_probe(api: &Client, namespace: &str) -> bool {
    let path = format!("{}?dryRun=All", CONFIG_MAP.within(namespace).path);
    let probe = config_map(PROBE, &[]);
    let reply = api.request("POST", &path, Some((JSON, &probe))).await;
    reply.is_err_and(|error| error.message.contains("denied the request"))
}

async fn review(request: Request<Incoming>, judge: Arc<impl Fn(&Value) -> Verdict>) -> Reply {
    let mut review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
    let request = review["request"].take();
    let verdict = match request["name"] == PROBE {
        true => Verdict::Refuse("a probe".into()),
        false => judge(&request),
    };
    review["response"] = match verdict {
        Verdict::Allow => json!({"allowed": true}),
        Verdict::Refuse(why) => json!({"allowed": false, "status": {"code": 403, "message": why}}),
        Verdict::Mutate(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": base64(patch.to_string())})
        }
    };
    review["response"]["uid"] = request["uid"].clone();
    json_reply(200, &review)
}
