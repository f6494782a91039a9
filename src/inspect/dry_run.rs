//! Asks the server what a write of the controller's would meet.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{connection::CONCURRENCY, diff, outcome::Assessment, world::World};
use crate::{
    client::{ApiError, Call},
    model::{Failure, Name, ObjectKey, Reason, TypeName},
    objects::Account,
    plan::{CompiledSpec, Item},
};

impl World<'_> {
    /// `None` where the server cannot tell. Without an `account`, it is the controller's own.
    pub(super) async fn dry_run(
        &self,
        account: Account,
        call: Call,
    ) -> Option<Result<Value, ApiError>> {
        let account = account.or_else(|| self.controller.clone());
        let api = self.connection?.api.acting_as(account.clone());
        let reply = api.send(call.with("dryRun", "All")).await;
        let error = match reply
            .and_then(|after| serde_json::from_str(&after).map_err(ApiError::unreadable))
        {
            Ok(after) => return Some(Ok(after)),
            Err(error) => error,
        };
        let failure = error.failure(true);
        if error.is_namespace_closed() || self.discounts(&failure, &account) {
            return None;
        } else if account.is_none()
            && (failure.lacks_a_right() || failure.reason == Reason::ReplicaProtected)
        {
            self.note(
                "you may not write these replicas yourself, so the server has not checked them",
            );
            return None;
        }
        Some(Err(error))
    }

    /// Whether a resource or the files would make a role of this name, for a binding in `namespace`.
    pub(super) fn gives_role(&self, namespace: &Name, role: &str) -> bool {
        let wanted = |(kind, namespace): (&str, &str)| ObjectKey {
            group_kind: TypeName::new("rbac.authorization.k8s.io/v1", kind)
                .group_kind()
                .into(),
            namespace: namespace.into(),
            name: role.into(),
        };
        let keys = [("Role", &**namespace), ("ClusterRole", "")].map(wanted);
        self.files.change_rights()
            || keys
                .iter()
                .any(|key| self.reading.borrow().objects.contains_key(key))
    }

    /// The `chosen` objects that the controller would be refused, once Capsule has let go of them.
    pub async fn refusals(
        &self,
        assessment: &Assessment,
        chosen: impl Fn(&ObjectKey) -> bool,
    ) -> Vec<(ObjectKey, Failure)> {
        let items = assessment.plans.values().flat_map(|plan| &plan.items);
        stream::iter(items.filter(|item| chosen(&item.key)))
            .map(async |item| {
                let secret = item.content.secret || item.key.group_kind.is_secret();
                let error = self.refusal(&assessment.spec, item).await?;
                Some((item.key.clone(), error.failure(secret)))
            })
            .buffered(CONCURRENCY)
            .filter_map(std::future::ready)
            .collect()
            .await
    }

    async fn refusal(&self, spec: &CompiledSpec, item: &Item) -> Option<ApiError> {
        let (kind, key) = (&item.content.kind, &item.key);
        let account = self
            .accounts
            .account_of(&spec.id, spec.service_account.as_ref())
            .ok()?;
        if account.is_none() && self.controller.is_none() {
            self.note("neither a status nor a Lease names the controller's account, so its writes are tried as yours");
        }
        let body = || diff::body(spec, item).to_string().into();
        let apply = Call::apply(
            kind,
            &key.namespace,
            &key.name,
            &item.manager(spec.owner),
            body(),
        );
        let error = self
            .dry_run(account.clone(), apply.with("force", "true"))
            .await?
            .err()?;
        if error.capsule_holder().is_none() {
            // The controller replaces an object that cannot change.
            return Some(error).filter(|error| !error.is_immutable());
        }
        // That webhook hides what the others say, but judges no create. The server admits a create
        // before it notices that the name is taken.
        let create = Call::create(kind, &key.namespace, body());
        self.dry_run(account, create)
            .await?
            .err()
            .filter(ApiError::is_denied_by_admission)
    }
}
