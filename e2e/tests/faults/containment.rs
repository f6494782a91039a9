//! A resource that asks for too much, panics or hangs.

use crate::rig::*;

/// Only debug builds obey it.
#[cfg(debug_assertions)]
const DEBUG_PANIC: &str = "tenant-replicator.dev/debug-panic";

fn config_maps(count: usize, value: &str) -> Value {
    let item = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: item-{{{{ . }}}}}}\ndata: {{value: {value}}}"
    );
    generator(&format!(
        "{{{{ range until {count} }}}}\n---\n{item}\n{{{{ end }}}}"
    ))
}

#[tokio::test]
async fn a_resource_past_a_limit_fails_clearly_in_bounded_memory() {
    let rig = Rig::new("limits", 1).await;
    let nested = (0..70).fold(json!("core"), |inner, _| json!({"a": inner}));
    let doubling = r#"{{ $s := "x" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}"#;
    let endless = "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}";
    let cases = [
        ("many", config_maps(1001, "x"), "1000 objects"),
        (
            "large",
            config_maps(1, r#"{{ repeat 3200000 "x" }}"#),
            "3 MiB",
        ),
        (
            "heavy",
            config_maps(20, r#"{{ repeat 900000 "x" }}"#),
            "16 MiB",
        ),
        (
            "deep",
            raw_items(&[object(CONFIG_MAP, "deep", json!({"data": nested}))]),
            "nested more than 64 deep",
        ),
        ("doubling", generator(doubling), "exceeds 16 MiB"),
        ("endless", generator(endless), "the render takes more than"),
        (
            "recursive",
            generator(r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#),
            "template calls nest deeper",
        ),
    ];
    let mut controller = rig.replicating(&[]).await;
    for (name, block, cause) in cases {
        rig.api
            .wait_failed(&rig.api.apply(&rig.resource(name, block)).await, cause)
            .await;
    }

    rig.rotate("two").await;
    rig.wait_copies("two").await;
    controller.assert_running();
    if let Some(peak) = controller.peak_memory_mib() {
        assert!(peak < 256.0, "a peak of {peak} MiB");
    }
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_panic_fails_its_own_resource_alone_and_that_recovers() {
    let rig = Rig::new("panic", 2).await;
    // With one worker, a job that took its worker with it would stop everything.
    let controller = rig.replicating(&["--workers", "1"]).await;
    for place in ["reconciler", "job"] {
        let sound = rig.resource(place, raw(CONFIG_MAP, place, "one"));
        rig.api
            .apply(&annotated(sound.clone(), DEBUG_PANIC, place))
            .await;
        rig.api.wait_failed(&sound, "internal error").await;

        rig.rotate(place).await;
        rig.wait_copies(place).await;
        assert_eq!(controller.get("/healthz").await.unwrap().0, 200);

        rig.api.wait_ready(&rig.api.apply(&sound).await).await;
        rig.wait_exactly(
            &rig.copies(place)
                .with(CONFIG_MAP, &rig.targets, place, "one"),
        )
        .await;
        rig.api.delete(GLOBAL_TENANT_RESOURCE, place).await;
        rig.wait_copies(place).await;
    }
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_stuck_reconciler_fails_the_liveness_probe_while_metrics_still_answer() {
    let rig = Rig::new("stuck", 1).await;
    let controller = rig.replicating(&["--stall-timeout", "2s"]).await;
    assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
    let resource = rig.resource("hanging", raw(CONFIG_MAP, "never", "one"));
    rig.api
        .apply(&annotated(resource, DEBUG_PANIC, "hang"))
        .await;

    let reason = eventually("/healthz to fail", async || {
        let (code, reason) = controller.get("/healthz").await.unwrap();
        (code != 200).then_some(reason)
    })
    .await;
    assert!(reason.contains("stuck"), "{reason}");
    assert!(
        controller
            .metrics()
            .await
            .sum("tenant_replicator_workers", &[])
            > 0.0
    );
}
