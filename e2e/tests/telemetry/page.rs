use e2e::prelude::*;
use e2e::proxy::{Fault, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::support::*;

/// Resources that fail, hold a prune and are cordoned, each in its own tenant.
async fn troubles(api: &Client) {
    partly_failing(api, "taken").await;
    held(api, "typo-in-selector").await;
    api.add_tenant("wide", 60).await;
    let template = json!([{"generators": [{"template": r#"{{ fail "<img src=x> is no way to say this" }}"#}]}]);
    let paused = merged(
        global_resource("wide", json!([raw_items(&[config_map("rules", &[])])])),
        json!({"metadata": {"name": "paused"}, "spec": {"cordoned": true}}),
    );
    api.apply_all(&[global_resource("wide", template), paused])
        .await;
}

async fn assert_shows_troubles(browser: &mut Browser, width: u32) {
    browser.wait_text("#role", &["Leader"]).await;
    browser
        .wait_text(
            ".tiles",
            &[
                "Failed\n61\nin 2 resources",
                "6 wait for an approval, 60 paused; 1 resource paused",
                "Pending\n0\nnothing waiting",
            ],
        )
        .await;
    let causes = browser
        .wait_text(
            "#causes",
            &[
                "60\nwide",
                "<img src=x> is no way to say this",
                "and 40 more",
                "Secret/regcred",
                "taken-0",
            ],
        )
        .await;
    assert!(causes.starts_with("60"), "{causes}");
    let resources = [
        "Failing",
        "60 failed",
        "Prune held",
        "tenant-replicator approve typo-in-selector",
        "matches no Tenant",
        "Cordoned",
        "60 paused",
        "remove spec.cordoned",
        "\nfor ",
    ];
    assert!(
        !browser
            .wait_text("#resources", &resources)
            .await
            .contains("processing")
    );
    browser
        .wait_text(
            "#changes",
            &[
                "2 created, 1 failed",
                "GlobalTenantResource taken (generation 1)",
            ],
        )
        .await;
    browser.wait_text("#reading", &["written; p50"]).await;
    let layout = r#"({
        width: Math.max(document.documentElement.scrollWidth, innerWidth),
        whole: [...document.querySelectorAll(".message")].every((it) => it.scrollWidth <= it.clientWidth),
        legible: document.querySelector("svg text").getBoundingClientRect().height >= 11,
        failuresFirst: document.querySelector(".causes").getBoundingClientRect().top < innerHeight,
        marks: ["p99", "p90", "p50"].map((key) => +document.querySelector(`g.${key} circle`).getAttribute("r")).every((r, at, all) => !at || r < all[at - 1]),
    })"#;
    let expected = json!({"width": width, "whole": true, "legible": true, "failuresFirst": true, "marks": true});
    assert_eq!(browser.evaluate(layout).await, expected);
    assert_no_token(&browser.wait_text("body", &[]).await);
}

async fn assert_works_by_keyboard(browser: &mut Browser, api: &Client) {
    browser.press("Tab", 9).await;
    browser.type_text("WIDE-59").await;
    let found = browser.wait_text("#causes", &["1\nwide", "wide-59"]).await;
    assert!(!found.contains("taken"), "{found}");

    // A write in a later column of the chart, which is five seconds wide.
    let before = browser.wait_text("#reading", &[]).await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    rotate(api, "taken", "two").await;
    browser.wait_text("#reading", &["2 written"]).await;
    let history = api
        .wait_for(GLOBAL_TENANT_RESOURCE, "taken", |live| {
            live["status"]["history"][1]["updated"] == 2
        })
        .await["status"]["history"]
        .take();
    assert!(
        elements(&history)
            .iter()
            .all(|entry| entry["trigger"] != "retry"),
        "{history}"
    );
    for (key, code) in [("Tab", 9), ("Tab", 9), ("ArrowLeft", 37)] {
        browser.press(key, code).await;
    }
    let earlier = browser.wait_text("#reading", &["−"]).await;
    assert_eq!(
        earlier.split_once(": ").unwrap().1,
        before.split_once(": ").unwrap().1
    );
}

#[tokio::test]
async fn the_page_tells_of_failures_first_at_two_widths_as_a_standby_and_while_holding_still() {
    let chromium = tools::expect("chromium");
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let command =
        plane
            .controller()
            .args(["--leader-elect", "--leader-elect-namespace", "default"]);
    let leader = command.start().await;
    troubles(api).await;
    let mut browser = Browser::start(&chromium).await;
    for width in [PHONE, DESKTOP] {
        browser.open(&leader, width).await;
        assert_shows_troubles(&mut browser, width).await;
        browser.screenshot(&format!("leader-{width}")).await;
    }

    let select = r#"getSelection().selectAllChildren(document.querySelector(".causes .message")); getSelection().toString()"#;
    let selected = browser.evaluate(select).await;
    api.add_namespace("wide-new", "wide").await;
    browser.wait_text("#causes", &["61\nwide"]).await;
    assert_eq!(
        browser.evaluate("getSelection().toString()").await,
        selected
    );
    assert!(selected.as_str().unwrap().contains("no way"), "{selected}");

    let outage = r#"window.real = fetch; window.fetch = async () => new Response('{"message": "down"}', {status: 503})"#;
    browser.evaluate(outage).await;
    browser.wait_text("#role", &["Disconnected"]).await;
    browser.evaluate("window.fetch = window.real").await;
    browser.wait_text("#role", &["Leader"]).await;

    browser.open(&leader, DESKTOP).await;
    browser.wait_text("#reading", &["written"]).await;
    assert_works_by_keyboard(&mut browser, api).await;

    let standby = command.start().await;
    let renewed = json!({"spec": {"holderIdentity": "capsule", "leaseDurationSeconds": 120, "renewTime": format!("{:.6}", jiff::Timestamp::now())}});
    for (controller, role, banner) in [
        (&standby, "Standby", "holds the Lease"),
        (&leader, "Holding still", "Capsule's Lease"),
    ] {
        if role == "Holding still" {
            api.apply(&object(
                LEASE,
                "default/42c733ea.clastix.capsule.io",
                renewed.clone(),
            ))
            .await;
            leader.wait_log("holding still").await;
            api.add_namespace("taken-new", "taken").await;
        }
        for width in [PHONE, DESKTOP] {
            browser.open(controller, width).await;
            browser.wait_text("#role", &[role]).await;
            browser.wait_text("#banner", &[banner]).await;
            browser
                .screenshot(&format!(
                    "{}-{width}",
                    role.to_lowercase().replace(' ', "-")
                ))
                .await;
        }
    }
    browser
        .wait_text(".tiles", &["62 paused", "Pending\n0\nnothing waiting"])
        .await;
    assert_eq!(browser.errors, [Value::Null; 0]);
}

#[tokio::test]
async fn every_row_that_is_not_in_place_says_since_when_and_what_to_do() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let proxy = Proxy::start(&plane);
    let controller = proxy.controller().start().await;
    let stuck = replicated(api, "slow-webhook", 4).await;
    let _hanging = proxy.inject(Fault::Swallow, |call| {
        call.writes("secrets") && call.path.contains("/slow-webhook-")
    });
    api.apply(&secret("slow-webhook-system/regcred", &[("token", "two")]))
        .await;
    replicated(api, "registry-login", 12).await;
    rotate(api, "registry-login", "two").await;
    held(api, "typo-in-selector").await;
    rolling_out(api, "new-password").await;
    let failing = partly_failing(api, "taken").await;
    replicated(api, "old-team", 8).await;
    api.delete(GLOBAL_TENANT_RESOURCE, "old-team").await;
    api.patch(
        GLOBAL_TENANT_RESOURCE,
        &key_of(&failing),
        &json!({"metadata": {"annotations": {"tenant-replicator.dev/paused": "true"}}}),
    )
    .await;

    let mut browser = Browser::start(&tools::expect("chromium")).await;
    for width in [PHONE, DESKTOP] {
        browser.open(&controller, width).await;
        let rows = browser
            .wait_text(
                "#resources",
                &[
                    "Stuck\nfor ",
                    "No write ends",
                    "Prune held\nfor ",
                    "Undo the change, or approve it",
                    "Rolling out\nfor ",
                    "tenant-replicator pause new-password",
                    "Paused\nfor ",
                    "tenant-replicator resume taken",
                    "Deleted\n",
                    " ago",
                    "8 removed",
                ],
            )
            .await;
        assert!(
            rows.starts_with(&key_of(&stuck))
                && !rows.contains("reconciled")
                && !rows.contains("registry-login"),
            "{rows}"
        );
        browser
            .wait_text(".tiles", &["Failed\n1\nin 1 resource", "1 resource paused"])
            .await;
        browser.wait_text("#changes", &[" UTC", "8 removed"]).await;
        browser
            .wait_text("#record-end", &["The record ends here"])
            .await;
        let layout = r##"({
            width: Math.max(document.documentElement.scrollWidth, innerWidth),
            idleLast: ["#changes", "#chart"].every((it) => document.querySelector(it).getBoundingClientRect().top < document.querySelector("#idle").getBoundingClientRect().top),
        })"##;
        assert_eq!(
            browser.evaluate(layout).await,
            json!({"width": width, "idleLast": true})
        );
        browser.screenshot(&format!("states-{width}")).await;
    }
    // An entry names five namespaces, and this is the eighth.
    for (filter, name) in [
        ("old-team-7", "old-team"),
        ("8+removed", "old-team"),
        ("held", "typo-in-selector"),
        ("stuck", "slow-webhook"),
    ] {
        let url = format!(
            "http://{}/state.json?filter={filter}",
            controller.page_address
        );
        let state: Value =
            serde_json::from_str(&e2e::transport::http_get(&url).await.unwrap().1).unwrap();
        assert_eq!(
            (&state["matching"], &state["resources"][0]["name"]),
            (&json!(1), &json!(name)),
            "{filter}"
        );
    }
    assert_eq!(browser.errors, [Value::Null; 0]);
}

#[tokio::test]
async fn the_page_is_read_only_local_and_absent_from_the_metrics_port() {
    let cluster = shared().await;
    for (request, code) in [
        ("GET /state.json HTTP/1.0\r\nHost: localhost", "200"),
        ("POST /state.json HTTP/1.0\r\nHost: localhost", "405"),
        (
            "GET /state.json?window=soon HTTP/1.0\r\nHost: localhost",
            "400",
        ),
        ("GET /state.json HTTP/1.0\r\nHost: site.example", "421"),
    ] {
        let mut stream = TcpStream::connect(&cluster.controller.page_address)
            .await
            .unwrap();
        stream
            .write_all(format!("{request}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(code), "{request}");
    }
    for path in ["/", "/state.json"] {
        assert_eq!(cluster.controller.get(path).await.unwrap().0, 404);
    }
}
