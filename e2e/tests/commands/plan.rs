use std::collections::{BTreeMap, BTreeSet};

use e2e::prelude::*;

use crate::support::*;

/// `verb Kind namespace/name` for every object in a plan.
fn lines(plan: &Ran) -> BTreeSet<String> {
    let plan = plan.json();
    let groups = elements(&plan["changes"]).iter();
    let lines = groups.flat_map(|group| {
        elements(&group["objects"]).iter().map(move |object| {
            let [verb, kind, namespace, name] = [
                &group["verb"],
                &group["kind"],
                &object["namespace"],
                &object["name"],
            ]
            .map(|word| word.as_str().unwrap_or_default());
            format!("{verb} {kind} {namespace}/{name}")
        })
    });
    lines.collect()
}

async fn snapshot(api: &Client, namespaces: &[String]) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for namespace in namespaces {
        for kind in [SECRET, CONFIG_MAP, Kind::new("v1", "Service")] {
            let listed = api.list(&kind.within(namespace)).await.into_iter();
            let ours = listed.filter(|object| object["metadata"]["name"] != "kube-root-ca.crt");
            objects.extend(ours.map(|object| {
                (
                    format!("{} {}", kind.name, key_of(&object)),
                    object["metadata"].clone(),
                )
            }));
        }
    }
    objects
}

/// What happened between two snapshots, in the words of a plan.
fn happened(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let managed = |metadata: &Value| !metadata["labels"][MANAGED_BY].is_null();
    let lines = before.keys().chain(after.keys()).filter_map(|key| {
        let verb = match (before.get(key), after.get(key)) {
            (None, _) => "create",
            (_, None) => "delete",
            (Some(old), Some(new)) if old == new => return None,
            (Some(old), Some(new)) if old["uid"] != new["uid"] => "replace",
            (Some(old), _) if !managed(old) => "adopt",
            (_, Some(new)) if !managed(new) && new["labels"][CREATED_BY].is_null() => "withdraw",
            (_, Some(new)) if !managed(new) => "disown",
            _ => "update",
        };
        Some(format!("{verb} {key}"))
    });
    lines.collect()
}

#[tokio::test]
async fn what_plan_says_is_what_the_controller_then_does() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    let mut namespaces = api.add_tenant("truth", 3).await;
    namespaces.push("truth-3".into());
    api.apply(&config_map("truth-0/shared", &[("own", "kept")]))
        .await;
    let frozen = |text| merged(note("frozen", text), json!({"immutable": true}));
    let resource = |items: &[Value], spec| {
        let blocks = json!([copy_of(SECRET, "truth-system/regcred"), raw_items(items)]);
        with_spec(
            global_resource("truth", blocks),
            merged(json!({"settings": {"adopt": true}}), spec),
        )
    };
    let source = |token| secret("truth-system/regcred", &[("token", token)]);
    let tenant = api.get(TENANT, "truth").await.unwrap();
    let first = [
        service("web"),
        frozen("one"),
        note("shared", "one"),
        note("old", "one"),
    ];
    let second = [
        service("web"),
        frozen("two"),
        note("shared", "two"),
        note("new", "one"),
    ];
    let edits = [
        vec![source("one"), resource(&first, json!({}))],
        vec![resource(&second, json!({}))],
        vec![source("two")],
        vec![tenant_namespace("truth-3", &tenant), namespace("truth-2")],
        vec![resource(&second[..2], json!({}))],
        vec![resource(&second[..1], json!({"pruningOnDelete": false}))],
    ];
    let mut verbs = BTreeSet::new();
    for edit in edits {
        let before = snapshot(api, &namespaces).await;
        let said = lines(&user.plan("-o json", &edit).await.exits(1));
        assert_eq!(snapshot(api, &namespaces).await, before, "plan wrote");
        api.apply_all(&edit).await;
        eventually("the controller to do as planned", async || {
            let done = happened(&before, &snapshot(api, &namespaces).await);
            if done == said {
                Ok(())
            } else {
                Err((done, said.clone()))
            }
        })
        .await;
        api.wait_ready(&resource(&[], json!({}))).await;
        user.plan("", &edit).await.exits(0).says(&["No changes."]);
        assert_eq!(happened(&before, &snapshot(api, &namespaces).await), said);
        verbs.extend(
            said.iter()
                .filter_map(|line| Some(line.split_once(' ')?.0.to_owned())),
        );
    }
    let all = [
        "adopt", "create", "delete", "disown", "replace", "update", "withdraw",
    ];
    assert_eq!(Vec::from_iter(verbs), all);
}

#[tokio::test]
async fn equal_changes_read_as_one_with_deletions_first_and_secrets_masked() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("group", 9).await;
    let key = |token| secret("key", &[("token", token), ("same", "constant")]);
    apply_ready(
        api,
        &giving(
            "group",
            &[
                key("first-value"),
                note("where", "at {{namespace}}"),
                note("gone", "x"),
            ],
        ),
        27,
    )
    .await;
    let edited = giving(
        "group",
        &[key("second-value"), note("where", "in {{namespace}}")],
    );
    let values = ["first-value", "second-value", "constant"];
    let encoded = values.map(base64);
    let plan = user
        .plan("", std::slice::from_ref(&edited))
        .await
        .exits(1)
        .says(&[
            "delete   ConfigMap/gone in 9 namespaces",
            "group-0, group-1, group-2, group-3, group-4 and 4 more",
            "update   ConfigMap/where in 9 namespaces",
            "-   text: at {{namespace}}",
            "+   text: in {{namespace}}",
            "update   Secret/key in 9 namespaces",
            "token: '*** (before)'",
            "token: '*** (after)'",
            "Plan: 9 to delete, 18 to update.",
        ]);
    for ran in [plan, user.plan("-o yaml", &[edited]).await] {
        ran.never_says(&values)
            .never_says(&encoded.each_ref().map(String::as_str));
    }
}

#[tokio::test]
async fn what_a_template_took_from_a_secret_stays_masked_when_it_no_longer_reads_one() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("taint", 1).await;
    api.apply(&secret("taint-system/db", &[("password", "hunter2")]))
        .await;
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dsn}, data: {text: '{{ (index .db 0).data.password | b64dec }}'}}";
    let context = json!({"resources": [{"index": "db", "kind": "Secret", "namespace": "taint-system", "name": "db"}]});
    let resource = global_resource(
        "taint",
        json!([{"context": context, "generators": [{"template": template}]}]),
    );
    let create = user.plan("", std::slice::from_ref(&resource)).await;
    create
        .exits(1)
        .says(&["text: '***'"])
        .never_says(&["hunter2"]);
    apply_ready(api, &resource, 1).await;
    let plain = user
        .plan("", &[giving("taint", &[note("dsn", "none")])])
        .await;
    plain
        .exits(1)
        .says(&["ConfigMap/dsn", "(before)"])
        .never_says(&["hunter2"]);
}

#[tokio::test]
async fn refusals_are_foreseen_with_the_cause_that_the_controller_then_reports() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("refuse", 1).await;
    api.apply_all(&[
        note("refuse-0/taken", "theirs"),
        note("refuse-0/held", "theirs"),
    ])
    .await;
    let account = json!({"serviceAccount": {"namespace": "refuse-system", "name": "nobody"}});
    let cases = [
        (
            note("taken", "ours"),
            json!({}),
            "exists and cannot be adopted",
        ),
        (
            note("held", "ours"),
            json!({"settings": {"adopt": true}}),
            "settings.force is off",
        ),
        (
            config_map("odd", &[("no spaces", "x")]),
            json!({}),
            "a valid config key",
        ),
        (note("denied", "x"), account, "cannot patch resource"),
    ];
    for (at, (item, spec, cause)) in cases.into_iter().enumerate() {
        let resource = named(
            with_spec(giving("refuse", &[item]), spec),
            &format!("refuse-{at}"),
        );
        let plan = user.plan("", std::slice::from_ref(&resource)).await;
        plan.exits(1).says(&["refused ", cause, "Plan: 1 refused."]);
        api.apply(&resource).await;
        api.wait_failed(&resource, cause).await;
    }
}

#[tokio::test]
async fn sources_are_read_as_the_resources_account_and_roles_in_the_files_count() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("actor", 2).await;
    api.apply(&note("actor-0/source", "x")).await;
    let resource = tenant_resource(
        "actor-0/copy",
        json!([copy_of(CONFIG_MAP, "actor-0/source")]),
    );
    let resource = with_spec(resource, json!({"serviceAccount": {"name": "copier"}}));
    let alone = user.plan("", std::slice::from_ref(&resource)).await;
    alone
        .exits(2)
        .says(&["actor-0:copier\" cannot get"])
        .never_says(&["text: x"]);
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    let files = [
        &account("actor-0/copier", "actor-0", rules)[..],
        &[resource],
    ]
    .concat();
    user.plan("", &files)
        .await
        .exits(1)
        .says(&["create   ConfigMap/source in actor-1", "note: a right"]);
}

#[tokio::test]
async fn nothing_is_pruned_for_a_block_that_fails_or_a_resource_that_is_cordoned() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("stay", 1).await;
    apply_ready(api, &giving("stay", &[note("note", "x")]), 1).await;
    let broken = global_resource(
        "stay",
        json!([{"generators": [{"template": "{{ fail \"no\" }}"}]}]),
    );
    let plan = user.plan("", &[broken]).await.exits(2);
    plan.says(&["error ", "kept     ConfigMap/note"])
        .never_says(&["delete"]);
    let cordoned = with_spec(giving("stay", &[]), json!({"cordoned": true}));
    let plan = user.plan("", &[cordoned]).await.exits(1);
    plan.says(&["held     ConfigMap/note", "cordoned"])
        .never_says(&["delete"]);
}

#[tokio::test]
async fn the_commands_need_no_controller_and_write_nothing() {
    let plane = ControlPlane::start().await;
    let user = User(plane.kubeconfig(&plane.controller_token));
    plane.admin.add_tenant("still", 2).await;
    let resource = giving("still", &[note("note", "x")]);
    plane.admin.apply(&resource).await;
    let mark = plane.audit().mark();
    user.plan("--reads-only", std::slice::from_ref(&resource))
        .await
        .exits(1)
        .says(&["2 to create"]);
    user.run("status")
        .await
        .exits(0)
        .says(&["0 of 2 in place, 2 pending"]);
    user.run("wait -n still-0 --timeout 0")
        .await
        .exits(1)
        .says(&["ConfigMap/note: yet to be created"]);
    assert_eq!(plane.audit().since(mark).writes().len(), 0);
    user.plan("", &[resource])
        .await
        .exits(1)
        .says(&["2 to create"]);
    user.run("explain -n still-0")
        .await
        .exits(0)
        .says(&["pending  ConfigMap/note"]);
    let writes = eventually("the dry runs to be logged", async || {
        Some(plane.audit().since(mark).writes()).filter(|writes| writes.len() >= 3)
    })
    .await;
    assert!(
        writes.iter().all(|write| write.uri.contains("dryRun=All")),
        "{writes:?}"
    );
    assert_eq!(plane.admin.get(CONFIG_MAP, "still-0/note").await, None);
}

#[tokio::test]
async fn a_user_who_may_only_read_gets_the_plan_and_is_told_what_was_not_checked() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("reader", 2).await;
    api.apply(&note("reader-system/note", "old")).await;
    apply_ready(
        api,
        &global_resource("reader", json!([copy_of(CONFIG_MAP, "reader-system/note")])),
        2,
    )
    .await;
    let user = User::confined(&cluster, "reader-system", json!([])).await;
    let rules =
        json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]});
    let binding = cluster_role_binding(
        "reader",
        "reader",
        "system:serviceaccount:reader-system:job",
    );
    api.apply_all(&[object(CLUSTER_ROLE, "reader", rules), binding])
        .await;
    eventually("the role to count", async || {
        user.run("status reader").await.code == 0
    })
    .await;
    let plan = user
        .plan("", &[note("reader-system/note", "new")])
        .await
        .exits(1);
    plan.says(&[
        "-   text: old",
        "+   text: new",
        "Plan: 2 to update.",
        "note: you may not",
    ]);
}

#[tokio::test]
async fn a_narrower_selector_deletes_only_what_no_other_resource_wants() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    let namespaces = api.add_tenant("narrow", 2).await;
    let wide = giving("narrow", &[note("alone", "x"), note("both", "x")]);
    apply_ready(api, &wide, 4).await;
    apply_ready(
        api,
        &named(giving("narrow", &[note("both", "x")]), "narrow-too"),
        2,
    )
    .await;
    let narrow = with_spec(
        wide,
        // Without this limit, an edit that leaves no target is held.
        json!({"tenantSelector": {"matchLabels": {"tier": "gold"}}, "pruneLimit": "100%"}),
    );
    let said = lines(
        &user
            .plan("-o json", std::slice::from_ref(&narrow))
            .await
            .exits(1),
    );
    let expected = [
        "delete ConfigMap narrow-0/alone",
        "delete ConfigMap narrow-1/alone",
        "withdraw ConfigMap narrow-0/both",
        "withdraw ConfigMap narrow-1/both",
    ];
    assert_eq!(Vec::from_iter(said), expected);
    apply_ready(api, &narrow, 0).await;
    let left = snapshot(api, &namespaces).await;
    assert_eq!(
        Vec::from_iter(left.keys()),
        ["ConfigMap narrow-0/both", "ConfigMap narrow-1/both"]
    );
}

#[tokio::test]
async fn beside_capsule_a_resource_is_held_while_capsule_has_one_of_its_name() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    cluster
        .install_crds(&read_manifests(&tools::repository("crds/beside-capsule")))
        .await;
    api.add_tenant("twin", 1).await;
    let capsules = giving("twin", &[note("note", "x")]);
    let ours = [merged(
        capsules.clone(),
        json!({"apiVersion": "tenant-replicator.dev/v1beta2"}),
    )];
    let plan = async || {
        user.plan("--api-group tenant-replicator.dev", &ours)
            .await
            .exits(1)
    };
    plan().await.says(&["1 to create"]);
    api.apply(&with_spec(capsules, json!({"cordoned": true})))
        .await;
    plan()
        .await
        .says(&["held ", "Capsule has a resource of this name"]);
}

#[tokio::test]
async fn a_question_about_one_resource_meets_its_rival_and_lists_no_other_replica() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("asked", 1).await;
    api.add_tenant("asked-bulk", 10).await;
    let bulk = Vec::from_iter((0..10).map(|at| note(&format!("bulk-{at}"), "x")));
    apply_ready(api, &giving("asked-bulk", &bulk), 100).await;
    let own = |items: &[Value]| giving("asked", items);
    apply_ready(api, &own(&[note("own", "x"), note("old", "x")]), 2).await;
    let rival = named(own(&[note("contested", "theirs")]), "asked-rival");
    apply_ready(api, &rival, 1).await;

    let reader = "system:serviceaccount:asked-system:job";
    let rules = json!([
        {"apiGroups": ["", "capsule.clastix.io"], "resources": ["namespaces", "tenants", "globaltenantresources", "tenantresources"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
    ]);
    let no_lister = User::confined(&cluster, "asked-system", json!([])).await;
    api.apply_all(&[
        object(CLUSTER_ROLE, "asked", json!({"rules": rules})),
        cluster_role_binding("asked", "asked", reader),
    ])
    .await;
    api.wait_allowed(reader, json!({"resource": "configmaps", "verb": "get"}))
        .await;
    let status = no_lister.run("status asked").await.exits(0);
    status
        .says(&["2 of 2 in place"])
        .never_says(&["not checked: cannot"]);

    let edited = own(&[note("own", "x"), note("contested", "mine")]);
    let planned = user.plan("", &[edited]).await.exits(1);
    planned
        .says(&["delete", "ConfigMap/old"])
        .says(&["ConfigMap/contested"])
        .never_says(&["create ", "bulk"]);
}

#[tokio::test]
async fn a_secrets_value_stays_masked_if_the_resource_that_wrote_it_is_not_assessed() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("unlisted", 1).await;
    api.apply(&secret("unlisted-system/login", &[("token", "hunter2")]))
        .await;
    let context = json!({"kind": "Secret", "namespace": "unlisted-system", "name": "login", "index": "found"});
    let template = note("derived", "{{ (first .found).data.token | b64dec }}").to_string();
    let block =
        json!({"context": {"resources": [context]}, "generators": [{"template": template}]});
    apply_ready(api, &global_resource("unlisted", json!([block])), 1).await;
    // It now plans nothing and lists nothing, and its field stays.
    let idle =
        json!({"spec": {"cordoned": true, "tenantSelector": {"matchLabels": {"team": "none"}}}});
    api.patch(GLOBAL_TENANT_RESOURCE, "unlisted", &idle).await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "unlisted", |live| {
        condition(live, "Cordoned")["status"] == "True"
    })
    .await;
    api.patch_status(
        GLOBAL_TENANT_RESOURCE,
        "unlisted",
        &json!({"status": {"processedItems": null}}),
    )
    .await;

    let other = named(
        giving("unlisted", &[note("derived", "plain")]),
        "unlisted-other",
    );
    let forcing = with_spec(other, json!({"settings": {"force": true, "adopt": true}}));
    let planned = user.plan("", &[forcing]).await.exits(1);
    planned
        .says(&["ConfigMap/derived", "text"])
        .never_says(&["hunter2", "refused"]);
}
