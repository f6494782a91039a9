//! A 404 or a 409 that is about another object is a refusal, and says nothing about the replica.

use crate::rig::*;

/// Waits for `cause` in the status, and checks that the retries after it back off.
async fn assert_reported_with_back_off(rig: &Rig, resource: &Value, plural: &str, cause: &str) {
    rig.api.wait_failed(resource, cause).await;
    rig.proxy.take_calls();
    let mut requests = 0;
    // From 250 ms, doubling, the period has room for four tries. Each may read too.
    let most = 4 * 2 * rig.targets.len();
    consistently(2 * MOMENT, "few requests", async || {
        let calls = rig.proxy.take_calls();
        requests += calls.iter().filter(|call| call.touches(plural)).count();
        if requests <= most {
            Ok(())
        } else {
            Err(requests)
        }
    })
    .await;
}

#[tokio::test]
async fn a_binding_to_a_missing_role_is_reported_with_the_roles_name() {
    let rig = Rig::new("misspelt", 3).await;
    // Without `bind`, the server looks the role up to see what the binding would grant.
    let group = "rbac.authorization.k8s.io";
    let verbs = ["get", "list", "create", "patch", "delete"];
    let rules =
        json!({"rules": [{"apiGroups": [group], "resources": ["rolebindings"], "verbs": verbs}]});
    let account = "system:serviceaccount:misspelt-system:binder";
    let rights = [
        object(CLUSTER_ROLE, "misspelt", rules),
        cluster_role_binding("misspelt", "misspelt", account),
    ];
    rig.api.apply_all(&rights).await;
    let attributes = json!({"group": group, "resource": "rolebindings", "verb": "patch"});
    rig.api.wait_allowed(account, attributes).await;
    let binding = merged(
        cluster_role_binding("readers", "veiw", "alice"),
        json!({"kind": ROLE_BINDING.name}),
    );
    let resource = with_spec(
        rig.resource("misspelt", raw_items(&[binding])),
        json!({"serviceAccount": {"namespace": "misspelt-system", "name": "binder"}}),
    );
    let _controller = rig.start(&[]).await;
    rig.api.apply(&resource).await;
    assert_reported_with_back_off(&rig, &resource, "rolebindings", r#""veiw" not found"#).await;

    rig.api
        .create(&object(CLUSTER_ROLE, "veiw", json!({})))
        .await;
    rig.api.wait_ready(&resource).await;
}

#[tokio::test]
async fn a_conflict_over_a_quota_is_reported_with_the_quotas_name() {
    let rig = Rig::new("contended", 3).await;
    let _controller = rig.start(&[]).await;
    let fault = Fault::Conflict {
        group: "",
        plural: "resourcequotas",
        name: "objects",
    };
    let conflicts = rig.proxy.inject(fault, |call| call.writes("configmaps"));
    // It has the quota's name, so only the kind tells the two apart.
    let resource = rig.resource("contended", raw(CONFIG_MAP, "objects", "one"));
    rig.api.apply(&resource).await;
    assert_reported_with_back_off(&rig, &resource, "configmaps", r#"resourcequotas "objects""#)
        .await;

    drop(conflicts);
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets, "objects", "one"))
        .await;
    rig.api.wait_ready(&resource).await;
}
