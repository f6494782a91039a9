//! Resource versions that are not numbers, as an aggregated API server may give them.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Response, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use crate::server::Body;

const PREFIX: &str = "rev.";
const FIELD: &str = r#""resourceVersion":""#;

/// Gives the server its own versions back, in the query and in the body.
pub(super) fn reveal(head: &mut Parts, body: &mut Bytes) -> anyhow::Result<()> {
    let uri = head.uri.to_string();
    head.uri = uri.replace(&format!("={PREFIX}"), "=").parse()?;
    head.headers.remove(header::CONTENT_LENGTH);
    let text = String::from_utf8_lossy(body).replace(&format!("\"{PREFIX}"), "\"");
    *body = text.into();
    Ok(())
}

/// Puts a prefix before every version. It works on whole lines, as a frame may end anywhere.
pub(super) fn disguise(mut reply: Response<Body>) -> Response<Body> {
    reply.headers_mut().remove(header::CONTENT_LENGTH);
    reply.map(|body| {
        let end = stream::iter([Ok(None)]);
        let mut pending = Vec::new();
        let pieces = body.into_data_stream().map_ok(Some).chain(end);
        let lines = pieces.map_ok(move |piece| {
            pending.extend_from_slice(piece.as_deref().unwrap_or_default());
            let newline = pending.iter().rposition(|&byte| byte == b'\n');
            let whole = piece.map_or(pending.len(), |_| newline.map_or(0, |at| at + 1));
            let lines: Vec<_> = pending.drain(..whole).collect();
            let text = String::from_utf8_lossy(&lines).replace(FIELD, &format!("{FIELD}{PREFIX}"));
            Frame::data(Bytes::from(text))
        });
        StreamBody::new(lines).boxed_unsync()
    })
}
