//! Makes a history's changes on the server, as people and the namespace controller would.

use fake_apiserver::{Key, Server};
use serde_json::{Value, json};

use super::{
    fields::{FREE_KEYS, SHARE, fields},
    history::{Approval, Change, Group, Kind, Listing, PLATFORM, POLICY},
    manifests::{self, api_version},
    network::Cluster,
    observe::{is_replicated, is_resource, text},
    request::{PEOPLE, Request},
};

impl Cluster {
    /// The restores involve the controllers, and are left to the caller.
    pub fn change(&mut self, change: &Change) {
        match change {
            Change::PutTenant(name, plan) => self.put(manifests::tenant(name, plan)),
            Change::DeleteTenant(name) => self.delete(&Key::new("Tenant", "", name)),
            Change::PutNamespace(name, namespace) => {
                self.put(manifests::namespace(name, *namespace))
            }
            Change::DeleteNamespace(name) => self.delete_namespace(name),
            Change::PutResource(id, spec) => self.put(without_nulls(manifests::resource_for(
                self.monitor.install,
                *id,
                spec,
            ))),
            Change::DeleteResource(id) => self.delete(&id.stored()),
            Change::Create(key, content) => {
                self.delete(&key.stored());
                self.create(&manifests::object(*key, &fields(*key, *content, "")));
            }
            Change::Reflect(key, content) => {
                self.delete(&key.stored());
                let mut copy = manifests::object(*key, &fields(*key, *content, ""));
                copy["metadata"]["annotations"] = json!({
                    "reflector.v1.k8s.emberstack.com/reflects": format!("{PLATFORM}/{}", key.name),
                    "reflector.v1.k8s.emberstack.com/reflected-version": "1",
                });
                let collection = Key {
                    name: String::new(),
                    ..key.stored()
                };
                self.send("POST", &collection, "?fieldManager=reflector", &copy);
            }
            Change::PutAccount(namespace, name, listing) => {
                self.delete(&Key::new("ServiceAccount", namespace, name));
                listing
                    .inspect(|listing| self.create(&manifests::account(namespace, name, *listing)));
            }
            Change::WipeAccount(namespace, name) => {
                let account = manifests::account(namespace, name, Listing::Own);
                self.send("PATCH", &key_of(&account), "", &account);
            }
            Change::InstallMutatingPolicy(is_installed) => self.set_policy(*is_installed),
            Change::Approve(id, Approval::Change) => self.approve_changes(&id.stored()),
            Change::Approve(id, approval) => self.approve(&id.stored(), *approval),
            Change::Edit(key, content) => {
                let mut patch = manifests::object(*key, &fields(*key, *content, ""));
                for name in FREE_KEYS
                    .iter()
                    .filter(|_| matches!(key.kind, Kind::Secret | Kind::ConfigMap))
                {
                    patch["data"][name] = patch["data"][name].clone();
                }
                self.send("PATCH", &key.stored(), "", &patch);
            }
            Change::Share(key, shared) => {
                let patch = json!({"metadata": {"labels": {SHARE: shared.then_some("true")}}});
                self.send("PATCH", &key.stored(), "", &patch);
            }
            Change::Delete(key) => self.delete(&key.stored()),
            Change::Refuse(key, true) => drop(self.refused.insert(key.stored())),
            Change::Refuse(key, false) => drop(self.refused.remove(&key.stored())),
            Change::SaveEtcd | Change::RestoreEtcd | Change::RestoreBackup(_) => {
                unreachable!("{change:?}")
            }
        }
    }

    /// Creates an object, or replaces its labels and spec.
    pub fn put(&mut self, mut object: Value) {
        let key = key_of(&object);
        let Some(mut stored) = self.server.get(&key).map(|stored| Value::clone(stored)) else {
            return self.create(&object);
        };
        stored["metadata"]["labels"] = object["metadata"]["labels"].take();
        if let Some(paused) = object["metadata"]["annotations"].get(manifests::PAUSED) {
            stored["metadata"]["annotations"][manifests::PAUSED] = paused.clone();
        }
        if let Some(spec) = object.get_mut("spec") {
            stored["spec"] = spec.take();
        }
        self.send("PUT", &key, "", &stored);
    }

    fn create(&mut self, object: &Value) {
        self.create_as("", object);
    }

    fn create_as(&mut self, query: &str, object: &Value) {
        let key = key_of(object);
        // Age decides between rivals, and the API counts it in whole seconds.
        self.skipped_seconds += i64::from(is_resource(&key.kind));
        self.send(
            "POST",
            &Key {
                name: String::new(),
                ..key
            },
            query,
            object,
        );
    }

    pub fn delete(&mut self, key: &Key) {
        self.send("DELETE", key, "", &json!({}));
    }

    fn delete_namespace(&mut self, name: &str) {
        let key = Key::new("Namespace", "", name);
        self.delete(&key);
        let contents = self
            .server
            .objects()
            .map(|(key, _)| key)
            .filter(|key| key.namespace == name);
        for key in contents.cloned().collect::<Vec<_>>() {
            self.delete(&key);
        }
        if let Some(mut namespace) = self.server.get(&key).map(|stored| Value::clone(stored)) {
            namespace["spec"]["finalizers"] = json!([]);
            self.send("PUT", &key, "/finalize", &namespace);
        }
    }

    /// Creates again those objects of `lost` whose kind is `chosen`, as a restore tool does.
    fn set_policy(&mut self, is_installed: bool) {
        for kind in ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"] {
            let mut object = manifests::named(kind, "", POLICY);
            object["spec"]["paramKind"]["kind"] = "ClusterRole".into();
            match is_installed {
                true => self.put(object),
                false => self.delete(&Key::new(kind, "", POLICY)),
            }
        }
    }

    pub fn restore(
        &mut self,
        lost: &Server,
        chosen: impl Fn(&str) -> bool,
        keeps_managed_fields: bool,
    ) {
        let objects = lost
            .objects()
            .filter(|(key, _)| chosen(&key.kind) && self.server.get(key).is_none());
        let mut objects: Vec<Value> = objects.map(|(_, object)| Value::clone(object)).collect();
        objects.sort_by_key(|object| {
            (
                object["kind"] != "Namespace",
                text(&object["metadata"]["creationTimestamp"]).to_owned(),
            )
        });
        for mut object in objects {
            let managers = object["metadata"]["managedFields"].take();
            object.as_object_mut().map(|object| object.remove("status"));
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.retain(|name, _| {
                    ["name", "namespace", "labels", "annotations", "finalizers"]
                        .contains(&name.as_str())
                });
            }
            self.create_as("?fieldManager=velero", &object);
            if keeps_managed_fields && is_replicated(text(&object["kind"])) {
                self.send(
                    "PATCH",
                    &key_of(&object),
                    "",
                    &json!({"metadata": {"managedFields": managers}}),
                );
            }
        }
    }

    /// An object may be missing, since the controller need not have written it yet.
    pub fn send(&mut self, method: &str, key: &Key, subresource: &str, body: &Value) {
        let media_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{subresource}", path(key)))
            .header("content-type", media_type)
            .header("user-agent", "kubectl")
            .body(body.to_string().into_bytes())
            .expect("a valid request");
        let reply = self.handle(&request);
        // The name of an Event is random.
        if key.kind != "Event" {
            self.record(PEOPLE, &Request::new(request), reply.code);
        }
        assert!(
            reply.code < 300 || reply.code == 404,
            "{method} {key:?}: {}",
            String::from_utf8_lossy(&reply.body)
        );
    }
}

impl Group {
    pub fn holds(self, kind: &str) -> bool {
        match self {
            Self::Tenants => kind == "Tenant",
            Self::Namespaces => kind == "Namespace" || is_replicated(kind),
            Self::Resources => {
                kind == "GlobalTenantResource" || kind.starts_with("MutatingAdmission")
            }
        }
    }
}

/// As `kubectl apply` takes a null for the absence of a field.
pub fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let set = fields.into_iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| (name, without_nulls(value)))
        .collect()
}

fn key_of(object: &Value) -> Key {
    Key::new(
        text(&object["kind"]),
        text(&object["metadata"]["namespace"]),
        text(&object["metadata"]["name"]),
    )
}

fn path(key: &Key) -> String {
    let root = match api_version(&key.kind) {
        "v1" => "/api/v1".to_owned(),
        grouped => format!("/apis/{grouped}"),
    };
    let scope = if key.namespace.is_empty() {
        String::new()
    } else {
        format!("/namespaces/{}", key.namespace)
    };
    let plural = format!("{}s", key.kind.to_lowercase()).replace("policys", "policies");
    let path = format!("{root}{scope}/{plural}/{}", key.name);
    path.trim_end_matches('/').to_owned()
}
