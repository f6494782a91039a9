//! Get and list, and the forms in which an object is sent.

use serde_json::{Value, json};

use crate::{
    Key, Reply, Result,
    call::Call,
    refusal,
    selector::Selector,
    store::Store,
    value::{remove, write_json},
};

pub fn write_object(out: &mut Vec<u8>, object: &Value, metadata_only: bool) {
    if metadata_only {
        out.extend(br#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":"#);
        write_json(out, &object["metadata"]);
        out.push(b'}');
    } else {
        write_json(out, object);
    }
}

pub fn reply(call: &Call, code: u16, object: &Value) -> Reply {
    let mut body = Vec::with_capacity(2048);
    write_object(&mut body, object, call.wants_metadata_only());
    Reply { code, body }
}

pub fn get(store: &Store, call: &Call) -> Result {
    match store.get(&call.key) {
        Some(object) => Ok(reply(call, 200, object)),
        None => Err(refusal::not_found(call.kind, &call.key.name)),
    }
}

pub fn list(store: &Store, call: &Call) -> Result {
    let selector = Selector::of(call)?;
    let (revision, last_seen) = position(store, call)?;
    let objects = store.objects_at(revision, call.kind.name, &call.key.namespace);
    let mut matching = (objects.into_iter())
        .filter(|(key, object)| **key > last_seen && selector.matches(key, object));
    let limit = match call.number("limit")? {
        0 => usize::MAX,
        limit => limit as usize,
    };
    let page: Vec<_> = matching.by_ref().take(limit).collect();
    let mut metadata = json!({"resourceVersion": revision.to_string()});
    let remaining = matching.count();
    if let Some((last, _)) = page.last().filter(|_| remaining > 0) {
        metadata["continue"] = format!("{revision}/{}/{}", last.namespace, last.name).into();
        if call.parameter("labelSelector").is_empty() && call.parameter("fieldSelector").is_empty()
        {
            metadata["remainingItemCount"] = remaining.into();
        }
    } else if call.kind.is_custom() && !call.wants_metadata_only() {
        metadata["continue"] = "".into();
    }

    let metadata_only = call.wants_metadata_only();
    let (api_version, kind) = match metadata_only {
        true => ("meta.k8s.io/v1", "PartialObjectMetadata"),
        false => (call.kind.api_version, call.kind.name),
    };
    let mut body = format!(
        r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{metadata},"items":["#
    )
    .into_bytes();
    for (index, (_, object)) in page.into_iter().enumerate() {
        if index > 0 {
            body.push(b',');
        }
        if metadata_only || call.kind.is_custom() {
            write_object(&mut body, object, metadata_only);
        } else {
            // The items of a built-in kind do not say what they are.
            let mut item = Value::clone(object);
            remove(&mut item, "apiVersion");
            remove(&mut item, "kind");
            write_json(&mut body, &item);
        }
    }
    body.extend(b"]}");
    Ok(Reply { code: 200, body })
}

/// The revision to list at, and the key to start after. All pages show the revision of the first.
fn position(store: &Store, call: &Call) -> Result<(u64, Key)> {
    let key = |namespace, name| Key::new(call.kind.name, namespace, name);
    let token: Vec<_> = call.parameter("continue").splitn(3, '/').collect();
    let (revision, last_seen) = match (token[0].parse(), token.as_slice()) {
        (_, [""]) => {
            let at_least = call.number("resourceVersion")?;
            (store.revision().max(at_least), key("", ""))
        }
        (Ok(revision), [_, namespace, name]) => (revision, key(namespace, name)),
        _ => return Err(refusal::bad_request("invalid continue token")),
    };
    if revision > store.revision() {
        return Err(refusal::from_the_future(revision));
    }
    if store.is_compacted(revision) {
        return Err(refusal::expired(revision));
    }
    Ok((revision, last_seen))
}
