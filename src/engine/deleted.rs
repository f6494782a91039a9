//! What the last deleted resources did, since their statuses went with them.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::{index::Directory, model::ResourceId, status::ResourceReport, stored::Resource};

/// Of each kind, so that tenants cannot push out the platform's.
const KEPT: usize = 20;

struct Gone {
    id: ResourceId,
    uid: String,
    at: jiff::Timestamp,
    report: Arc<ResourceReport>,
}

#[derive(Default)]
pub struct Deleted(Mutex<[VecDeque<Gone>; 2]>);

impl Deleted {
    pub fn note(&self, resource: &Resource, report: ResourceReport) {
        let kept = &mut self.0.lock()[usize::from(resource.id.is_global())];
        kept.push_front(Gone {
            id: resource.id.clone(),
            uid: resource.uid.to_string(),
            at: crate::clock::time_of_day(),
            report: Arc::new(report),
        });
        kept.truncate(KEPT);
    }

    /// Leaves out a resource that a restore of etcd has only made start again.
    pub(super) fn report(
        &self,
        directory: &Directory,
    ) -> Vec<(jiff::Timestamp, Arc<ResourceReport>)> {
        let is_gone = |it: &&Gone| {
            directory
                .get(&it.id)
                .is_none_or(|live| *live.resource.load().uid != *it.uid)
        };
        let all = self.0.lock();
        all.iter()
            .flatten()
            .filter(is_gone)
            .map(|it| (it.at, it.report.clone()))
            .collect()
    }
}
