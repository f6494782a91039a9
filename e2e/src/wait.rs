//! Waiting for conditions instead of sleeping.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::Client;
use crate::fixtures::{condition, key_of, object};
use crate::kind::Kind;

/// Generous, because only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// What a check may return: `bool`, `Option`, or a `Result` whose error is shown on a timeout.
pub trait Check {
    type Output;
    fn outcome(self) -> Result<Self::Output, String>;
}

impl Check for bool {
    type Output = ();
    fn outcome(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Check for Option<T> {
    type Output = T;
    fn outcome(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Check for Result<T, E> {
    type Output = T;
    fn outcome(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Repeats `check` until it succeeds, and panics after [`PATIENCE`].
pub async fn eventually<C: Check>(what: &str, check: impl AsyncFnMut() -> C) -> C::Output {
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<C: Check>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> C,
) -> C::Output {
    let start = Instant::now();
    loop {
        let attempt = Instant::now();
        match check().await.outcome() {
            Ok(output) => return output,
            Err(last) if start.elapsed() > limit => {
                panic!("waited {limit:?} for {what}; last saw {last:.4000}")
            }
            Err(_) => {}
        }
        // A costly check must leave the processor to the work that it waits for.
        let pause = (start.elapsed() / 8).max(attempt.elapsed() * 2);
        sleep(pause.clamp(Duration::from_millis(15), Duration::from_secs(1))).await;
    }
}

/// Panics unless `check` succeeds every time during `period`.
pub async fn consistently<C: Check>(
    period: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> C,
) {
    let start = Instant::now();
    while start.elapsed() < period {
        if let Err(seen) = check().await.outcome() {
            panic!("expected {what}; after {:?} saw {seen}", start.elapsed());
        }
        sleep(Duration::from_millis(100)).await;
    }
}

impl Client {
    /// Waits until the object exists and satisfies `accept`.
    pub async fn wait_for(
        &self,
        kind: Kind<'_>,
        key: &str,
        accept: impl Fn(&Value) -> bool,
    ) -> Value {
        let what = format!("{} {key} to reach the expected state", kind.name);
        eventually(&what, async || {
            match self.try_get(kind, key).await {
                Ok(object) if accept(&object) => Ok(object),
                Ok(object) => Err(abridged(object)),
                Err(error) => Err(Value::from(error.to_string())),
            }
            .map_err(|seen| seen.to_string())
        })
        .await
    }

    pub async fn wait_present(&self, kind: Kind<'_>, key: &str) -> Value {
        self.wait_for(kind, key, |_| true).await
    }

    pub async fn wait_absent(&self, kind: Kind<'_>, key: &str) {
        let what = format!("{} {key} to go", kind.name);
        eventually(&what, async || match self.try_get(kind, key).await {
            Err(error) if error.code == 404 => Ok(()),
            Err(error) => Err(error.to_string()),
            Ok(object) => Err(abridged(object).to_string()),
        })
        .await;
    }

    /// Waits for Ready=True at the current generation, and returns the live resource.
    pub async fn wait_ready(&self, resource: &Value) -> Value {
        self.wait_verdict(resource, "True", "").await
    }

    /// Waits for Ready=False at the current generation, with `cause` in its message.
    pub async fn wait_failed(&self, resource: &Value, cause: &str) -> Value {
        self.wait_verdict(resource, "False", cause).await
    }

    /// Waits until the server's RBAC cache grants `user` these `resourceAttributes`.
    pub async fn wait_allowed(&self, user: &str, attributes: Value) {
        let kind = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview");
        let spec = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let review = object(kind, "", spec);
        eventually(&format!("the rights of {user}"), async || {
            self.create(&review).await["status"]["allowed"] == true
        })
        .await;
    }

    async fn wait_verdict(&self, resource: &Value, status: &str, text: &str) -> Value {
        self.wait_for(Kind::of(resource), &key_of(resource), |live| {
            let ready = condition(live, "Ready");
            live["status"]["observedGeneration"] == live["metadata"]["generation"]
                && ready["status"] == status
                && ready["message"].as_str().is_some_and(|m| m.contains(text))
        })
        .await
    }
}

/// Waits for `size` entries too: on a busy machine, the controller may see a resource well before
/// the namespaces that were created ahead of it.
pub async fn apply_ready(api: &Client, resource: &Value, size: usize) -> Value {
    api.apply(resource).await;
    api.wait_for(Kind::of(resource), &key_of(resource), |live| {
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && live["status"]["size"] == size
            && condition(live, "Ready")["status"] == "True"
    })
    .await
}

/// Leaves room in a failure message for the parts that explain it.
fn abridged(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    object
}
