//! The commands, for someone who has only the chart's role for on call and CI.

use e2e::controller::isolated;
use e2e::prelude::*;

use crate::support::*;

const VIEWER: &str = "system:serviceaccount:default:ci";

/// Runs a command as the viewer, with `objects` as its manifests. Returns its standard output.
#[track_caller]
fn ask(
    plane: &ControlPlane,
    token: &str,
    (line, objects): (&str, &[Value]),
    code: i32,
    texts: &[&str],
) -> String {
    let file = plane.files().write(
        "plan.json",
        String::from_iter(objects.iter().map(|it| format!("{it}\n"))),
    );
    let mut command = isolated(tools::controller_binary());
    command
        .args(line.split_whitespace())
        .arg("--kubeconfig")
        .arg(plane.kubeconfig(token));
    if !objects.is_empty() {
        command.arg("-f").arg(file);
    }
    let ran = command.output().unwrap();
    let said = String::from_utf8([&*ran.stdout, &ran.stderr].concat()).unwrap();
    assert_eq!(ran.status.code(), Some(code), "{line}: {said}");
    for text in texts {
        assert!(said.contains(text), "{line}: no {text:?} in:\n{said}");
    }
    String::from_utf8(ran.stdout).unwrap()
}

#[tokio::test]
async fn the_viewer_reads_no_secret_and_every_command_answers_and_says_what_it_could_not_see() {
    let plane = guarded_plane().await;
    let api = &plane.admin;
    let mut controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    let solar = api.add_tenant("solar", 3).await;
    api.apply_all(&[
        object(SERVICE_ACCOUNT, "default/ci", json!({})),
        cluster_role_binding("ci", "tenant-replicator-viewer", VIEWER),
        pull_secret("solar-system/regcred", &login("r.example", "hunter2")),
    ])
    .await;
    api.wait_allowed(VIEWER, json!({"resource": "namespaces", "verb": "list"}))
        .await;
    let viewer = api.impersonating(VIEWER, &[]);
    assert_refused(
        viewer.try_get(SECRET, "solar-system/regcred").await,
        "cannot get",
    );
    for kind in [SECRET, TENANT_RESOURCE] {
        assert_refused(
            viewer
                .try_list(&kind.within("solar-system"))
                .await
                .map(Value::from),
            "cannot list",
        );
    }

    let named = |name: &str, block| {
        merged(
            global_resource("solar", json!([block])),
            json!({"metadata": {"name": name}}),
        )
    };
    let quota = |pods: &str| {
        named(
            "quota",
            raw_items(&[object(
                Kind::new("v1", "ResourceQuota"),
                "base",
                json!({"spec": {"hard": {"pods": pods}}}),
            )]),
        )
    };
    let inline = |value| named("inline", raw_items(&[secret("token", &[("a", value)])]));
    let pull = named(
        "pull",
        merged(
            copy_of(SECRET, "solar-system/regcred"),
            json!({"attachPullSecrets": {}}),
        ),
    );
    let all = [quota("10"), inline("1"), pull.clone()];
    for resource in &all {
        apply_ready(api, resource, 3).await;
    }
    let token = api.service_account_token("default/ci").await;
    let ask = |line, objects: &[Value], code, texts: &[&str]| {
        ask(&plane, &token, (line, objects), code, texts)
    };
    let unseen = "may not read secrets, so what is in them or made from them is as the controller last reported";

    ask(
        "plan",
        &[quota("20")],
        1,
        &[
            "update   ResourceQuota/base in 3 namespaces",
            "Plan: 3 to update.",
            "TenantResources are left out",
        ],
    );
    ask("plan", &all, 0, &["No changes.", unseen]);
    ask(
        "plan",
        &[inline("2")],
        1,
        &["update   Secret/token in 3 namespaces", unseen],
    );
    let narrowed = with_spec(
        pull.clone(),
        json!({"namespaces": {"names": ["solar-0", "solar-1"]}}),
    );
    ask(
        "plan --fail-on delete",
        &[narrowed],
        1,
        &["delete   Secret/regcred in solar-2"],
    );
    ask(
        "plan --prune",
        &all[..2],
        1,
        &["delete   Secret/regcred in 3 namespaces"],
    );

    ask(
        "status",
        &[],
        0,
        &[
            "inline: 3 of 3 in place",
            "pull: 3 of 3 in place",
            "quota: 3 of 3 in place",
            unseen,
        ],
    );
    let holders = ask("status --who-has secret/regcred", &[], 0, &["NAMESPACE"]);
    assert_eq!(
        holders.matches(" current ").count(),
        solar.len(),
        "{holders}"
    );
    ask(
        "wait -n solar-1",
        &[],
        0,
        &[
            "Secret/regcred is in place",
            "Secret/token is in place",
            "ResourceQuota/base is in place",
            "ServiceAccount/default is in place",
        ],
    );
    ask(
        "explain -n solar-1",
        &[],
        0,
        &["pull reaches it\n  in place Secret/regcred", unseen],
    );

    let mut broken = pull_secret("solar-system/regcred", "{}");
    ask(
        "plan --fail-on refused",
        &[broken.clone()],
        1,
        &["3 refused", "has no login"],
    );
    broken = pull_secret("solar-system/regcred", &login("r.example", "next"));
    ask("plan", &[broken], 1, &["3 to update", "counts as changed"]);
    ask(
        "status solar-0/own",
        &[],
        2,
        &["cannot read TenantResource solar-0/own", "forbidden"],
    );
    api.apply(&with_spec(
        pull.clone(),
        json!({"namespaces": {"names": ["typo"]}}),
    ))
    .await;
    api.wait_failed(&pull, "would be removed").await;
    let told = ask(
        "explain -n solar-1",
        &[],
        0,
        &["held     Secret/regcred", "approve pull"],
    );
    assert!(!told.contains("detached"), "{told}");
    apply_ready(api, &pull, 3).await;

    // With no controller, nothing reports on a new namespace, and no answer may pass it.
    controller.terminate().await;
    api.add_namespace("solar-new", "solar").await;
    ask(
        "wait -n solar-new --timeout 0",
        &[],
        1,
        &[
            "objects of GlobalTenantResource pull",
            "Secret/token: yet to be created",
        ],
    );
    api.create(&secret("solar-new/regcred", &[])).await;
    let _controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
    api.wait_failed(&pull, "cannot be adopted").await;
    ask(
        "explain -n solar-new",
        &[],
        0,
        &["failed   Secret/regcred", "cannot be adopted"],
    );
    ask(
        "wait -n solar-new --timeout 0",
        &[],
        1,
        &["Secret/regcred: ", "cannot be adopted"],
    );
    ask("status pull --watch", &[], 1, &["1 failed"]);
}
