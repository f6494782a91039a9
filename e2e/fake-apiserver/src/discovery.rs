//! The paths that tell of the server and hold no objects.

use serde_json::{Value, json};

use crate::{
    Reply,
    kinds::{KINDS, Kind},
};

const REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// `None` if the path is not one of these.
pub fn answer(request: &http::Request<Vec<u8>>) -> Option<Reply> {
    let path = request.uri().path();
    if path == REVIEWS {
        let review = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "SelfSubjectReview",
            "status": {"userInfo": {"username": "admin"}},
        });
        return Some(Reply::json(201, &review));
    }
    let name = (path.strip_prefix("/apis/")).or(path.strip_prefix("/api/"))?;
    let body = resources(name).or_else(|| group(name))?;
    Some(Reply::json(200, &body))
}

fn resources(api_version: &str) -> Option<Value> {
    let served = KINDS.iter().filter(|kind| kind.api_version == api_version);
    let resources: Vec<_> = served.map(resource).collect();
    (!resources.is_empty()).then(|| {
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
    })
}

fn resource(kind: &Kind) -> Value {
    let mut resource = json!({
        "name": kind.plural,
        "kind": kind.name,
        "namespaced": kind.namespaced,
        "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
    });
    if let Some(name) = kind.short_name {
        resource["shortNames"] = json!([name]);
    }
    resource
}

fn group(name: &str) -> Option<Value> {
    let kind = KINDS.iter().find(|kind| kind.group() == name)?;
    let (_, version) = kind.api_version.split_once('/')?;
    let version = json!({"groupVersion": kind.api_version, "version": version});
    Some(json!({
        "apiVersion": "v1",
        "kind": "APIGroup",
        "name": name,
        "versions": [version],
        "preferredVersion": version,
    }))
}
