//! The writes by which pods get their pull secrets: to a ServiceAccount, or to the policy's table.

use std::sync::Arc;

use crate::{
    attach::{
        Account, AccountJob, AccountOutcome, Table, TableJob, Wish, account_kind, former_collection,
    },
    client::{Api, ApiError, Call, Patch},
    decide::job::JobError,
    model::{
        Failure, Kind, Reason, ResourceId, Version, is_path_segment, marks, observed::Metadata,
    },
};

/// A platform's own controller writes a new account a few times in a row.
const TRIES: usize = 5;
/// An account's owner can forge a long record, and must not get a request for each name in it.
const SECRETS_READ: usize = 16;

fn job_error(error: &ApiError) -> JobError {
    JobError {
        failure: error.failure(false),
        transient: error.is_transient() || error.code == 409,
        uncertain: error.is_transient() && error.code != 429,
        namespace_closed: false,
        retry_after: error.retry_after(),
    }
}

/// `api` is the controller's own.
pub async fn edit_account(job: &AccountJob, api: &Api) -> AccountOutcome {
    let api = api
        .acting_as(None)
        .for_tenant(job.actor.tenant.is_some())
        .with_secrets(false);
    let mut result = try_edit(job, &api.acting_as(job.actor.account.clone())).await;
    if job.actor.evicts && matches!(&result, Err(error) if error.code == 403) {
        result = try_edit(job, &api).await;
    }
    let (namespace, account) = (&*job.account.key.0, &*job.account.key.1);
    result.unwrap_or_else(|error| {
        let error = job_error(&error);
        tracing::debug!(namespace, account, cause = %error.failure, "attaching failed");
        AccountOutcome::Failed(error)
    })
}

async fn try_edit(job: &AccountJob, api: &Api) -> Result<AccountOutcome, ApiError> {
    let (kind, (namespace, name)) = (account_kind(), &job.account.key);
    let decode = |object: String| {
        Account::decode(&object)
            .map(Arc::new)
            .map_err(ApiError::unreadable)
    };
    let read = async || {
        api.find(Call::get(&kind, namespace, name))
            .await?
            .map(decode)
            .transpose()
    };
    if job.wishes.is_empty() {
        return read().await.map(AccountOutcome::Read);
    }
    let mut wishes = job.wishes.clone();
    for (resource, wish) in &mut wishes {
        if !read_secrets(resource, wish, namespace, api).await? {
            let why = "the Secret whose name was to go is still a replica";
            let failure = Failure::new(Reason::Conflict, why);
            return Ok(AccountOutcome::Failed(JobError {
                transient: true,
                uncertain: true,
                ..failure.into()
            }));
        }
    }
    let (mut account, mut tries) = (job.account.clone(), 1);
    loop {
        let mut edited = Account::clone(&account);
        wishes
            .iter()
            .for_each(|(resource, wish)| edited.grant(resource, wish));
        if edited.same_state(&account) {
            return Ok(AccountOutcome::Read(Some(account)));
        }
        let patch = account.patch_to(&edited).to_string().into();
        match api
            .send(Call::patch(&kind, namespace, name, Patch::Merge, patch))
            .await
        {
            Err(error) if error.is_guard_failure(&kind, name) && tries < TRIES => tries += 1,
            reply => return reply.and_then(decode).map(AccountOutcome::Written),
        }
        account = match read().await? {
            Some(now) if now.uid == account.uid => now,
            now => return Ok(AccountOutcome::Read(now)),
        };
    }
}

/// Keeps the names whose Secrets are still in use. Returns false if one is the resource's own, as when
/// a restore has brought it and the resource has not seen it yet.
async fn read_secrets(
    resource: &ResourceId,
    wish: &mut Wish,
    namespace: &str,
    api: &Api,
) -> Result<bool, ApiError> {
    let (kind, mut disowned) = (Kind::secret(), Vec::new());
    for name in (wish.remove_unless_disowned)
        .iter()
        .filter(|name| is_path_segment(name))
        .take(SECRETS_READ)
    {
        let Some(secret) = api
            .find(Call::get(&kind, namespace, name).metadata_only())
            .await?
        else {
            continue;
        };
        let metadata = Metadata::of(&secret).map_err(ApiError::unreadable)?;
        let claims = metadata.own_claims(&kind.group_kind).own;
        let is_claimed_by = |id: &ResourceId| {
            metadata.deletion_timestamp.is_none() && claims.iter().any(|it| it.resource == *id)
        };
        if is_claimed_by(resource) {
            return Ok(false);
        }
        // A restore may bring a resource after its Secret.
        wish.gone.retain(|other| !is_claimed_by(other));
        if metadata.has_mark(marks::CREATED_BY) && !metadata.has_mark(marks::MANAGED_BY) {
            disowned.push(name.clone());
        }
    }
    (wish.remove_unless_disowned).retain(|name| !disowned.contains(name));
    wish.leave = disowned;
    Ok(true)
}

/// `name` is the table's.
pub async fn keep_table(job: &TableJob, name: &str, api: &Api) -> Result<(), JobError> {
    let (kind, name) = match job {
        TableJob::Write(_) => (Table::kind(), name),
        TableJob::DeleteFormer(name) => (former_collection("").0, &**name),
    };
    let result = match job {
        TableJob::Write(Some(table)) => {
            let body = crate::plan::json(&table.manifest(name)).into();
            let call = Call::apply(&kind, "", name, marks::OWN_MANAGER, body);
            api.send(call.with("force", "true").metadata_only())
                .await
                .map(drop)
        }
        _ => delete(&kind, name, api).await,
    };
    result.map_err(|error| {
        let mut error = job_error(&error);
        error.failure = error
            .failure
            .within(format_args!("cannot write {} {name}", kind.name.kind));
        error
    })
}

async fn delete(kind: &Kind, name: &str, api: &Api) -> Result<(), ApiError> {
    let Some(found) = api.find(Call::get(kind, "", name).metadata_only()).await? else {
        return Ok(());
    };
    let metadata = Metadata::of(&found).map_err(ApiError::unreadable)?;
    let version = Version::parse(&metadata.resource_version);
    api.find(Call::delete(kind, "", name, &metadata.uid, &version))
        .await
        .map(drop)
}
