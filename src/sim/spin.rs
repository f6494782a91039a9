//! Notices tasks that wake each other for ever. A paused clock moves only when all tasks are
//! idle, so no timeout could end such a run.

use std::time::Duration;

use tokio::{sync::mpsc, time::Instant};

const TICK: Duration = Duration::from_millis(5);
const MAX_TICKS_PER_INSTANT: u32 = 100;

/// Completes if the runtime stays busy at one instant. A tick counts only once the runtime has
/// taken it, which is after a round of other tasks, so a slow machine raises no alarm.
pub async fn spins() {
    let (ticker, mut ticks) = mpsc::channel(1);
    std::thread::spawn(move || {
        while ticker.blocking_send(()).is_ok() {
            std::thread::sleep(TICK);
        }
    });
    let (mut instant, mut count) = (Instant::now(), 0);
    while count < MAX_TICKS_PER_INSTANT {
        ticks.recv().await;
        let now = Instant::now();
        (instant, count) = (now, if now == instant { count + 1 } else { 0 });
    }
}
