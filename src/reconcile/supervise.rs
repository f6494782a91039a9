//! Keeps a resource's reconciler running. A panic fails that resource alone, and it starts again.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{driver::Driver, publishing::status_call};
use crate::{
    aggregate::Trouble,
    api::status::{READY, Truth},
    client::back_off,
    engine::Engine,
    index::{Handle, Message},
    model::{Change, Failure, Reason, Trigger},
    objects::DependencyState,
    status::ResourceReport,
    stored::ready::Lead,
};

const MAX_BACK_OFF: Duration = Duration::from_secs(30);

/// Returns when the resource is gone.
pub async fn supervise(
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    mut mailbox: UnboundedReceiver<Box<Message>>,
    mut first: Change,
) {
    let restarting = async {
        let mut panics = 0;
        loop {
            let started = crate::clock::now();
            let run = async {
                Driver::new(engine.clone(), handle.clone())
                    .await
                    .run(first, &mut mailbox)
                    .await
            };
            let _ = AssertUnwindSafe(run).catch_unwind().await;
            panics = if (crate::clock::now() - started) > MAX_BACK_OFF {
                1
            } else {
                panics + 1
            };
            tracing::error!(resource = %handle.id, panics, "reconciler panicked");
            let generation_and_fault = || {
                let resource = handle.resource.load();
                (resource.generation, resource.debug_fault.clone())
            };
            let failed_on = generation_and_fault();
            let pause = async {
                report_panic(&engine, &handle).await;
                tokio::time::sleep(back_off(panics + 2, MAX_BACK_OFF)).await;
            };
            // Unread messages would hold up everyone's deletes.
            let discard = async {
                while mailbox.recv().await.is_some() && generation_and_fault() == failed_on {}
            };
            tokio::select! { biased; () = pause => {}, () = discard => {} }
            first = handle.with_own_ticket(engine.index.barrier.change(Trigger::Spec));
        }
    };
    handle.gone.run_until_cancelled(restarting).await;
}

async fn report_panic(engine: &Engine, handle: &Handle) {
    let why = "the reconciler panicked and will start again; see the controller's log";
    let message = Lead::InternalError
        .before(&Failure::new(Reason::Unavailable, why))
        .to_string();
    let depends_on = handle.dependency_state.load().depends_on.clone();
    handle
        .dependency_state
        .store(Arc::new(DependencyState::everywhere(
            Trouble::Failed,
            depends_on,
        )));
    handle.report.store(Arc::new(ResourceReport {
        ready: Some(false),
        message: message.clone(),
        ..(**handle.report.load()).clone()
    }));
    let resource = handle.resource.load_full();
    let mut status = resource.status();
    if status
        .condition(READY)
        .is_some_and(|ready| ready.message == message)
        || engine.capsule_serves(&handle.id)
    {
        return;
    }
    status.set_ready(
        Truth::False,
        "Failed",
        &message,
        crate::clock::time_of_day(),
    );
    status.observed_generation = Some(resource.generation);
    if let Err(error) = engine
        .api
        .send(status_call(
            engine.resource_kind(&handle.id),
            &resource,
            &status,
        ))
        .await
    {
        tracing::warn!(resource = %handle.id, cause = %error.failure(true), "cannot write the status");
    }
}
