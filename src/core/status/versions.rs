//! Which version of its source each entry of a status has.

use std::{collections::HashMap, sync::Arc};

use crate::{
    api::status::{ProcessedItem, Status},
    model::marks,
    objects::Context,
    plan::{Item, source::Source},
};

/// Tells each entry of a status which version of its source it has.
pub(super) struct EntryVersions<'a> {
    cx: &'a Context,
    previous: &'a Status,
    /// The entries of `previous`, once one is needed.
    earlier: Option<HashMap<[&'a str; 5], &'a ProcessedItem>>,
    /// The name and the version of each source that has been met.
    known: HashMap<*const Source, (String, Option<String>)>,
}

impl<'a> EntryVersions<'a> {
    pub fn new(cx: &'a Context, previous: &'a Status) -> Self {
        Self {
            cx,
            previous,
            earlier: None,
            known: HashMap::new(),
        }
    }

    /// An object that has no `applied` item keeps the version that it had at its last write.
    pub fn add_to(&mut self, entry: &mut ProcessedItem, applied: Option<&Item>) {
        let version = match applied {
            Some(item) => self.of_item(item),
            None => self.carried_over(entry),
        };
        if let Some(status) = &mut entry.status {
            status.source_version = version;
        }
    }

    fn of_item(&mut self, item: &Item) -> Option<String> {
        let plan = self
            .cx
            .targets
            .plan(self.cx.spec.target_name(&item.place, &item.tenant))?;
        let is_made_from_the_one = plan.sources.len() == 1 && marks::is_generated(&item.origin);
        let sources = plan
            .sources
            .iter()
            .filter(|_| is_made_from_the_one || item.content.source().is_some());
        sources.into_iter().find_map(|source| {
            let (name, version) = self.known.entry(Arc::as_ptr(source)).or_insert_with(|| {
                let version = source.as_next_version();
                (version.to_string(), version.next)
            });
            (is_made_from_the_one || item.content.source() == Some(name)).then(|| version.clone())
        })?
    }

    fn carried_over(&mut self, entry: &ProcessedItem) -> Option<String> {
        fn identity(it: &ProcessedItem) -> [&str; 5] {
            [&it.namespace, &it.group, &it.kind, &it.name, &it.origin].map(String::as_str)
        }
        let listed = self.previous.processed_items.iter();
        let earlier = self
            .earlier
            .get_or_insert_with(|| listed.map(|it| (identity(it), it)).collect());
        let earlier: &HashMap<_, _> = earlier;
        let (before, now) = (
            earlier.get(&identity(entry))?.status.as_ref()?,
            entry.status.as_ref()?,
        );
        before
            .source_version
            .clone()
            .filter(|_| before.last_apply == now.last_apply)
    }
}
