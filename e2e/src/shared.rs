//! One control plane and one controller for all the tests of a binary.

use std::ops::Deref;

use tokio::sync::OnceCell;

use crate::control_plane::ControlPlane;
use crate::controller::Controller;

static CLUSTER: OnceCell<(ControlPlane, Controller)> = OnceCell::const_new();

/// A test's handle on the shared control plane. It prints the controller's log if the test panics.
pub struct Shared {
    pub plane: &'static ControlPlane,
    pub controller: &'static Controller,
}

/// The default set-up, with kube-controller-manager.
pub async fn shared() -> Shared {
    shared_with(async || {
        let mut plane = ControlPlane::start().await;
        plane.start_controller_manager();
        let controller = plane.controller().start().await;
        (plane, controller)
    })
    .await
}

/// A set-up of the binary's own. Only the first caller's `start` runs.
pub async fn shared_with(start: impl AsyncFnOnce() -> (ControlPlane, Controller)) -> Shared {
    let (plane, controller) = CLUSTER.get_or_init(|| start()).await;
    Shared { plane, controller }
}

impl Deref for Shared {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.controller.print_log_if_panicking();
    }
}
