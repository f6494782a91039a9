//! Sharing an account's list with OpenShift, which keeps an entry of its own in every account.

use e2e::client::APPLY_PATCH;
use e2e::prelude::*;

use crate::install::{SHIPPED_USER, text};
use crate::support::*;

const USER: &str = "system:serviceaccount:openshift-infra:serviceaccount-pull-secrets-controller";
const MANAGER: &str = "openshift.io/image-registry-pull-secrets_service-account-controller";
const REFERENCE: &str = "openshift.io/internal-registry-pull-secret-ref";

/// What OpenShift's pull secret controller would apply on seeing `account`, if anything.
///
/// It wants an annotation, and its name in both lists. To add the name to the atomic list, it takes
/// the whole list over, at the version that it saw. It then repeats the list for as long as it owns it.
fn openshifts_apply(account: &Value) -> Option<Value> {
    let name = format!("{}-dockercfg", text(&account["metadata"]["name"]));
    let mut managers = elements(&account["metadata"]["managedFields"]).iter();
    let owned = managers.find(|it| it["manager"] == MANAGER);
    let owns = |field| owned.is_some_and(|it| it["fieldsV1"].get(field).is_some());
    let mut list = names(account);
    let listed = list.contains(&name);
    if listed && owns("f:secrets") && account["metadata"]["annotations"][REFERENCE] == *name {
        return None;
    }
    let metadata = json!({"uid": account["metadata"]["uid"], "annotations": {REFERENCE: name}});
    let mut fields = json!({"metadata": metadata, "secrets": [{"name": name}]});
    if !listed || owns("f:imagePullSecrets") {
        list.extend((!listed).then_some(name));
        fields["imagePullSecrets"] = list.iter().map(|name| json!({"name": name})).collect();
        fields["metadata"]["resourceVersion"] = account["metadata"]["resourceVersion"].clone();
    }
    Some(object(SERVICE_ACCOUNT, &key_of(account), fields))
}

/// Runs the stand-in for ever. A conflict is followed by an event for the newer version.
async fn stand_in(platform: Client, mut accounts: e2e::watch::Watch) {
    loop {
        let account = accounts.next().await.object;
        let Some(apply) = openshifts_apply(&account) else {
            continue;
        };
        let path = SERVICE_ACCOUNT.path(&key_of(&account));
        let path = format!("{path}?force=true&fieldManager={MANAGER}");
        if let Err(error) = platform
            .request("PATCH", &path, Some((APPLY_PATCH, &apply)))
            .await
        {
            assert_eq!(error.code, 409, "{error}");
        }
    }
}

#[tokio::test]
async fn both_entries_stay_and_neither_controller_undoes_the_other() {
    let cluster = accounts_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "shift", 1).await;
    let rule = json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["patch"]});
    api.apply_all(&[
        object(CLUSTER_ROLE, "shift", json!({"rules": [rule]})),
        cluster_role_binding("shift", "shift", USER),
    ])
    .await;
    api.wait_allowed(
        USER,
        json!({"resource": "serviceaccounts", "verb": "patch"}),
    )
    .await;
    let accounts = SERVICE_ACCOUNT.within("shift-0");
    let platform = stand_in(api.impersonating(USER, &[]), api.watch(&accounts).await);
    let mut history = api.watch(&accounts).await;

    let scene = async {
        api.create(&account("shift-0/old", &[])).await;
        wait_listing(api, "shift-0/old", &["old-dockercfg"]).await;
        // A replicated account too, which the guard watches over.
        let replicated = raw_items(&[object(SERVICE_ACCOUNT, "replica", json!({}))]);
        let blocks = json!([resource["spec"]["resources"][0], replicated]);
        let resource = with_spec(resource.clone(), json!({"resources": blocks}));
        attach(api, &resource, "ServiceAccounts").await;
        let racing = ["new-0", "new-1", "new-2", "new-3"];
        api.create_all(racing.map(|name| account(&format!("shift-0/{name}"), &[])))
            .await;
        for name in racing.iter().chain(&["old", "replica"]) {
            api.wait_for(SERVICE_ACCOUNT, &format!("shift-0/{name}"), |it| {
                let mut names = names(it);
                names.sort_by_key(|it| it == "regcred");
                names == [&format!("{name}-dockercfg"), "regcred"]
            })
            .await;
        }
        api.wait_ready(&resource).await;

        let detached = json!({"resources": [copy_of(SECRET, "shift-system/regcred"), replicated]});
        api.apply(&with_spec(resource, detached)).await;
        for name in racing.iter().chain(&["old", "replica"]) {
            let own = format!("{name}-dockercfg");
            wait_listing(api, &format!("shift-0/{name}"), &[&own]).await;
        }
    };
    tokio::select! {
        () = platform => unreachable!("the stand-in never ends"),
        () = scene => {}
    }

    let mut versions: Vec<_> = history.drain().into_iter().map(|it| it.object).collect();
    versions.sort_by_key(key_of);
    let has_openshifts = |it: &Value| names(it).iter().any(|name| name.ends_with("-dockercfg"));
    for pair in versions.windows(2) {
        let lost = has_openshifts(&pair[0]) && !has_openshifts(&pair[1]);
        assert!(!lost || key_of(&pair[0]) != key_of(&pair[1]), "{pair:?}");
    }
    // One entry each from OpenShift. Ours come to and go from those six and `default`.
    for (user, most) in [(USER, 6), (SHIPPED_USER, 14)] {
        let requests = cluster.audit().of_user_since(user, Default::default());
        let writes = requests.on("serviceaccounts").writes();
        let written = writes.matching(|it| it.namespace == "shift-0" && it.code == 200);
        assert!(written.len() <= most, "{user}: {written:?}");
    }
}
