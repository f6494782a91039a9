//! A random value is written once, and no write of a template may cause another.

use crate::rig::*;

#[tokio::test]
async fn one_that_writes_to_its_own_namespace_rests_while_its_neighbour_follows_it() {
    let rig = Rig::new("dizzy", 1).await;
    let _controller = rig.start(&[]).await;
    let own = namespace("{{ .namespace.metadata.name }}");
    let stamped = annotated(own, "id", "{{ uuidv4 }}");
    let tier = config_map(
        "tier",
        &[(
            "tier",
            "{{ .namespace.metadata.labels.tier | default `none` }}",
        )],
    );
    let blocks = [stamped, tier].map(|object| generator(&object.to_string()));
    let spec = json!({"settings": {"adopt": true}, "resources": blocks});
    apply_ready(&rig.api, &with_spec(rig.copier(), spec), 2).await;
    let writes = rig.wait_quiet().await;
    let stamps = writes.iter().filter(|call| call.path.ends_with("/dizzy-0"));
    // The create that finds it there, and the adoption.
    assert!((1..=2).contains(&stamps.count()), "{writes:?}");

    let gold = set_labels(json!({"tier": "gold"}));
    rig.api.patch(NAMESPACE, "dizzy-0", &gold).await;
    let follows = |live: &Value| live["data"]["tier"] == "gold";
    rig.api.wait_for(CONFIG_MAP, "dizzy-0/tier", follows).await;
}

#[tokio::test]
async fn two_that_read_each_others_output_rest() {
    let rig = Rig::new("echo", 1).await;
    let _controller = rig.start(&[]).await;
    for name in ["ping", "pong"] {
        let random = config_map(name, &[("value", "{{ uuidv4 }}")]);
        let context = json!({"resources": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
        let block = merged(generator(&random.to_string()), json!({"context": context}));
        apply_ready(&rig.api, &rig.resource(name, block), 1).await;
    }
    let writes = rig.wait_quiet().await;
    let made = writes.iter().filter(|call| call.writes("configmaps"));
    assert_eq!(made.count(), 2, "{writes:?}");
}

#[tokio::test]
async fn a_restart_rewrites_no_password_hash_or_certificate() {
    let rig = Rig::new("steady", 2).await;
    let template = r#"{{ $password := randAlphaNum 24 }}{{ $ca := genCA "ca" 9 }}
{{- $leaf := genSignedCertWithKey "db" nil nil 9 $ca (genPrivateKey "ecdsa") }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: a{{ $password }}
  own: {{ htpasswd "admin" $password | quote }}
  fixed: {{ bcrypt "fixed" | quote }}
  tls.crt: {{ $leaf.Cert | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ca}
data: {ca.crt: {{ $ca.Cert | quote }} }"#;
    let resource = rig.resource("steady", generator(template));
    let mut controller = rig.start(&[]).await;
    apply_ready(&rig.api, &resource, 4).await;
    let replicas = |writes: Vec<Call>| {
        let is_replica = |call: &&Call| call.writes("secrets") || call.writes("configmaps");
        writes.iter().filter(is_replica).count()
    };
    assert_eq!(replicas(rig.wait_quiet().await), 4);

    controller.kill();
    let _controller = rig.start(&[]).await;
    let edited = with_spec(resource, json!({"resyncPeriod": "1s"}));
    apply_ready(&rig.api, &edited, 4).await;
    assert_eq!(replicas(rig.wait_quiet().await), 0);
}
