//! One entry of `spec.resources`, checked and compiled.

use serde_json::Value;

use super::{
    generator::Generator,
    placeholders,
    policy::Policy,
    prepared::PreparedObject,
    reference::Reference,
    target::{Target, is_forecast},
};
use crate::{
    api::spec::{self, Scope, Settings},
    model::{Failure, Name, NamePatterns, Reason, Selector},
};

#[derive(Debug)]
pub(super) struct Block {
    pub index: usize,

    /// `None` if it, or the condition, is invalid.
    pub namespace_selector: Option<Selector>,
    pub copies: Vec<Reference>,
    /// The `namespacedItems` that did not compile, or all if `namespace_selector` did not.
    pub unusable_copies: Vec<spec::Reference>,
    pub raw_items: Vec<RawItem>,
    pub generators: Vec<Generator>,
    pub context: Vec<(String, Reference)>,
    pub additional_metadata: spec::AdditionalMetadata,
    pub attach: Option<Attach>,
    /// It has `attachPullSecrets`, and what for cannot be told.
    pub attach_is_broken: bool,
    pub policy: Policy,
    /// Whether the placeholder `tenant.name` occurs in it, outside its templates.
    pub names_the_tenant: bool,
    /// Whether a part of it did not compile, so that its output is incomplete.
    pub broken: bool,
}

/// A block's `attachPullSecrets`.
#[derive(Debug)]
pub struct Attach {
    /// `None` for every account.
    pub accounts: Option<NamePatterns>,
    /// The block's own selector.
    pub namespaces: Selector,
}

impl Attach {
    pub fn is_for(&self, account: &str) -> bool {
        self.accounts
            .as_ref()
            .is_none_or(|accounts| accounts.matches(account))
    }
}

#[derive(Debug)]
pub(super) struct RawItem {
    pub path: String,
    pub origin: Name,
    pub body: RawBody,
}

#[derive(Debug)]
pub(super) enum RawBody {
    Fixed(PreparedObject),
    WithPlaceholders(Value),
}

impl Block {
    pub fn compile(
        index: usize,
        block: &spec::Block,
        (scope, settings): (Scope, Settings),
        problems: &mut Vec<Failure>,
    ) -> Self {
        let before = problems.len();
        let path =
            |field: &str, position: usize| format!("spec.resources[{index}].{field}[{position}]");
        let namespace_selector =
            Selector::parse(block.namespace_selector.as_ref()).map_err(|cause| {
                Failure::new(
                    Reason::InvalidSpec,
                    format_args!("spec.resources[{index}].namespaceSelector: {cause}"),
                )
            });
        let policy = block
            .policy
            .as_ref()
            .map_or(Ok(Policy::of_settings(settings)), Policy::compile);
        let policy = keep(
            problems,
            policy.map_err(|cause| {
                Failure::new(
                    Reason::InvalidSpec,
                    format_args!("spec.resources[{index}].policy.condition: {cause}"),
                )
            }),
        );
        // A block whose condition cannot be read must write nothing, like one that may mean any namespace.
        let namespace_selector = keep(problems, namespace_selector).filter(|_| policy.is_some());
        let copies = block.namespaced_items.iter().enumerate();
        let mut unusable_copies = Vec::new();
        let copies = copies
            .filter_map(|(at, reference)| {
                let compiled = Reference::for_copies(path("namespacedItems", at), reference);
                if compiled.is_err() || namespace_selector.is_none() {
                    unusable_copies.push(reference.clone());
                }
                keep(problems, compiled)
            })
            .collect();
        let raw_items = block.raw_items.iter().enumerate().filter_map(|(at, item)| {
            let path = path("rawItems", at);
            let body = if placeholders::occur_in(item) {
                RawBody::WithPlaceholders(item.clone())
            } else {
                RawBody::Fixed(keep(
                    problems,
                    PreparedObject::new(item.clone()).map_err(|failure| failure.within(&path)),
                )?)
            };
            Some(RawItem {
                path,
                origin: format!("{index}/raw-{at}").into(),
                body,
            })
        });
        let raw_items = raw_items.collect();
        let context = block
            .context
            .iter()
            .flat_map(|context| &context.resources)
            .enumerate()
            .map(|(at, entry)| {
                let key = entry
                    .index
                    .clone()
                    .filter(|key| !key.is_empty())
                    .unwrap_or_else(|| at.to_string());
                Some((
                    key,
                    keep(
                        problems,
                        Reference::new(path("context.resources", at), &entry.reference),
                    )?,
                ))
            });
        let context: Vec<Option<_>> = context.collect();
        // A template must not run on part of its context.
        let context: Option<Vec<_>> = context.into_iter().collect();
        let generators = block.generators.iter().enumerate();
        let generators = generators.filter_map(|(at, generator)| {
            keep(
                problems,
                Generator::new(at, path("generators", at), generator),
            )
        });
        let generators = generators.filter(|_| context.is_some()).collect();
        let attach = block.attach_pull_secrets.as_ref().and_then(|attach| {
            let accounts = match scope == Scope::Namespace {
                true => NamePatterns::parse(&attach.service_accounts)
                    .map_err(|cause| format!(".serviceAccounts: {cause}")),
                false => Err(" needs scope Namespace".into()),
            };
            let at = |cause| {
                Failure::new(
                    Reason::InvalidSpec,
                    format_args!("spec.resources[{index}].attachPullSecrets{cause}"),
                )
            };
            Some(Attach {
                accounts: keep(problems, accounts.map_err(at))?,
                namespaces: namespace_selector.clone()?,
            })
        });
        let filled = (
            &block.namespaced_items,
            &block.raw_items,
            &block.context,
            &block.additional_metadata,
        );
        Self {
            attach_is_broken: block.attach_pull_secrets.is_some() && attach.is_none(),
            attach,
            policy: policy.unwrap_or_default(),
            names_the_tenant: placeholders::names_the_tenant(
                &serde_json::json!(filled).to_string(),
            ),
            additional_metadata: block.additional_metadata.clone().unwrap_or_default(),
            context: context.unwrap_or_default(),
            broken: problems.len() > before,
            index,
            namespace_selector,
            copies,
            unusable_copies,
            raw_items,
            generators,
        }
    }

    /// Those of `namespacedItems`, then those of `context`.
    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.copies
            .iter()
            .chain(self.context.iter().map(|(_, reference)| reference))
    }

    /// A block with an invalid selector may mean any namespace.
    pub fn reaches(&self, target: &Target) -> bool {
        if is_forecast(&target.name) {
            return self.attach.is_some();
        }
        let selector = self
            .namespace_selector
            .as_ref()
            .zip(target.namespace.as_ref());
        selector.is_none_or(|(selector, namespace)| selector.matches(&namespace.labels))
    }
}

/// The value, or else its failure goes among the problems.
pub(super) fn keep<T>(problems: &mut Vec<Failure>, result: Result<T, Failure>) -> Option<T> {
    result.map_err(|failure| problems.push(failure)).ok()
}
