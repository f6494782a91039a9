use std::path::Path;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::{Process, Scratch};
use e2e::transport::http_get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// The document after its script has polled a few times, and what the console printed.
async fn render(chromium: &Path, url: &str) -> String {
    let home = Scratch::new();
    let mut command = isolated(chromium);
    command
        .env("HOME", home.path())
        .env("PATH", "/usr/bin:/bin")
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            // No name resolves, so the page has to do without outside assets.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--enable-logging=stderr",
            "--virtual-time-budget=2500",
            "--dump-dom",
            &format!("--user-data-dir={}", home.path().display()),
        ]);
    // Its sandbox works neither for root nor in most containers, and the page is our own.
    if rustix::process::geteuid().is_root() || std::env::var_os("CI").is_some() {
        command.arg("--no-sandbox");
    }
    let mut browser = Process::spawn(command.arg(url));
    assert!(browser.wait_exit().await.success(), "{}", browser.logs());
    browser.logs()
}

/// The table row, in the body with this id, that holds `text`.
#[track_caller]
fn row<'a>(page: &'a str, id: &str, text: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<tbody id=\"{id}\">")).unwrap();
    let mut rows = rest.split("</tbody>").next().unwrap().split("</tr>");
    rows.find(|it| it.contains(text))
        .unwrap_or_else(|| panic!("no {text} among the {id} of {page}"))
}

#[tokio::test]
async fn the_page_shows_latency_progress_and_causes_with_names_as_text() {
    let Some(chromium) = tools::find_or_skip("chromium") else {
        return;
    };
    let cluster = shared().await;
    let api = &cluster.admin;
    partly_failing(api, "shown").await;
    api.add_tenant("markup", 1).await;
    let markup = global_resource(
        "markup",
        json!([raw_items(&[config_map("<img src=x>", &[])])]),
    );
    api.apply(&markup).await;
    api.wait_failed(&markup, "").await;
    let url = format!("http://{}/", cluster.controller.page_address);
    eventually("the writes to reach the timeline", async || {
        let (_, state) = http_get(&format!("{url}state.json")).await.unwrap();
        serde_json::from_str::<Value>(&state).unwrap()["latency"]["overall"].is_object()
    })
    .await;

    let page = render(&chromium, &url).await;
    assert!(!page.contains(":CONSOLE"), "{page}");
    assert!(page.contains("Leader"), "{page}");
    for percentile in ["p50", "p90", "p99"] {
        assert!(
            page.contains(&format!("<g class=\"{percentile}\"><path d=\"M")),
            "{page}"
        );
    }
    let progress = row(&page, "resources", ">shown<");
    assert!(
        progress.contains(">Failing<") && progress.contains(">2 / 3<"),
        "{progress}"
    );
    let failure = row(&page, "failures", ">shown-0<");
    assert!(
        failure.contains(">Secret/regcred<") && failure.contains("cannot be adopted"),
        "{failure}"
    );
    assert!(row(&page, "failures", ">markup<").contains("&lt;img src=x&gt;"));
    assert_no_token(&page);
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
