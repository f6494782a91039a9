//! The chart's `namespaces` and `sourceClusters`.

use std::process::Output;

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

const REVIEW: Kind = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview");
const LISTED: &str = "solar-system,solar-0,solar-1,later";

fn install(plane: &ControlPlane, namespaces: &str) -> String {
    run(
        plane,
        &format!(
            "helm upgrade --install {NAME} config/chart -n {NAME} --create-namespace --set namespaces={{{namespaces}}}"
        ),
    )
}

async fn is_allowed(api: &Client, attributes: &Value) -> bool {
    let groups = ["system:serviceaccounts", "system:authenticated"];
    let spec = json!({"user": SHIPPED_USER, "groups": groups, "resourceAttributes": attributes});
    api.create(&object(REVIEW, "", json!({"spec": spec}))).await["status"]["allowed"] == true
}

/// The exit code and the output of a command that is given no flag of the controller's.
fn ask(plane: &ControlPlane, line: &str) -> (i32, String) {
    let mut command = isolated(tools::controller_binary());
    command.env("KUBECONFIG", plane.kubeconfig(&plane.admin_token));
    let Output {
        status,
        stdout,
        stderr,
    } = command.args(line.split(' ')).output().unwrap();
    (
        status.code().unwrap(),
        String::from_utf8([stdout, stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn the_account_has_no_way_to_a_secret_outside_its_namespaces() {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let api = &plane.admin;
    api.add_tenant("solar", 3).await;
    install(&plane, LISTED);
    api.apply_all(&documented("install", "Allow more kinds"))
        .await;
    api.wait_allowed(
        SHIPPED_USER,
        json!({"namespace": "solar-0", "resource": "services", "verb": "patch"}),
    )
    .await;

    let rbac = "rbac.authorization.k8s.io";
    let kinds = [
        ("", "secrets"),
        ("", "configmaps"),
        ("", "serviceaccounts"),
        ("", "limitranges"),
        ("", "resourcequotas"),
        ("", "services"),
        ("networking.k8s.io", "networkpolicies"),
        ("policy", "poddisruptionbudgets"),
        (rbac, "roles"),
        (rbac, "rolebindings"),
    ];
    let verbs = ["get", "list", "watch", "create", "patch", "delete"];
    let right = |verb, (group, resource), name| json!({"verb": verb, "group": group, "resource": resource, "name": name});
    let mut rights = Vec::from_iter(
        kinds
            .iter()
            .flat_map(|kind| verbs.map(|verb| right(verb, *kind, ""))),
    );
    rights.push(right("impersonate", ("", "serviceaccounts"), "default"));
    rights
        .extend(["view", "edit", "admin"].map(|role| right("bind", (rbac, "clusterroles"), role)));
    for right in &rights {
        for (namespace, expected) in [
            ("solar-0", true),
            ("solar-2", false),
            ("kube-system", false),
            (NAME, false),
            ("", false),
        ] {
            let attributes = merged(right.clone(), json!({"namespace": namespace}));
            assert_eq!(is_allowed(api, &attributes).await, expected, "{attributes}");
        }
    }
    let detours = [
        right("impersonate", ("", "users"), ""),
        right("impersonate", ("", "groups"), "system:masters"),
        right("escalate", (rbac, "roles"), ""),
        right("escalate", (rbac, "clusterroles"), ""),
        right("bind", (rbac, "clusterroles"), "cluster-admin"),
        right("create", (rbac, "clusterrolebindings"), ""),
        right("patch", (rbac, "clusterroles"), "tenant-replicator"),
        right("patch", ("", "namespaces"), ""),
        right("create", ("", "pods"), ""),
        merged(
            right("create", ("", "serviceaccounts"), ""),
            json!({"subresource": "token"}),
        ),
    ];
    for right in detours {
        for namespace in ["solar-0", ""] {
            let attributes = merged(right.clone(), json!({"namespace": namespace}));
            assert!(!is_allowed(api, &attributes).await, "{attributes}");
        }
    }
}

#[tokio::test]
async fn a_limited_install_serves_its_namespaces_and_asks_for_nothing_elsewhere() {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let api = &plane.admin;
    api.add_tenant("solar", 3).await;
    assert!(install(&plane, LISTED).contains("once they do:\nlater\n"));
    let source =
        |password| pull_secret("solar-system/regcred", &login("registry.example", password));
    api.apply(&source("one")).await;
    let deployment = format!("{NAME}/{NAME}");
    let mut controller = start_as_deployed(&plane, &deployment).await;
    controller.wait_log("leader").await;

    // No status exists yet, so the list is known from the Lease.
    let block = merged(
        copy_of(SECRET, "solar-system/regcred"),
        json!({"attachPullSecrets": {}}),
    );
    let resource = global_resource("solar", json!([block]));
    let file = plane.files().write("resource.json", resource.to_string());
    let (code, plan) = ask(&plane, &format!("plan -f {}", file.display()));
    assert!(
        code == 1 && plan.contains("solar-0, solar-1\n") && !plan.contains("solar-2"),
        "{plan}"
    );

    apply_ready(api, &resource, 2).await;
    let is_attached = |account: &Value| account["imagePullSecrets"] == json!([{"name": "regcred"}]);
    api.wait_for(SERVICE_ACCOUNT, "solar-1/default", is_attached)
        .await;
    api.delete(SECRET, "solar-1/regcred").await;
    api.wait_present(SECRET, "solar-1/regcred").await;
    let (code, status) = ask(&plane, "status --watch");
    assert!(
        code == 0 && status.contains("2 of 2 in place, 2 of 2 accounts attached"),
        "{status}"
    );
    let (_, explanation) = ask(&plane, "explain -n solar-2");
    assert!(
        explanation.contains("not among those of the controller's --namespaces"),
        "{explanation}"
    );

    // A TenantResource works inside the list, and is told what to change outside it.
    for namespace in ["solar-0", "solar-1"] {
        owner_of(api, namespace, "system:serviceaccount:solar-0:default").await;
    }
    api.apply(&secret("solar-0/db", &[("password", "one")]))
        .await;
    let share = |home: &str| {
        tenant_resource(
            &format!("{home}/share"),
            json!([copy_of(SECRET, "solar-0/db")]),
        )
    };
    apply_ready(api, &share("solar-0"), 1).await;
    api.wait_present(SECRET, "solar-1/db").await;
    let for_solar = |name, block| {
        merged(
            global_resource("solar", json!([block])),
            json!({"metadata": {"name": name}}),
        )
    };
    for (refused, cause) in [
        (
            share("solar-2"),
            "is in namespace solar-2; add that to --namespaces (the chart's value `namespaces`)",
        ),
        (
            for_solar("outside", copy_of(SECRET, "default/key")),
            "is in namespace default; add that to --namespaces",
        ),
        (
            for_solar(
                "wide",
                raw_items(&[object(CLUSTER_ROLE, "wide", json!({}))]),
            ),
            "is cluster-scoped, and --namespaces",
        ),
    ] {
        api.apply(&refused).await;
        api.wait_failed(&refused, cause).await;
        api.delete(Kind::of(&refused), &key_of(&refused)).await;
        api.wait_absent(Kind::of(&refused), &key_of(&refused)).await;
    }
    api.delete(TENANT_RESOURCE, "solar-0/share").await;
    api.wait_absent(SECRET, "solar-1/db").await;
    assert_eq!(api.get(SECRET, "solar-2/regcred").await, None);
    let requests = plane
        .audit()
        .of_user_since(SHIPPED_USER, Default::default());
    let is_outside = |namespace: &str| !LISTED.split(',').any(|listed| listed == namespace);
    for kind in ["secrets", "serviceaccounts"] {
        let (all, outside) = (
            requests.on(kind),
            requests.on(kind).matching(|it| is_outside(&it.namespace)),
        );
        assert!(!all.is_empty() && outside.is_empty(), "{outside:?}");
    }

    // A listed namespace comes before its Role does. That fails no other, and needs no restart.
    api.add_namespace("later", "solar").await;
    api.wait_failed(&resource, "in the namespace \"later\"")
        .await;
    api.apply(&source("two")).await;
    let is_rotated = |copy: &Value| copy["data"] == source("two")["data"];
    api.wait_for(SECRET, "solar-0/regcred", is_rotated).await;
    install(&plane, LISTED);
    api.wait_for(SECRET, "later/regcred", is_rotated).await;
    api.wait_for(SERVICE_ACCOUNT, "later/default", is_attached)
        .await;
    api.wait_ready(&resource).await;
    api.delete(SECRET, "later/regcred").await;
    api.wait_present(SECRET, "later/regcred").await;

    controller.terminate().await;
    install(&plane, "solar-system,solar-0");
    let controller = start_as_deployed(&plane, &deployment).await;
    api.wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
        let message = condition(live, "LeftBehind")["message"].as_str();
        message.is_some_and(|it| it.contains("later/regcred") && it.contains("solar-1/regcred"))
    })
    .await;
    let (_, status) = ask(&plane, "status");
    assert!(status.contains("it is left behind"), "{status}");
    api.delete(GLOBAL_TENANT_RESOURCE, "solar").await;
    api.wait_absent(GLOBAL_TENANT_RESOURCE, "solar").await;
    controller.wait_log("solar-1/regcred").await;
    assert_eq!(api.get(SECRET, "solar-0/regcred").await, None);
    assert!(api.get(SECRET, "solar-1/regcred").await.is_some());
}

#[test]
fn an_empty_list_is_refused_and_a_source_cluster_is_mounted_for_its_flag() {
    let version = "--kube-version 1.33.0";
    let refusal = failure(&mut template(&format!(
        "{version} --set-json namespaces=[]"
    )));
    assert!(refusal.contains("namespaces"), "{refusal}");

    let files = e2e::process::Scratch::new();
    let values = files.write(
        "values.yaml",
        &code_blocks("install", "Declare the hub", "yaml")[0],
    );
    let objects = sorted(&output(&mut template(&format!(
        "{version} -f {}",
        values.display()
    ))));
    let deployment = objects
        .iter()
        .find(|it| it["kind"] == DEPLOYMENT.name)
        .unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    let (container, volume) = (&pod["containers"][0], &pod["volumes"][0]);
    assert_eq!(
        volume["secret"],
        json!({"secretName": "hub-kubeconfig", "optional": true})
    );
    let mount = &container["volumeMounts"][0];
    assert_eq!(mount["name"], volume["name"]);
    let flag = format!(
        "--source-cluster=hub={}/kubeconfig",
        text(&mount["mountPath"])
    );
    assert!(elements(&container["args"]).contains(&flag.into()));
}
