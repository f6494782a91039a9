//! The condition `PullSecretsAttached`.

use crate::{
    api::status::{BY_ADMISSION, ON_ACCOUNTS, Truth},
    model::Reason,
    objects::{Attachments, Context, Route},
    plan::TargetPlan,
};

pub(super) enum Verdict {
    Absent,
    /// Work is under way, so the last verdict stands if it is of this generation.
    Open,
    /// With a reason and a message.
    Is(Truth, &'static str, String),
}

/// One line for all accounts that have failed.
pub(super) fn account_complaint(attachments: &Attachments) -> Option<String> {
    let mut failed = attachments.failed_accounts();
    let ((namespace, name), failure) = failed.next()?;
    let count = failed.count() + 1;
    Some(format!(
        "attaching to {count} accounts failed: ServiceAccount {namespace}/{name}: {failure}"
    ))
}

pub(super) fn verdict(cx: &Context, attachments: &Attachments, work_left: bool) -> Verdict {
    let problems = attachments.problems();
    let failure = problems
        .first()
        .or_else(|| Some(attachments.failed_accounts().next()?.1));
    if let Some(failure) = failure {
        let reason = match failure.reason {
            Reason::NoPullSecret => "NoPullSecret",
            _ if failure.lacks_a_right() => "MissingRight",
            _ => "Failed",
        };
        let message = problems
            .first()
            .map(ToString::to_string)
            .or_else(|| account_complaint(attachments));
        return Verdict::Is(Truth::False, reason, message.unwrap_or_default());
    }
    let is_open = !cx.targets.spec_planned() || work_left && !attachments.is_settled();
    let is_incomplete = |plan: &TargetPlan| {
        plan.incomplete
            .iter()
            .any(|block| cx.spec.attach_of(*block).is_some())
    };
    match attachments.route() {
        _ if !cx.spec.attaches() || cx.resource.deleting => Verdict::Absent,
        _ if cx.targets.plans().any(is_incomplete) => Verdict::Is(
            Truth::False,
            "Failed",
            "a block that attaches pull secrets cannot be rendered; Ready has the cause".into(),
        ),
        Route::Admission if !is_open => Verdict::Is(
            Truth::True,
            BY_ADMISSION,
            "admission gives each new pod the pull secrets".into(),
        ),
        Route::Accounts if !is_open => {
            let why = attachments
                .why_not_admission()
                .map_or(String::new(), |why| format!(", because {why}"));
            Verdict::Is(
                Truth::True,
                ON_ACCOUNTS,
                format!("the pull secrets are on the ServiceAccounts{why}"),
            )
        }
        _ => Verdict::Open,
    }
}
