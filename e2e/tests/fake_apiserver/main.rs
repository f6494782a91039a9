//! One script of requests, sent to the fake API server and to a real one. They must agree.

mod applying;
mod deleting;
mod pair;
mod reading;
mod request;
mod restoring;
mod updating;
mod validating;

use e2e::prelude::*;

use pair::Pair;
use request::create;

#[tokio::test]
async fn the_fake_answers_as_the_real_server_does() {
    let mut pair = Pair::start().await;
    for name in ["apply", "update", "validate", "delete", "list", "watch"] {
        pair.expect(201, create(&namespace(name))).await;
    }
    applying::script(&mut pair).await;
    updating::script(&mut pair).await;
    validating::script(&mut pair).await;
    deleting::script(&mut pair).await;
    reading::script(&mut pair).await;
    pair.finish();
}
