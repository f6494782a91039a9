//! The writes by which pods get their pull secrets: to a ServiceAccount, or to a resource's rules.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::{BESIDE_GROUP, VERSION, attachment},
    attach::{Account, Wish, account_kind},
    client::{Api, ApiError, Call, Patch},
    decide::job::JobError,
    model::{Kind, ResourceId, Version, is_path_segment, marks, observed::Metadata},
    objects::{AccountJob, AccountOutcome, RulesJob},
};

/// A platform's own controller writes a new account a few times in a row.
const TRIES: usize = 5;
/// An account's owner can forge a long record, and must not get a request for each name in it.
const SECRETS_READ: usize = 16;

pub fn attachment_kind() -> Arc<Kind> {
    Kind::new(
        &format!("{BESIDE_GROUP}/{VERSION}"),
        attachment::KIND,
        "pullsecretattachments",
        false,
    )
}

fn job_error(error: &ApiError) -> JobError {
    JobError {
        failure: error.failure(false),
        transient: error.is_transient() || error.code == 409,
        uncertain: error.is_transient() && error.code != 429,
        namespace_closed: false,
        retry_after: error.retry_after(),
    }
}

/// `api` impersonates the resource's account, if it has one.
pub async fn edit_account(job: &AccountJob, api: Api) -> AccountOutcome {
    let mut result = try_edit(job, &api).await;
    if job.evicts && matches!(&result, Err(error) if error.code == 403) {
        result = try_edit(job, &api.acting_as(None)).await;
    }
    result.unwrap_or_else(|error| AccountOutcome::Failed(job_error(&error)))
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
    let Some(wish) = &job.wish else {
        return read().await.map(AccountOutcome::Read);
    };
    let wish = sparing_disowned(wish, namespace, api).await?;
    let (mut account, mut tries) = (job.account.clone(), 1);
    loop {
        let Ok(Some(edit)) = account.edit(&job.resource, &wish) else {
            return Ok(AccountOutcome::Read(Some(account)));
        };
        let patch = account.patch(&job.resource, &edit).to_string().into();
        match api
            .send(Call::patch(&kind, namespace, name, Patch::Merge, patch))
            .await
        {
            Err(error) if error.is_guard_failure(&kind, name) && tries < TRIES => tries += 1,
            reply => return reply.and_then(decode).map(AccountOutcome::Written),
        }
        // The wish was made for the entries that were recorded then.
        account = match read().await? {
            Some(now) if now.record_of(&job.resource) == account.record_of(&job.resource) => now,
            now => return Ok(AccountOutcome::Read(now)),
        };
    }
}

/// A replica that was disowned stays in use, so its entry stays too.
async fn sparing_disowned(wish: &Wish, namespace: &str, api: &Api) -> Result<Wish, ApiError> {
    let (kind, mut sparing) = (Kind::new("v1", "Secret", "secrets", true), wish.clone());
    for name in wish
        .leave_if_disowned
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
        if metadata.has_mark(marks::CREATED_BY) && !metadata.has_mark(marks::MANAGED_BY) {
            sparing.leave.push(name.clone());
        }
    }
    Ok(sparing)
}

/// `api` is the controller's own. For `RulesJob::Confirm`, returns the policy's echo.
pub async fn keep_rules(
    job: &RulesJob,
    resource: &ResourceId,
    api: &Api,
) -> Result<Option<String>, JobError> {
    let (kind, name) = (attachment_kind(), marks::attachment_name(resource));
    let result = match job {
        RulesJob::Write(spec) => {
            let metadata =
                json!({"name": name, "labels": {attachment::GROUP_LABEL: resource.group()}});
            let body = json!({"apiVersion": kind.name.api_version, "kind": kind.name.kind, "metadata": metadata, "spec": spec});
            let call = Call::apply(
                &kind,
                "",
                &name,
                marks::OWN_MANAGER,
                crate::plan::json(&body).into(),
            );
            api.send(call.with("force", "true").metadata_only())
                .await
                .map(|_| None)
        }
        RulesJob::Delete => delete(&kind, &name, api).await.map(|()| None),
        RulesJob::Confirm(_) => {
            let patch = json!({"metadata": {"annotations": {attachment::ECHO: null}}});
            let call = Call::patch(&kind, "", &name, Patch::Merge, patch.to_string().into());
            api.send(call.with("dryRun", "All").metadata_only())
                .await
                .and_then(|reply| {
                    let reply: Value =
                        serde_json::from_str(&reply).map_err(ApiError::unreadable)?;
                    Ok(reply["metadata"]["annotations"][attachment::ECHO]
                        .as_str()
                        .map(str::to_owned))
                })
        }
    };
    result.map_err(|error| {
        let error = job_error(&error);
        JobError {
            failure: error
                .failure
                .within(format_args!("cannot write {} {name}", attachment::KIND)),
            ..error
        }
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
