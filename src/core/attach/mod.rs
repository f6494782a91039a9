//! The two routes by which a pod comes to name a pull secret: `rules` for the admission policy, and
//! entries on its `account`.

mod account;
mod matcher;
mod rules;
#[cfg(test)]
mod tests;

pub use account::{Account, AccountKey, Accounts, Edit, Wish, account_kind};
pub use matcher::Matcher;
pub use rules::{Kept, Rules, is_foreseen};
