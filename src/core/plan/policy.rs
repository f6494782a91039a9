//! What governs the objects of one block: its `policy`, or else the resource's settings.

use std::sync::Arc;

use replicator_templates::cel;
use serde_json::Value;

use crate::{
    api::spec::{self, Creation, Deletion, Settings},
    model::{Failure, Reason, marks::PolicyMarks},
};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub adopt: bool,
    pub force: bool,
    pub marks: PolicyMarks,
    pub condition: Option<Arc<Condition>>,
}

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    program: cel::Condition,
}

impl Policy {
    pub(super) fn of_settings(settings: Settings) -> Self {
        Self {
            adopt: settings.adopt,
            force: settings.force,
            ..Self::default()
        }
    }

    /// The error is about the condition.
    pub(super) fn compile(policy: &spec::Policy) -> Result<Self, String> {
        let text = policy
            .condition
            .as_deref()
            .filter(|text| !text.trim().is_empty());
        let condition = text.map(|text| {
            let program = cel::Condition::parse(text).map_err(|error| error.to_string())?;
            Ok::<_, String>(Arc::new(Condition {
                text: text.into(),
                program,
            }))
        });
        Ok(Self {
            adopt: policy.creation == Creation::Merge,
            force: policy.force,
            marks: PolicyMarks {
                orphan: policy.deletion == Some(Deletion::Orphan),
                remove: policy.deletion != Some(Deletion::Orphan),
                unprotected: !policy.protect,
                irreplaceable: false,
                destroy: policy.deletion == Some(Deletion::Remove),
            },
            condition: condition.transpose()?,
        })
    }
}

impl Condition {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// With `secret`, the object may hold a Secret's value, and a failure quotes none.
    pub fn holds(
        &self,
        object: &Value,
        now: jiff::Timestamp,
        secret: bool,
    ) -> Result<bool, Failure> {
        self.program.holds(object, now).map_err(|error| {
            let reason = if error.is_limit() {
                Reason::LimitExceeded
            } else {
                Reason::TemplateFailed
            };
            let cause = if secret {
                error.redacted()
            } else {
                error.to_string()
            };
            Failure::new(reason, cause).within("policy.condition")
        })
    }
}
