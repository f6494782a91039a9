//! Reads sources afresh, for a resource that impersonates or a kind that cannot be watched.

use std::{sync::Arc, time::Duration};

use crate::{
    budget::Charge,
    client::{Api, ApiError, Call, Collection, in_cluster},
    model::Failure,
    plan::source::{Selection, Sources, split_cluster},
};

/// Sources can be large, and a page is held whole. A tenant's pages count against no budget.
pub(super) fn collection(selection: &Selection, for_tenant: bool) -> Collection {
    let Selection {
        kind,
        namespace,
        name,
        selector,
    } = selection.clone();
    Collection {
        namespace: split_cluster(&namespace).1.into(),
        name,
        labels: selector.as_str().to_owned(),
        page_size: if for_tenant { 10 } else { 100 },
        ..Collection::all(kind)
    }
}

/// Why a selection could not be read.
pub struct Unread {
    pub failure: Failure,
    /// For a failure that may pass by itself, the pause that the server asks for.
    pub may_pass_in: Option<Duration>,
}

/// Reads with the rights of `api`. A tenant's read is added to `charge`, and ends where that is refused.
pub async fn read(
    api: &Api,
    selection: &Selection,
    mut charge: Option<&mut Charge>,
) -> Result<Sources, Unread> {
    let Selection { kind, name, .. } = selection;
    let (collection, mut decoded, mut paid) =
        (collection(selection, charge.is_some()), Vec::new(), Ok(()));
    let mut visit = |object: &str| {
        let source = selection.decode(object).map(Arc::new);
        if let Some((charge, source)) = charge.as_mut().zip(source.as_ref().ok()) {
            paid = charge.set(charge.amount() + source.bytes());
        }
        decoded.push(source);
        paid.is_ok()
    };
    let read = match name {
        Some(name) => api
            .find(Call::get(kind, &collection.namespace, name))
            .await
            .map(|object| _ = object.as_deref().map(&mut visit)),
        None => api.list_while(&collection, visit).await.map(drop),
    };
    paid.map_err(|failure| Unread {
        failure,
        may_pass_in: None,
    })?;
    let sources = read.and_then(|()| {
        decoded
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(ApiError::unreadable)
    });
    let mut sources = sources.map_err(|error| {
        let failure = failed_to_read(selection, &error.failure(kind.group_kind.is_secret()));
        Unread {
            failure,
            may_pass_in: error
                .is_transient()
                .then(|| error.retry_after().unwrap_or_default()),
        }
    })?;
    sources.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(sources.into())
}

pub fn failed_to_read(selection: &Selection, cause: &Failure) -> Failure {
    let failure = match &selection.name {
        Some(name) => cause.within(format_args!(
            "failed to get {}/{name}",
            selection.kind.name.kind
        )),
        None => cause.within(format_args!("failed to list {}", selection.kind.name.kind)),
    };
    selection
        .cluster()
        .map_or(failure.clone(), |name| in_cluster(name, &failure))
}
