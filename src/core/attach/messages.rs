//! What a resource and the attacher tell each other.

use std::sync::Arc;

use super::{
    account::{AccountKey, Wish},
    table::Rules,
};
use crate::{
    api::spec::ServiceAccount,
    decide::job::JobError,
    model::{Failure, Name},
    plan::Lookup,
};

pub enum Ask {
    /// Replaces the resource's earlier request for that account.
    Account(Request),
    /// `None` leaves the resource's stored rules as they are, and only asks to be told of them.
    Rules(Option<Arc<Rules>>),
    /// The resource has nothing more to ask or to hear.
    Nothing,
}

pub struct Request {
    pub key: AccountKey,
    /// A new account of the same name is not meant.
    pub uid: Box<str>,
    /// Rises with each request of a resource.
    pub number: u64,
    pub wish: Wish,
    pub actor: Actor,
    pub is_urgent: bool,
}

/// Only requests of one actor share a write, so that no resource lends another its rights.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Actor {
    /// `None` for the controller itself.
    pub account: Option<Arc<ServiceAccount>>,
    /// Whose budget pays. `None` for the platform.
    pub tenant: Option<Name>,
    /// The namespace has left the resource's tenant, so `account` may have lost its rights there.
    pub evicts: bool,
}

#[derive(Clone)]
pub enum Answer {
    /// The request with this number is fulfilled and the watch shows it, with whether that took a
    /// write. Or it has failed, and will be tried again.
    Account(AccountKey, u64, Result<bool, JobError>),
    Admission(Admission),
    /// The attacher has started anew, and knows of no request.
    Restarted,
}

/// How a resource's rules stand.
#[derive(Clone, Default, PartialEq)]
pub struct Admission {
    pub stored: Lookup<Arc<Rules>>,
    /// The policy that adds names to pods is installed, and not only the one that refuses pods.
    pub is_mutating: bool,
    /// What the resource has asked for, once no write of other rules is ahead.
    pub settled: Option<Arc<Rules>>,
    /// They do not fit in the table.
    pub is_left_out: bool,
    pub failure: Option<Failure>,
}
