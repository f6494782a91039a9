//! The end of a watch that the server was asked to end.

use std::time::{Duration, Instant};

/// How long the server may overrun a watch's timeout before the connection counts as dead.
pub(super) const OVERRUN: Duration = Duration::from_secs(5);

/// Whether a watch that has just ended did so in its turn. The server's clock may run a little fast.
pub(super) fn ran_to_timeout(asked_at: Instant, timeout: Duration) -> bool {
    crate::clock::now() - asked_at >= timeout.mul_f64(0.999)
}
