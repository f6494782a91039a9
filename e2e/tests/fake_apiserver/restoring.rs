//! What a real server cannot be made to do on cue: snapshots, compaction and bookmarks.

use e2e::prelude::*;
use fake_apiserver::{Key, Server, Watch};
use jiff::Timestamp;

use crate::request::{Request, create, get};

fn send(server: &mut Server, second: i64, request: Request) -> Value {
    let now = Timestamp::from_second(second).unwrap();
    serde_json::from_slice(&server.handle(&request.build(&Value::Null), now).body).unwrap()
}

fn watch_from_now(server: &Server) -> Watch {
    let request = get("/api/v1/namespaces")
        .with("allowWatchBookmarks", "true")
        .with("resourceVersion", &server.revision().to_string());
    server.watch(&request.build(&Value::Null)).unwrap()
}

#[test]
fn a_restore_repeats_versions_but_no_uid() {
    let mut server = Server::new();
    let snapshot = server.clone();
    let lost = send(&mut server, 1, create(&namespace("a")));
    let mut watch = watch_from_now(&server);

    server = snapshot;
    assert_eq!(server.get(&Key::new("Namespace", "", "a")), None);
    assert_eq!(watch.bookmark(&server), None);
    let again = send(&mut server, 2, create(&namespace("a")));
    assert_eq!(
        again["metadata"]["resourceVersion"],
        lost["metadata"]["resourceVersion"]
    );
    assert_ne!(again["metadata"]["uid"], lost["metadata"]["uid"]);
    assert_eq!(watch.next_event(&server), None);
}

#[test]
fn a_bookmark_never_overtakes_an_event() {
    let mut server = Server::new();
    let mut watch = watch_from_now(&server);
    send(&mut server, 1, create(&namespace("a")));
    assert_eq!(watch.bookmark(&server), None);
    assert!(watch.next_event(&server).is_some());

    let unwatched = send(&mut server, 1, create(&secret("a/b", &[])));
    let bookmark: Value = serde_json::from_slice(&watch.bookmark(&server).unwrap()).unwrap();
    assert_eq!(bookmark["type"], "BOOKMARK");
    let version = &bookmark["object"]["metadata"]["resourceVersion"];
    assert_eq!(*version, unwatched["metadata"]["resourceVersion"]);
}

#[test]
fn compaction_ends_a_paged_list_but_no_open_watch() {
    let mut server = Server::new();
    let mut watch = watch_from_now(&server);
    send(&mut server, 1, create(&namespace("a")));
    send(&mut server, 1, create(&namespace("b")));
    let page = send(&mut server, 1, get("/api/v1/namespaces?limit=1"));
    send(&mut server, 1, create(&namespace("c")));

    server.compact();
    let token = page["metadata"]["continue"].as_str().unwrap();
    let next = get("/api/v1/namespaces").with("continue", token);
    assert_eq!(send(&mut server, 1, next)["code"], 410);
    assert_eq!(std::iter::from_fn(|| watch.next_event(&server)).count(), 3);
}
