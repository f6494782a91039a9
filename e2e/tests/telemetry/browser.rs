//! Chromium, driven over the DevTools protocol.

use std::path::Path;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub const PHONE: u32 = 390;
pub const DESKTOP: u32 = 1280;

pub struct Browser {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Exceptions, and what the browser has refused or failed to load.
    pub errors: Vec<Value>,
    _process: Child,
    _home: Scratch,
}

impl Browser {
    pub async fn start(chromium: &Path) -> Self {
        let home = Scratch::new();
        // Chromium speaks on descriptors 3 and 4, and ends when they close.
        let mut command = Command::from(isolated("/bin/sh"));
        command
            .args(["-c", r#"exec "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .arg(chromium)
            .env("HOME", home.path())
            .env("PATH", "/usr/bin:/bin")
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                // No name resolves, so the page has to do without outside assets.
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                &format!("--user-data-dir={}", home.path().display()),
            ]);
        // Its sandbox works neither for root nor in most containers, and the page is our own.
        if rustix::process::geteuid().is_root() || std::env::var_os("CI").is_some() {
            command.arg("--no-sandbox");
        }
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut browser = Self {
            input: process.stdin.take().unwrap(),
            output: BufReader::new(process.stdout.take().unwrap()),
            session: None,
            calls: 0,
            errors: Vec::new(),
            _process: process,
            _home: home,
        };
        let target = browser
            .call("Target.createTarget", json!({"url": "about:blank"}))
            .await;
        let attached = browser
            .call(
                "Target.attachToTarget",
                merged(target, json!({"flatten": true})),
            )
            .await;
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Runtime.enable", "Log.enable"] {
            browser.call(domain, json!({})).await;
        }
        browser
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let call = merged(
            json!({"id": self.calls, "method": method, "params": params}),
            json!({"sessionId": self.session}),
        );
        self.input
            .write_all(format!("{call}\0").as_bytes())
            .await
            .unwrap();
        loop {
            let mut bytes = Vec::new();
            let read =
                tokio::time::timeout(e2e::wait::PATIENCE, self.output.read_until(0, &mut bytes));
            assert!(read.await.unwrap().unwrap() > 0, "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            } else if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["level"] == "error"
            {
                self.errors.push(message);
            }
        }
    }

    pub async fn open(&mut self, controller: &Controller, width: u32) {
        let screen = json!({"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": width == PHONE});
        self.call("Emulation.setDeviceMetricsOverride", screen)
            .await;
        self.call(
            "Page.navigate",
            json!({"url": format!("http://{}/", controller.page_address)}),
        )
        .await;
    }

    /// Null if the script throws, as while the page loads.
    pub async fn evaluate(&mut self, script: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": script, "returnByValue": true}),
        )
        .await["result"]["value"]
            .take()
    }

    /// Waits until what is shown of an element has each of `texts`, and returns it.
    pub async fn wait_text(&mut self, selector: &str, texts: &[&str]) -> String {
        let script = format!("document.querySelector({}).innerText", json!(selector));
        eventually(&format!("{texts:?} in {selector}"), async || {
            let shown = self
                .evaluate(&script)
                .await
                .as_str()
                .unwrap_or_default()
                .to_owned();
            if texts.iter().all(|text| shown.contains(text)) {
                Ok(shown)
            } else {
                Err(shown)
            }
        })
        .await
    }

    pub async fn press(&mut self, key: &str, code: u8) {
        for kind in ["rawKeyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code}),
            )
            .await;
        }
    }

    pub async fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text})).await;
    }

    /// Into the folder that `PAGE_SCREENSHOTS` names, if it is set.
    pub async fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("PAGE_SCREENSHOTS") else {
            return;
        };
        let size = self
            .evaluate("({width: innerWidth, height: document.documentElement.scrollHeight})")
            .await;
        let clip = merged(size, json!({"x": 0, "y": 0, "scale": 1}));
        let shot = self
            .call(
                "Page.captureScreenshot",
                json!({"captureBeyondViewport": true, "clip": clip}),
            )
            .await;
        let png = BASE64_STANDARD
            .decode(shot["data"].as_str().unwrap())
            .unwrap();
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
    }
}
