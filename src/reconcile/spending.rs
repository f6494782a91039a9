//! Keeps a `TenantResource` within its tenant's budget. For a global resource it only waits for
//! room to run templates.
//!
//! A resource that is refused goes on with a spec that has no blocks. That frees what it held,
//! and writes and prunes nothing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;

use crate::{
    budget::{Charge, Holding, Length, Turn},
    clock,
    engine::Engine,
    index::Handle,
    model::Failure,
    plan::CompiledSpec,
    stored::Resource,
};

const RESOURCE_BYTES: usize = 40 * 1024;

/// A larger spec can take more than a short turn to compile.
const SMALL_SPEC: usize = 16 * 1024;
const RETRY: Duration = Duration::from_secs(60);
/// A slot that is granted meanwhile lies idle while the reconciler waits for its turn.
const SLOT_PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Spending {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    turn: Option<Turn>,
    spec: Charge,
    plans: Charge,
    /// Set while the resource is refused.
    retry_at: Option<Instant>,
}

impl Spending {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        let [spec, plans] = [(); 2].map(|()| handle.tab.charge(Holding::Memory));
        Self {
            engine,
            handle,
            turn: None,
            spec,
            plans,
            retry_at: None,
        }
    }

    pub fn turn(&self) -> Option<&Turn> {
        self.turn.as_ref()
    }

    /// Waits until the reconciler may work. `when_slow` is called if that takes a while.
    pub async fn begin(&mut self, length: Length, when_slow: impl FnOnce()) {
        if self.turn.as_ref().is_none_or(|turn| turn.length != length) {
            self.end().await;
            let mut turn = Box::pin(OptionFuture::from(
                self.handle.tab.budget().map(|budget| budget.turn(length)),
            ));
            self.turn = match tokio::time::timeout(SLOT_PATIENCE, &mut turn).await {
                Ok(turn) => turn,
                Err(_) => {
                    when_slow();
                    turn.await
                }
            };
        }
        *self.handle.busy_since.lock() = Some(clock::now());
    }

    /// A turn that is set aside does not pay for a render that runs meanwhile.
    pub async fn preemption_point(&mut self) {
        let others = clock::preemption_point().await;
        self.turn.iter_mut().for_each(|turn| turn.leave_out(others));
    }

    /// For before the reconciler waits for anything.
    pub async fn end(&mut self) {
        *self.handle.busy_since.lock() = None;
        if let Some(turn) = self.turn.take().filter(|turn| turn.length == Length::Long) {
            clock::after_work(turn.used()).await;
        }
    }

    /// Runs work that may take seconds, off the runtime's threads.
    pub async fn long<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.end().await;
        let engine = self.engine.clone();
        let _room = OptionFuture::from(
            self.handle
                .id
                .is_global()
                .then(|| engine.renderers.acquire()),
        )
        .await;
        self.begin(Length::Long, || ()).await;
        let result = clock::blocking(|| work(self));
        self.begin(Length::Short, || ()).await;
        result
    }

    /// Ends a refusal, until the resource runs into the next.
    pub async fn compile(&mut self, resource: &Resource) -> CompiledSpec {
        self.begin(Length::Short, || ()).await;
        self.retry_at = None;
        self.handle.tab.take_refusal();
        let spec = match resource.spec_bytes() > SMALL_SPEC {
            true => self.long(|_| CompiledSpec::compile(resource)).await,
            false => CompiledSpec::compile(resource),
        };
        let _ = self.spec.set(RESOURCE_BYTES + spec.bytes);
        spec
    }

    /// Notes the memory of the plans and the ledger.
    pub fn hold(&mut self, bytes: usize) {
        let _ = self.plans.set(bytes);
    }

    /// The budget that the resource has just run into. It must then let go of its blocks.
    pub fn take_refusal(&mut self) -> Option<Failure> {
        let refusal = self
            .handle
            .tab
            .take_refusal()
            .filter(|_| self.retry_at.is_none())?;
        self.retry_at = Some(clock::now() + clock::jittered(RETRY, 0.8..=1.0));
        self.handle.tab.set_works(false);
        let _ = self.spec.set(0);
        Some(refusal)
    }

    /// When a resource that is refused is tried again.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }
}
