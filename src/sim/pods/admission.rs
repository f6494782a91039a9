//! Stands in for the chart's mutating policy. It shares no code with the engine's own matcher.

use std::collections::BTreeSet;

use fake_apiserver::{Key, Reply, Server};
use regex::Regex;
use serde_json::{Value, json};

use crate::sim::{
    manifests::{TENANT_LABEL, named},
    network::Cluster,
    observe::{elements, text},
    request::Request,
};

pub const POLICY: &str = "pull-secrets";
const BINDING: &str = "MutatingAdmissionPolicyBinding";

impl Cluster {
    pub fn set_policy(&mut self, is_bound: bool) {
        self.put(named("MutatingAdmissionPolicy", "", POLICY));
        match is_bound {
            true => self.put(named(BINDING, "", POLICY)),
            false => self.delete(&Key::new(BINDING, "", POLICY)),
        }
    }

    /// What the policy adds to the reply to a dry run.
    pub fn echo(&self, request: &Request, reply: Reply) -> Reply {
        let is_bound = self.server.get(&Key::new(BINDING, "", POLICY)).is_some();
        if request.plural != "pullsecretattachments"
            || request.parameter("dryRun").is_none()
            || !is_bound
            || self.faults.inert_policy
        {
            return reply;
        }
        let mut object: Value = serde_json::from_slice(&reply.body).expect("a reply is JSON");
        if let Some(stored) = self.server.get(&Key::new(
            "PullSecretAttachment",
            "",
            text(&object["metadata"]["name"]),
        )) {
            object["metadata"]["annotations"] =
                json!({"tenant-replicator.dev/revision-in-force": stored["spec"]["revision"]});
        }
        Reply {
            body: object.to_string().into(),
            ..reply
        }
    }
}

/// The pull secrets that the stored rules give a new pod.
pub fn admit(server: &Server, namespace: &Value, account: &str) -> BTreeSet<String> {
    let (name, labels) = (
        text(&namespace["metadata"]["name"]),
        &namespace["metadata"]["labels"],
    );
    let tenant = text(&labels[TENANT_LABEL]);
    let lists = |list: &Value, word: &str| {
        list.as_array()
            .map(|list| list.iter().any(|other| other == word))
    };
    let fits = |regex: &Value, word: &str| {
        regex
            .as_str()
            .map(|regex| Regex::new(regex).unwrap().is_match(word))
    };
    let attachments = server
        .objects()
        .filter(|(key, _)| key.kind == "PullSecretAttachment");
    let rules = attachments
        .flat_map(|(_, object)| elements(&object["spec"]["rules"]))
        .filter(|rule| {
            let must = [
                lists(&rule["tenants"], tenant),
                lists(&rule["namespaces"], name),
                fits(&rule["accountsMatching"], account),
                fits(&rule["namespacesMatching"], name),
            ];
            let must_not = [
                lists(&rule["exceptNamespaces"], name),
                fits(&rule["exceptNamespacesMatching"], name),
            ];
            let mut requirements = elements(&rule["labels"]).iter();
            !must.contains(&Some(false))
                && !must_not.contains(&Some(true))
                && requirements.all(|label| {
                    label["operator"] == "In"
                        && elements(&label["values"]).contains(&labels[text(&label["key"])])
                })
        });
    let secrets = rules.flat_map(|rule| elements(&rule["secrets"]));
    secrets
        .map(|secret| {
            text(secret)
                .replace("{{tenant.name}}", tenant)
                .replace("{{namespace}}", name)
        })
        .collect()
}
