//! A watch that stamps each event on arrival, and resumes when the server ends the stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;

use crate::client::Client;
use crate::kind::Collection;
use crate::transport::RUNTIME;
use crate::wait::{PATIENCE, eventually};

#[derive(Debug)]
pub struct WatchEvent {
    /// `ADDED`, `MODIFIED` or `DELETED`.
    pub change: String,
    pub object: Value,
    pub seen: Instant,
}

/// Events are buffered from the moment it is opened.
pub struct Watch {
    events: mpsc::UnboundedReceiver<WatchEvent>,
    task: JoinHandle<()>,
}

impl Client {
    /// Reports every change after this call, and not the objects that exist already.
    pub async fn watch(&self, collection: &Collection) -> Watch {
        let probe = collection.clone().with("limit", "1");
        let list = eventually("a list to start the watch from", async || {
            self.list_reply(&probe).await
        })
        .await;
        let mut version = version_of(&list);
        let client = self.accepting(collection, "PartialObjectMetadata");
        let collection = collection.clone().with("watch", "true");
        let collection = collection.with("allowWatchBookmarks", "true");
        let (sender, events) = mpsc::unbounded_channel();
        let opened = Arc::new(Notify::new());
        let on_open = opened.clone();
        let task = RUNTIME.spawn(async move {
            loop {
                match follow(&client, &collection, &mut version, &on_open, &sender).await {
                    Ok(Ending::Expired) => return,
                    Ok(Ending::Closed) => {}
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        let watch = Watch { events, task };
        (tokio::time::timeout(PATIENCE, opened.notified()).await).expect("the watch is accepted");
        watch
    }
}

impl Watch {
    /// Panics if nothing happens for [`PATIENCE`].
    pub async fn next(&mut self) -> WatchEvent {
        (self.next_within(PATIENCE).await).expect("the watch stayed silent")
    }

    pub async fn next_within(&mut self, limit: Duration) -> Option<WatchEvent> {
        let event = tokio::time::timeout(limit, self.events.recv()).await.ok()?;
        Some(event.expect("the watch lost events: its resource version expired"))
    }

    /// The events that have arrived and were not taken yet.
    pub fn drain(&mut self) -> Vec<WatchEvent> {
        assert!(!self.events.is_closed(), "the watch lost events");
        std::iter::from_fn(|| self.events.try_recv().ok()).collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

enum Ending {
    Closed,
    Expired,
}

async fn follow(
    client: &Client,
    collection: &Collection,
    version: &mut String,
    on_open: &Notify,
    sender: &mpsc::UnboundedSender<WatchEvent>,
) -> Result<Ending> {
    let url = collection.clone().with("resourceVersion", version).url();
    let response = client
        .transport
        .open(client.build("GET", &url, None))
        .await?;
    if !response.status().is_success() {
        bail!("the watch was refused: {}", response.status());
    }
    on_open.notify_one();
    let mut body = response.into_body();
    let mut pending = Vec::new();
    while let Some(frame) = body.frame().await {
        let seen = Instant::now();
        let data = frame?.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            pending.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let mut event: Value = serde_json::from_slice(&pending)?;
            pending.clear();
            let object = event["object"].take();
            let change = event["type"].as_str().unwrap_or_default().to_owned();
            match change.as_str() {
                "ERROR" if object["code"] == 410 => return Ok(Ending::Expired),
                "ERROR" => bail!("the watch failed: {object}"),
                _ => *version = version_of(&object),
            }
            if change != "BOOKMARK" {
                sender.send(WatchEvent {
                    change,
                    object,
                    seen,
                })?;
            }
        }
    }
    Ok(Ending::Closed)
}

fn version_of(object: &Value) -> String {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap_or_default().to_owned()
}
