//! A replica holds its source's bytes, whatever the server's YAML parser would make of them.

use e2e::prelude::*;

use crate::support::*;

const AWKWARD: &[(&str, &str)] = &[
    ("next-line", "a\u{85}b"),
    ("delete", "a\u{7f}b"),
    ("c1-controls", "\u{80}\u{9f}"),
    ("non-characters", "\u{fffe}\u{ffff}"),
    ("separators", "a \u{2028} b \u{2029} c"),
    ("byte-order-mark", "\u{feff}text"),
    ("astral", "\u{1f510}\u{10ffff}"),
    ("controls", "\0\u{1b}\t\r\n"),
    ("spaces", "  two\u{a0} \n\n"),
    ("escapes", r#"\u0041 \n \/ " ' </script> &"#),
    ("boolean", "yes"),
    ("octal", "0644"),
    ("empty", ""),
];

#[tokio::test]
async fn awkward_text_and_binary_data_are_copied_byte_for_byte() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("bytes", 1).await;
    let every_byte = base64((0..=u8::MAX).collect::<Vec<_>>());
    let rest = json!({
        "metadata": {"annotations": {"note": "a\u{85}\u{7f}b"}},
        "binaryData": {"bytes": every_byte},
    });
    let source = merged(config_map("bytes-system/copied", AWKWARD), rest);
    let source = merged(source, json!({"data": {"placeholder": "{{ namespace }}"}}));
    let typed = json!({"type": "example.com/opaque", "data": {"bytes": every_byte}});
    let typed = object(SECRET, "bytes-system/typed", typed);
    api.create_all([source.clone(), typed.clone()]).await;
    let raw = config_map("raw", AWKWARD);
    let blocks = json!([
        copy_of(CONFIG_MAP, "bytes-system/copied"),
        copy_of(SECRET, "bytes-system/typed"),
        {"rawItems": [raw]},
    ]);
    apply_ready(api, &global_resource("bytes", blocks), 3).await;

    let copy = existing(api, CONFIG_MAP, "bytes-0/copied").await;
    assert_eq!(copy["data"], source["data"]);
    assert_eq!(copy["binaryData"], source["binaryData"]);
    assert_eq!(copy["metadata"]["annotations"]["note"], "a\u{85}\u{7f}b");
    let copy = existing(api, SECRET, "bytes-0/typed").await;
    assert_eq!(
        (&copy["type"], &copy["data"]),
        (&typed["type"], &typed["data"])
    );
    assert_eq!(
        existing(api, CONFIG_MAP, "bytes-0/raw").await["data"],
        raw["data"]
    );
}

#[tokio::test]
async fn a_key_dropped_from_a_source_leaves_the_replica() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let pull = PullSecret::replicate(api, "shrink", 1).await;
    let source = api
        .apply(&secret(&pull.source, &[("password", "new")]))
        .await;
    assert_eq!(source["data"]["token"], Value::Null);
    api.wait_for(SECRET, &pull.replicas[0], |live| {
        live["data"] == source["data"]
    })
    .await;
}

#[tokio::test]
async fn a_key_dropped_from_string_data_leaves_the_replica() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("plain", 1).await;
    for keys in [json!({"kept": "1", "dropped": "2"}), json!({"kept": "1"})] {
        let item = object(SECRET, "login", json!({"stringData": keys}));
        apply_ready(
            api,
            &global_resource("plain", json!([raw_items(&[item])])),
            1,
        )
        .await;
    }
    let replica = existing(api, SECRET, "plain-0/login").await;
    assert_eq!(replica["data"], json!({"kept": base64("1")}));
}
