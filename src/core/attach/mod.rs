//! How pods come to name the pull secrets of a plan: by entries on their ServiceAccounts, and by
//! rules for the admission policy.
//!
//! | Part | Job |
//! |---|---|
//! | `attachment`, with `requests`, `wish`, `rules` and `forecast` | One for each resource: what it asks for, and how far that has got |
//! | `attacher` | One for the process: joins what is asked of each `account` into one write |
//! | `keeper` | One for the process: joins all rules into the policy's `table` |
//! | `messages` | What passes between the two sides, which share nothing else |

mod account;
mod attacher;
mod attachment;
mod forecast;
mod former;
mod keeper;
mod messages;
mod requests;
mod rules;
mod table;
#[cfg(test)]
mod tests;
mod wish;

pub use account::{Account, AccountKey, Accounts, Wish, account_kind};
pub use attacher::{AccountJob, AccountOutcome, Attacher, Lane};
pub use attachment::Attachment;
pub use former::{Former, former_collection};
pub use keeper::{Keeper, TableJob};
pub use messages::{Actor, Admission, Answer, Ask, Request};
pub use requests::Outside;
pub use table::Table;
pub use wish::wish;
