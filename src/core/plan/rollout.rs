//! `spec.rollout`: the images that verify a pull secret, and the stage of each target.

use std::{ops::Range, sync::Arc, time::Duration};

use crate::{
    api::spec::{self, Scope},
    model::{Digest, Selector, cluster::TenantOrNamespace, parse_duration},
};

#[derive(Debug, Default)]
pub struct Rollout {
    pub images: Arc<[String]>,
    stages: Vec<(Members, StageWait)>,
}

/// What follows a stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StageWait {
    For(Duration),
    Approval,
}

#[derive(Debug)]
enum Members {
    Labelled {
        namespace: Selector,
        tenant: Selector,
    },
    /// The targets whose percentile is in this range.
    Share(Range<u64>),
}

impl Rollout {
    /// An error continues `spec.rollout`.
    pub(super) fn compile(spec: &spec::Rollout, scope: Scope) -> Result<Self, String> {
        let mut shared = 0;
        let stages = spec.stages.iter().enumerate().map(|(at, stage)| {
            let compiled = members(stage, scope, &mut shared).and_then(|it| Ok((it, wait(stage)?)));
            compiled.map_err(|cause| format!(".stages[{at}]{cause}"))
        });
        Ok(Self {
            images: spec.verify_images.as_slice().into(),
            stages: stages.collect::<Result<_, _>>()?,
        })
    }

    /// The stage of the remaining targets, counted from zero. Without stages it is the only one.
    pub fn last_stage(&self) -> usize {
        self.stages.len()
    }

    pub fn wait_after(&self, stage: usize) -> Option<StageWait> {
        Some(self.stages.get(stage)?.1)
    }

    /// `namespace` is `None` under the scope `Tenant`.
    pub fn stage_of(
        &self,
        tenant: &TenantOrNamespace,
        namespace: Option<&TenantOrNamespace>,
    ) -> usize {
        let target = namespace.unwrap_or(tenant);
        let takes = |(members, _): &(Members, _)| match members {
            Members::Labelled {
                namespace,
                tenant: of_tenant,
            } => namespace.matches(&target.labels) && of_tenant.matches(&tenant.labels),
            // By the name alone, so that no other target's coming or going moves it.
            Members::Share(range) => {
                range.contains(&(Digest::of(&[target.name.as_bytes()]).number() % 100))
            }
        };
        self.stages
            .iter()
            .position(takes)
            .unwrap_or(self.last_stage())
    }
}

/// `shared` is the sum of the earlier shares.
fn members(stage: &spec::Stage, scope: Scope, shared: &mut u64) -> Result<Members, String> {
    let parse = |field, selector: &Option<_>| {
        Selector::parse(selector.as_ref()).map_err(|cause| format!(".{field}: {cause}"))
    };
    let has_selector = stage.namespace_selector.is_some() || stage.tenant_selector.is_some();
    match (&stage.share, scope) {
        (_, Scope::None) => Err(": the scope None has only one target".into()),
        (_, Scope::Tenant) if stage.namespace_selector.is_some() => {
            Err(".namespaceSelector: the targets of the scope Tenant are no namespaces".into())
        }
        (None, _) if has_selector => Ok(Members::Labelled {
            namespace: parse("namespaceSelector", &stage.namespace_selector)?,
            tenant: parse("tenantSelector", &stage.tenant_selector)?,
        }),
        (Some(share), _) if !has_selector => {
            let percent = share
                .strip_suffix('%')
                .and_then(|number| number.parse::<u8>().ok());
            let percent =
                percent.ok_or(format!(".share: {share:?} is not a percentage such as 25%"))?;
            let range = *shared..*shared + u64::from(percent);
            *shared = range.end;
            (range.end <= 100)
                .then_some(Members::Share(range))
                .ok_or(format!(
                    ".share: the shares add up to {shared}%; each is a further part of all targets"
                ))
        }
        _ => Err(" needs either share, or namespaceSelector or tenantSelector".into()),
    }
}

fn wait(stage: &spec::Stage) -> Result<StageWait, String> {
    match (stage.wait.as_str(), parse_duration(&stage.wait)) {
        ("approval", _) => Ok(StageWait::Approval),
        (text, Ok(time)) if !text.starts_with('-') => Ok(StageWait::For(time.unwrap_or_default())),
        (text, _) => Err(format!(
            ".wait: {text:?} is neither a duration such as 10m nor the word approval"
        )),
    }
}
