//! The condition `PullSecretsAttached`.

use crate::{
    api::status::{BY_ADMISSION, ON_ACCOUNTS, Truth},
    attach::Attachment,
    model::Reason,
    objects::Context,
    plan::TargetPlan,
    stored::ready,
};

pub(super) enum AttachedCondition {
    Absent,
    /// Work is under way, so the last verdict stands if it is of this generation.
    Open,
    /// With a reason and a message.
    Is(Truth, &'static str, String),
}

/// One line for all accounts that have failed.
pub(super) fn account_complaint(attachment: &Attachment) -> Option<String> {
    let mut failed = attachment.failed_accounts();
    let ((namespace, name), failure) = failed.next()?;
    let count = failed.count() + 1;
    Some(ready::accounts_failed(
        count,
        format_args!("{namespace}/{name}"),
        failure,
    ))
}

pub(super) fn verdict(cx: &Context, attachment: &Attachment, work_left: bool) -> AttachedCondition {
    let problems = attachment.problems();
    let failure = problems
        .first()
        .or_else(|| Some(attachment.failed_accounts().next()?.1));
    if let Some(failure) = failure {
        let reason = match failure.reason {
            Reason::NoPullSecret => "NoPullSecret",
            _ if failure.lacks_a_right() => "MissingRight",
            _ => "Failed",
        };
        let message = problems
            .first()
            .map(ToString::to_string)
            .or_else(|| account_complaint(attachment));
        return AttachedCondition::Is(Truth::False, reason, message.unwrap_or_default());
    }
    let is_open = !cx.targets.spec_planned() || work_left && !attachment.is_settled();
    let is_incomplete = |plan: &TargetPlan| {
        plan.incomplete
            .iter()
            .any(|block| cx.spec.attach_of(*block).is_some())
    };
    if !cx.spec.attaches() || cx.resource.deleting {
        AttachedCondition::Absent
    } else if cx.targets.plans().any(is_incomplete) {
        let message = "a block that attaches pull secrets cannot be rendered; Ready has the cause";
        AttachedCondition::Is(Truth::False, "Failed", message.into())
    } else if is_open {
        AttachedCondition::Open
    } else if attachment.is_admitted() {
        let message =
            "the pull secrets are on the ServiceAccounts, and admission gives them to each new pod";
        AttachedCondition::Is(Truth::True, BY_ADMISSION, message.into())
    } else {
        let why = attachment
            .why_not_admitted()
            .map_or(String::new(), |why| format!(" only, because {why}"));
        AttachedCondition::Is(
            Truth::True,
            ON_ACCOUNTS,
            format!("the pull secrets are on the ServiceAccounts{why}"),
        )
    }
}
