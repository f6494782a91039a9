//! Plans the targets of one resource, and keeps what their plans share.

use super::{
    compiled::CompiledSpec, copy::StripKeys, item::Contents, limit_breaker::LimitBreaker,
    random::drafts::Drafts, render::Render, source::Inputs, target::Target,
    target_plan::TargetPlan,
};
use crate::model::{Failure, Reason, cluster::Cluster};

pub struct Planner {
    strip_keys: StripKeys,
    contents: Contents,
    breaker: LimitBreaker,
    drafts: Drafts,
}

impl Planner {
    pub fn new(strip_keys: StripKeys) -> Self {
        Self {
            strip_keys,
            contents: Contents::default(),
            breaker: LimitBreaker::default(),
            drafts: Drafts::default(),
        }
    }

    /// `None` while an input is pending.
    pub fn plan(
        &mut self,
        spec: &CompiledSpec,
        cluster: &Cluster,
        target: Target,
        inputs: &mut dyn Inputs,
    ) -> Option<TargetPlan> {
        if let Some(owner) = target
            .namespace
            .as_ref()
            .and_then(|namespace| namespace.other_owner.as_ref())
        {
            let label = target
                .namespace
                .as_ref()
                .and_then(|namespace| namespace.tenant.as_ref());
            let named = label.map_or("no tenant".into(), |tenant| format!("tenant {tenant}"));
            let message = format!(
                "namespace {} is skipped: its label names {named}, but Tenant {owner} owns it",
                target.name
            );
            return Some(TargetPlan::failed(
                spec,
                target,
                Failure::new(Reason::OutsideTenant, message),
            ));
        }
        let shared = (
            &self.strip_keys,
            &mut self.contents,
            &mut self.breaker,
            &mut self.drafts,
        );
        let plan = Render::run(spec, cluster, &target, inputs, shared)?;
        Some(match spec.slip_that_spreads_a_secret(&plan) {
            Some(slip) => TargetPlan::failed(spec, target, slip.clone()),
            None => plan,
        })
    }

    /// The content that its plans hold.
    pub fn bytes(&self) -> usize {
        self.contents.bytes() + self.drafts.bytes()
    }

    /// Lets blocks that kept running into a limit be tried again.
    pub fn forget_limits(&mut self) {
        self.breaker = LimitBreaker::default();
    }
}
