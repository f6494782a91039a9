use serde_json::{Value, json};

use super::*;
use crate::{
    manifests::Manifest,
    model::{
        Labels, NamePatterns, TypeName,
        replicators::{Tool, pushes_to},
    },
};

fn annotated(tool: Tool, key: &str, settings: &[(&str, &str)]) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let prefixed =
        |(name, value): &(&str, &str)| (format!("{}{name}", tool.prefix()), json!(value));
    let annotations: Value = settings.iter().map(prefixed).collect();
    let metadata = json!({"namespace": namespace, "name": name, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
}

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn reflected(settings: &[(&str, &str)]) -> Value {
    let on = [
        ("reflection-allowed", "true"),
        ("reflection-auto-enabled", "True"),
    ];
    annotated(Tool::Reflector, "platform/ca", &[&on, settings].concat())
}

struct Imported {
    manifests: Vec<manifest::Manifest>,
    gaps: String,
    notes: String,
}

impl Imported {
    fn new(objects: &[Value]) -> Self {
        Self::with(objects, &Options::default())
    }

    fn with(objects: &[Value], options: &Options) -> Self {
        let manifest = |object: &Value| Manifest {
            type_name: TypeName::new(
                object["apiVersion"].as_str().unwrap(),
                object["kind"].as_str().unwrap(),
            ),
            object: object.clone(),
            place: "file:1".into(),
        };
        let mut remarks = Remarks::default();
        let manifests = objects.iter().map(manifest).collect();
        let inventory = Inventory::of_files(manifests, None, &mut remarks).unwrap();
        Self {
            manifests: translate(&inventory, options, &mut remarks),
            gaps: Vec::from_iter(remarks.gaps).join("\n"),
            notes: Vec::from_iter(remarks.notes).join("\n"),
        }
    }

    /// The same part of each resource.
    fn each(&self, pointer: &str) -> Value {
        let resources = self.manifests.iter().map(|found| found.to_value("a.b"));
        resources
            .map(|resource| resource.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }
}

const NAMESPACES: &str = "/spec/namespaces";
const ITEM: &str = "/spec/resources/0/namespacedItems/0";
const ALLOWED: &str = "reflection-allowed-namespaces";
const AUTO: &str = "reflection-auto-namespaces";
const AUTO_SELECTOR: &str = "reflection-auto-namespaces-selector";

#[test]
fn a_list_of_kubernetes_replicator_reaches_the_names_that_the_tool_would() {
    let names = [
        "app", "app-", "app-1", "app-x", "my-app", "ci", "ci-7", "my-ci", "other",
    ];
    for list in [
        "app",
        "*",
        ".*",
        "app-*",
        "*-app",
        "app-[0-9]+, ci",
        "^app$",
        "app|ci",
        "^app$|^ci$",
        "(app|ci)-.*",
        "my|-|er",
        "[a|c].*",
        "app,,",
        "",
    ] {
        let source = annotated(Tool::Replicator, "platform/ca", &[("replicate-to", list)]);
        let imported = Imported::new(std::slice::from_ref(&source));
        assert_eq!(imported.gaps, "", "{list}");
        let printed = imported.each("/spec/namespaces/names");
        for name in names {
            let matches = |pattern: &Value| {
                let parsed = NamePatterns::parse(&[pattern.as_str().unwrap().into()]);
                parsed.unwrap().unwrap().matches(name)
            };
            let mut lists = printed.as_array().unwrap().iter();
            let reached =
                lists.any(|list| list.as_array().is_none_or(|all| all.iter().any(matches)));
            let pushed = pushes_to(&source["metadata"]["annotations"], name, &Labels::new());
            assert_eq!(reached, pushed, "{name} by {list:?}, as {printed}");
        }
    }
}

#[test]
fn names_and_a_selector_of_kubernetes_replicator_give_a_resource_each() {
    let settings = [
        ("replicate-to", "app-.*,ci-[0-9]+,web"),
        ("replicate-to-matching", "stage=prod,!frozen\n"),
    ];
    let imported = Imported::new(&[annotated(Tool::Replicator, "platform/ca", &settings)]);
    let frozen = json!({"key": "frozen", "operator": "DoesNotExist"});
    assert_eq!(
        imported.each(NAMESPACES),
        json!([
            {"names": ["app-*", "/ci-[0-9]+/", "web"]},
            {"selector": {"matchLabels": {"stage": "prod"}, "matchExpressions": [frozen]}},
        ])
    );
    assert_eq!(
        imported.each("/metadata/name"),
        json!(["secret.platform.ca", "secret-2.platform.ca"])
    );
    assert_eq!(
        imported.each("/spec/settings/takeOver"),
        json!([true, true])
    );
}

#[test]
fn reflector_reaches_what_is_both_allowed_and_automatic() {
    let prod = json!({"matchLabels": {"stage": "prod"}});
    for (settings, namespaces) in [
        (&[][..], json!([{"selector": {}}])),
        (&[(ALLOWED, ""), (AUTO, "")], json!([{"selector": {}}])),
        (&[(AUTO, " ")], json!([])),
        (&[(ALLOWED, "a, b-.*")], json!([{"names": ["a", "b-*"]}])),
        (
            &[(ALLOWED, "a,b-[0-9]"), (AUTO, "b-1,c,a.*")],
            json!([{"names": ["b-1", "a"]}]),
        ),
        (
            &[(ALLOWED, "team-.*,ci-.*"), (AUTO, "team-a-[0-9]+")],
            json!([{"names": ["/team-a-[0-9]+/"]}]),
        ),
        (&[(AUTO, "dev|dev-2|qa")], json!([{"names": ["dev", "qa"]}])),
        (
            &[
                (ALLOWED, "a.*"),
                (AUTO, "ab"),
                (AUTO_SELECTOR, "stage=prod"),
            ],
            json!([{"names": ["ab"]}, {"names": ["a*"], "selector": prod}]),
        ),
        (
            &[(AUTO, "^(?!kube-system$).*")],
            json!([{"except": ["kube-system"], "selector": {}}]),
        ),
        (
            &[(AUTO, "(?!kube-|default$)[a-z-]+")],
            json!([{"names": ["/[a-z-]+/"], "except": ["/(?:kube-|default$).*/"]}]),
        ),
        (
            &[(ALLOWED, "^((?!test).)*$"), (AUTO, "app-.*")],
            json!([{"names": ["app-*"], "except": ["*test*"]}]),
        ),
    ] {
        let imported = Imported::new(&[reflected(settings)]);
        assert_eq!(imported.each(NAMESPACES), namespaces, "{settings:?}");
        assert_eq!(imported.gaps, "", "{settings:?}");
    }
}

#[test]
fn what_cannot_be_expressed_is_listed_and_never_widens_the_reach() {
    let known = ["team-a-prod", "team-b", "x-prod"].map(|name| namespace(name, json!({})));
    let pushed = |settings| annotated(Tool::Replicator, "platform/ca", settings);
    let mut token = reflected(&[]);
    token["type"] = json!("kubernetes.io/service-account-token");
    for (source, namespaces, gap) in [
        (
            reflected(&[(ALLOWED, "team-.*"), (AUTO, ".*-prod")]),
            json!([{"names": ["team-a-prod"]}]),
            "only the namespaces that match now",
        ),
        (reflected(&[(ALLOWED, "*")]), json!([]), "\"*\" in"),
        (
            reflected(&[(AUTO, "a,.*(?<!-test)")]),
            json!([{"names": ["a"]}]),
            "is not supported",
        ),
        (
            reflected(&[(AUTO_SELECTOR, "a: b")]),
            json!([]),
            "not a valid label key",
        ),
        (
            reflected(&[("reflection-allowed", "yes")]),
            json!([]),
            "is \"yes\", and so not true",
        ),
        (
            reflected(&[("reflects", "other/ca")]),
            json!([]),
            "is a copy itself",
        ),
        (
            pushed(&[("replicate-to", "(?i)APP")]),
            json!([]),
            "is not supported",
        ),
        (token, json!([]), "service-account token"),
        (
            pushed(&[("replicate-to-matching", "size>3")]),
            json!([]),
            "compares numbers",
        ),
        (
            pushed(&[("replicate-too", "a")]),
            json!([]),
            "has no annotation \"replicate-too\"",
        ),
        (
            pushed(&[("replicate-from", "ca")]),
            json!([]),
            "is not NAMESPACE/NAME",
        ),
        (
            pushed(&[("replicate-to", "a"), ("keep-owner-references", "true")]),
            json!([{"names": ["a"]}]),
            "never has an owner reference",
        ),
    ] {
        let imported = Imported::new(&[&known[..], &[source]].concat());
        assert_eq!(imported.each(NAMESPACES), namespaces, "{gap}");
        assert!(imported.gaps.contains(gap), "{gap}: {}", imported.gaps);
    }
}

#[test]
fn an_object_that_asks_for_a_source_gets_it_only_where_the_source_allows() {
    for (tool, allowed, list, pointer) in [
        (Tool::Reflector, "reflection-allowed", ALLOWED, "reflects"),
        (
            Tool::Replicator,
            "replication-allowed",
            "replication-allowed-namespaces",
            "replicate-from",
        ),
    ] {
        let asking = |key| annotated(tool, key, &[(pointer, "platform/ca")]);
        let objects = [
            annotated(tool, "platform/ca", &[(allowed, "true"), (list, "app-.*")]),
            asking("app-1/ca"),
            asking("app-2/ca"),
            asking("app-2/trust"),
            asking("intruder/ca"),
        ];
        let imported = Imported::new(&objects);
        assert_eq!(
            imported.each(NAMESPACES),
            json!([{"names": ["app-1", "app-2"]}, {"names": ["app-2"]}])
        );
        assert_eq!(
            imported.each(&format!("{ITEM}/targetName")),
            json!([null, "trust"])
        );
        assert_eq!(
            imported.gaps,
            "Secret intruder/ca: its source Secret platform/ca does not allow its namespace"
        );
        let lenient = Options {
            allow_all: true,
            ..Options::default()
        };
        let is_lenient = Imported::with(&objects, &lenient).gaps.is_empty();
        assert_eq!(is_lenient, tool == Tool::Replicator);
    }
}

#[test]
fn a_permission_by_label_needs_the_namespace() {
    let settings = [
        ("reflection-allowed", "true"),
        ("reflection-allowed-namespaces-selector", "stage=prod"),
    ];
    let mut objects = vec![
        annotated(Tool::Reflector, "platform/ca", &settings),
        annotated(Tool::Reflector, "app/ca", &[("reflects", "platform/ca")]),
    ];
    let without = Imported::new(&objects);
    assert!(without.manifests.is_empty() && without.gaps.contains("add Namespace app"));
    objects.push(namespace("app", json!({"stage": "prod"})));
    let with = Imported::new(&objects);
    assert_eq!(with.each(NAMESPACES), json!([{"names": ["app"]}]));
}

#[test]
fn reflector_spares_a_namespace_with_its_own_object_and_so_does_the_resource() {
    let options = Options {
        except: vec!["kube-*".parse().unwrap()],
        ..Options::default()
    };
    let mirror = [("reflects", "gone/old"), ("auto-reflects", "True")];
    let objects = [
        reflected(&[]),
        annotated(Tool::Reflector, "own/ca", &[]),
        annotated(Tool::Reflector, "app/old", &mirror),
    ];
    let imported = Imported::with(&objects, &options);
    assert_eq!(
        imported.each(NAMESPACES),
        json!([{"except": ["own", "kube-*"], "selector": {}}])
    );
    assert!(imported.notes.contains("Secret app/old: no resource wants"));
}

#[test]
fn labels_that_the_tool_did_not_copy_stay_off_and_new_annotations_are_named() {
    let pushed = |settings| annotated(Tool::Replicator, "platform/ca", settings);
    for (mut source, selector) in [
        (pushed(&[("replicate-to", "a")]), json!(null)),
        (
            pushed(&[("replicate-to", "a"), ("strip-labels", "true")]),
            json!({"matchExpressions": [{"key": "team", "operator": "Exists"}]}),
        ),
        (
            reflected(&[]),
            json!({"matchExpressions": [{"key": "team", "operator": "Exists"}]}),
        ),
    ] {
        source["metadata"]["labels"] = json!({"team": "a", "app.kubernetes.io/instance": "b"});
        source["metadata"]["annotations"]["example.com/role"] = json!("hush");
        let imported = Imported::new(&[source]);
        assert_eq!(
            imported.each(&format!("{ITEM}/selector")),
            json!([selector])
        );
        assert_eq!(
            imported.notes,
            "Secret platform/ca: its copies gain the annotations example.com/role"
        );
    }
}

#[test]
fn a_certificate_stands_for_its_secret_and_any_name_gives_a_valid_one() {
    let certificate = json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Certificate",
        "metadata": {"namespace": "platform", "name": "web"},
        "spec": {"secretName": "web-tls", "secretTemplate": reflected(&[])["metadata"]},
    });
    let role = |name| {
        let mut role = annotated(Tool::Replicator, name, &[("replicate-to", "a")]);
        (role["apiVersion"], role["kind"]) = (json!("rbac.authorization.k8s.io/v1"), json!("Role"));
        role
    };
    let other = json!({"apiVersion": "a/v1", "kind": "Chart", "spec": reflected(&[])});
    let imported = Imported::new(&[certificate, role("p/Ops:read"), role("p/ops-read"), other]);
    let names = imported.each("/metadata/name");
    assert_eq!(names[1], "role.p.ops-read");
    assert_eq!(names[2], "secret.platform.web-tls");
    let hashed = names[0].as_str().unwrap().strip_prefix("role.p.ops-read-");
    assert_eq!(hashed.map(str::len), Some(8), "{names}");
    assert!(imported.gaps.starts_with("file:1: a Chart has annotations"));
}
