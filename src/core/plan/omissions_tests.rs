use serde_json::{Value, json};

use crate::plan::{
    TargetPlan,
    testing::{World, compiled, config_map},
};

/// Each namespace has a Secret of its own name, and `gone` is no namespace.
fn world() -> World {
    let namespaces = [
        ("app", ""),
        ("kube-system", ""),
        ("solar-a", "solar"),
        ("solar-b", "solar"),
        ("wind-a", "wind"),
        ("zone", ""),
    ];
    let homes = namespaces.iter().map(|(name, _)| *name).chain(["gone"]);
    homes.fold(World::new(&namespaces), |world, name| {
        world.with_secret(json!({"namespace": name, "name": name}))
    })
}

fn names(plan: &TargetPlan) -> Vec<&str> {
    plan.items.iter().map(|item| &*item.key.name).collect()
}

fn with(mut spec: Value, key: &str, value: Value) -> Value {
    spec[key] = value;
    spec
}

fn of_block(block: Value) -> Value {
    json!({"resources": [block]})
}

fn copies(reference: Value) -> Value {
    of_block(json!({"namespacedItems": [reference]}))
}

fn generating(template: &str) -> Value {
    json!({"generators": [{"template": template}]})
}

#[track_caller]
fn assert_refused(spec: Value, cause: &str) {
    let compiled = compiled("main", spec);
    let problems = &compiled.problems;
    assert!(
        problems.len() == 1 && problems[0].message.contains(cause),
        "{problems:?}"
    );
    let cluster = world().cluster;
    let mut candidates = compiled.candidates(&cluster).into_iter();
    assert!(candidates.all(|name| compiled.target(&cluster, &name).is_none()));
    assert!(!compiled.knows_its_targets());
}

#[test]
fn a_source_found_with_no_namespace_stays_in_its_tenant_or_its_target() {
    let spec = copies(json!({"kind": "Secret", "selector": {}}));
    let tenants = compiled("main", spec.clone());
    let plan = world().plan(&tenants, "solar-b");
    assert_eq!(names(&plan), ["app", "solar-a", "zone"]);
    assert!(plan.failures.is_empty() && plan.is_complete());
    let told = plan.clashes.iter().map(|it| it.message.split(',').next());
    assert_eq!(
        Vec::from_iter(told.flatten()),
        [
            "Secret kube-system/kube-system stays in Kubernetes' own namespace",
            "Secret wind-a/wind-a stays in its tenant",
            "Secret gone/gone stays in a namespace whose tenant is not known",
        ]
    );
    assert_eq!(names(&world().plan(&tenants, "wind-a")), ["app", "zone"]);

    let plain = with(spec, "namespaces", json!({"names": ["app", "solar-b"]}));
    let plain = compiled("main", plain);
    assert_eq!(names(&world().plan(&plain, "solar-b")), ["solar-a", "zone"]);
    assert_eq!(names(&world().plan(&plain, "app")), ["zone"]);
}

#[test]
fn a_named_namespace_hands_out_any_source() {
    for home in ["wind-a", "kube-system"] {
        let spec = compiled("main", copies(json!({"kind": "Secret", "namespace": home})));
        assert_eq!(names(&world().plan(&spec, "solar-a")), [home]);
    }
}

#[test]
fn context_with_no_namespace_is_confined_like_a_source() {
    let each = "{{ range .found }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: zone, name: {{ .metadata.name }} }}{{ end }}";
    let read = |scope, kind, target| {
        let reference =
            json!({"index": "found", "kind": kind, "namespace": "{{namespace}}", "selector": {}});
        let block = with(
            generating(each),
            "context",
            json!({"resources": [reference]}),
        );
        let spec = compiled("main", with(of_block(block), "scope", json!(scope)));
        names(&world().plan(&spec, target)).join(" ")
    };
    assert_eq!(read("Tenant", "Secret", "wind"), "app wind-a zone");
    assert_eq!(read("Tenant", "Route", "wind"), "app wind-a zone");
    assert_eq!(read("None", "Secret", "None"), "app zone");
    assert!(read("None", "Route", "None").contains("solar-a solar-b wind-a"));
}

#[test]
fn an_omission_is_refused_only_in_a_global_resource_that_gives_a_secret() {
    let empty = json!({"matchLabels": {}});
    let copying = |kind, fields: Value| copies(with(fields, "kind", json!(kind)));
    let named = |kind| copying(kind, json!({"namespace": "zone", "name": "a"}));
    let spec_of = |kind| {
        [
            (
                copying(kind, json!({})),
                "has no name, selector or namespace",
            ),
            (
                copying(kind, json!({"namespace": ""})),
                "write selector: {}",
            ),
            (
                copying(kind, json!({"namespace": "{{ .namespace }}"})),
                "unknown placeholder {{ .namespace }}",
            ),
            (
                copying(
                    kind,
                    json!({"selector": {"matchLabels": {"a": "{{tenant}}"}}}),
                ),
                "unknown placeholder {{tenant}}",
            ),
            (
                copying(kind, json!({"namespace": "zone", "selector": empty})),
                "namespacedItems[0].selector.matchLabels is empty",
            ),
            (
                with(
                    named(kind),
                    "tenantSelector",
                    json!({"matchExpressions": []}),
                ),
                "spec.tenantSelector.matchExpressions is empty",
            ),
            (
                with(named(kind), "namespaces", json!({"selector": empty})),
                "spec.namespaces.selector.matchLabels is empty",
            ),
            (
                with(
                    named(kind),
                    "namespaces",
                    json!({"selector": {}, "names": null}),
                ),
                "spec.namespaces.names has no value",
            ),
        ]
    };
    for (spec, cause) in spec_of("Secret") {
        assert_refused(spec, cause);
    }
    for (spec, _) in spec_of("ConfigMap") {
        assert_eq!(compiled("main", spec).problems, []);
    }
    let own = copying("Secret", json!({"selector": empty}));
    assert_eq!(compiled("solar-a/main", own).problems, []);
}

#[test]
fn a_secret_counts_however_a_block_gives_it() {
    let spec = |block| of_block(with(block, "namespaceSelector", json!({"matchLabels": {}})));
    let cause = "spec.resources[0].namespaceSelector.matchLabels is empty";
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
    let context = json!({"resources": [{"kind": "Secret", "name": "a"}]});
    let harmless = generating(&config_map("a").to_string().replace("{{namespace}}", ""));
    for block in [
        json!({"rawItems": [secret]}),
        generating("apiVersion: v1\nkind: Secret\nmetadata: {name: a}"),
        with(harmless.clone(), "context", context),
    ] {
        assert_refused(spec(block), cause);
    }
    let hidden = generating("{apiVersion: v1, kind: {{ title `secret` }}, metadata: {name: a}}");
    let plan = world().plan(&compiled("main", spec(hidden)), "solar-a");
    assert!(plan.items.is_empty() && !plan.is_complete());
    assert!(plan.failures[0].message.starts_with(cause));
    let plan = world().plan(&compiled("main", spec(harmless)), "solar-a");
    assert_eq!(names(&plan), ["a"]);
}

#[test]
fn namespaces_needs_names_or_a_selector() {
    let spec = |namespaces| {
        let raw = of_block(json!({"rawItems": [config_map("a")]}));
        with(raw, "namespaces", namespaces)
    };
    for namespaces in [json!({}), json!({"except": ["a"]})] {
        assert_refused(spec(namespaces), "spec.namespaces needs names or selector");
    }
    let all = compiled("main", spec(json!({"selector": {}})));
    assert_eq!(names(&world().plan(&all, "zone")), ["a"]);
}

#[test]
fn a_field_that_the_scope_would_ignore_is_refused() {
    let narrowed = json!({"namespaceSelector": {"matchLabels": {"a": "b"}}});
    for (spec, field) in [
        (copies(json!({"kind": "Role"})), "namespacedItems"),
        (of_block(narrowed), "namespaceSelector"),
        (
            json!({"resources": [], "namespaces": {"selector": {}}}),
            "spec.namespaces",
        ),
    ] {
        for scope in ["Tenant", "None"] {
            let cause = format!("{field} needs scope Namespace");
            assert_refused(with(spec.clone(), "scope", json!(scope)), &cause);
        }
    }
}
