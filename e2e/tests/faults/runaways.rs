//! A generator that keeps running into a limit stops only itself, and only for that tenant.

use crate::rig::*;

#[tokio::test]
async fn a_generator_past_its_limit_costs_no_other_block_and_no_other_tenant() {
    let rig = Rig::new("runaway", 5).await;
    let next = labelled(tenant("runaway-next"), json!({"team": "runaway"}));
    rig.api.apply(&next).await;
    let others = ["runaway-next-0", "runaway-next-1"].map(String::from);
    for name in &others {
        rig.api.add_namespace(name, "runaway-next").await;
    }
    let template = [
        r#"{{ if has .namespace.metadata.name (list "runaway-0" "runaway-1" "runaway-2") }}"#,
        "{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}",
        &config_map("made", &[("value", "one")]).to_string(),
    ];
    let blocks = [
        generator(&template.concat()),
        copy_of(SECRET, &rig.source("regcred")),
    ];
    let resource = with_blocks(rig.copier(), &blocks);
    // Serving another tenant first loads every input. The namespaces are then planned in order
    // of their names, and the three that reach the limit come first.
    rig.api.add_tenant("runaway-warm", 1).await;
    let warm = json!({"tenantSelector": {"matchLabels": {"team": "runaway-warm"}}});
    let _controller = rig.start(&[]).await;
    rig.rotate("one").await;
    apply_ready(&rig.api, &with_spec(resource.clone(), warm), 2).await;

    rig.api.apply(&resource).await;
    rig.api
        .wait_failed(&resource, "the render takes more than")
        .await;
    for value in ["one", "two"] {
        rig.rotate(value).await;
        for namespace in others.iter().chain(&rig.targets) {
            rig.wait_value(&format!("{namespace}/regcred"), value).await;
        }
    }
    // The generator may or may not be tried in the first tenant's other namespaces.
    for namespace in &others {
        rig.api
            .wait_present(CONFIG_MAP, &format!("{namespace}/made"))
            .await;
    }
}
