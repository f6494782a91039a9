//! Notices a panic in the controller, which would otherwise restart the task and carry on.

use std::{cell::RefCell, panic, sync::Once};

use super::violation::{Violation, require};

thread_local! {
    static FIRST: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Starts to look out for panics on this thread, and forgets earlier ones.
pub fn watch() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            print(panic);
        }));
    });
    FIRST.take();
}

pub fn check() -> Result<(), Violation> {
    let first = FIRST.take();
    require(first.is_none(), "the controller does not panic", || {
        first.unwrap_or_default()
    })
}
