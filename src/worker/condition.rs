//! Evaluates a `policy.condition`. That can take a second, so it counts as rendering.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    budget::{Budget, Length, exceeded},
    clock,
    decide::job::JobError,
    plan::Condition,
};

pub struct Evaluator<'a> {
    /// The threads for the templates of global resources.
    pub renderers: &'a Semaphore,
    pub budget: Option<Arc<Budget>>,
}

impl Evaluator<'_> {
    pub(super) async fn holds(
        &self,
        condition: &Condition,
        object: &Value,
        secret: bool,
    ) -> Result<bool, JobError> {
        let evaluate = || clock::blocking(|| condition.holds(object, clock::time_of_day(), secret));
        let Some(budget) = &self.budget else {
            let _room = self.renderers.acquire().await;
            return Ok(evaluate()?);
        };
        // The job holds a slot of the pool, so it must not wait for the budget to fill again.
        if let Some(at) = budget.render_time.ready_at(0.0) {
            let failure = exceeded(
                "tenant-render-time",
                "the tenant's templates and conditions take too long",
            );
            return Err(JobError {
                transient: true,
                retry_after: Some(at - clock::now()),
                ..failure.into()
            });
        }
        let (_turn, began) = (budget.clone().turn(Length::Long).await, clock::now());
        let holds = evaluate();
        // It runs on a thread of its own, whose processor time the turn does not see.
        budget
            .render_time
            .spend((clock::now() - began).as_secs_f64());
        Ok(holds?)
    }
}
