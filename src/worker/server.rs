//! What a job needs of the API server. The controller sends it, and the commands try it on a copy.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    client::ApiError,
    decide::job::JobError,
    model::observed::Observed,
    plan::{Condition, source::Source},
};

/// The object as a write has left it.
pub type Written = Result<Arc<Observed>, ApiError>;

/// Why a job has ended early.
pub enum Abort {
    Server(ApiError),
    Failed(JobError),
}

impl From<ApiError> for Abort {
    fn from(error: ApiError) -> Self {
        Self::Server(error)
    }
}

/// Each method is about the object of one job.
pub trait Server {
    /// The object as JSON, or without `whole` its metadata. `None` if it is not there.
    async fn get(&self, whole: bool) -> Result<Option<String>, ApiError>;
    async fn apply(&self, manager: &str, body: Vec<u8>, force: bool) -> Written;
    /// Removes every field that the manager alone holds.
    async fn withdraw(&self, observed: &Observed, manager: &str) -> Written;
    async fn patch_metadata(&self, observed: &Observed, metadata: Value) -> Written;
    async fn delete(&self, observed: &Observed) -> Result<(), ApiError>;
    /// A dry run. The server validates and admits a create before it notices that the name is taken.
    async fn try_create(&self, body: Vec<u8>) -> Result<(), ApiError>;
    /// An object of the same kind.
    async fn source(&self, namespace: &str, name: &str) -> Result<Option<Arc<Source>>, Abort>;
    async fn has_source(&self, namespace: &str, name: &str) -> Result<bool, Abort> {
        Ok(self.source(namespace, name).await?.is_some())
    }
    /// Whether the object's namespace is still the one that the job was drawn for.
    async fn namespace_is_unchanged(&self) -> Result<bool, ApiError> {
        Ok(true)
    }
    async fn holds(
        &self,
        condition: &Condition,
        object: &Value,
        secret: bool,
    ) -> Result<bool, JobError>;
}
