//! What wakes a reconciler.

use std::sync::Arc;

use crate::{
    machine::News,
    model::{Change, GroupKind},
    plan::source::{Selection, Source},
};

#[derive(Clone)]
pub enum Message {
    /// The resource itself changed, or was listed again. Its handle has the latest version.
    Resource {
        change: Change,
        relisted: bool,
    },
    News(News),
    /// Something that this watch covers changed.
    Source {
        watched: Arc<Selection>,
        /// The versions of the one object that changed. Empty if any may have.
        touched: Vec<Arc<Source>>,
        change: Change,
    },
    /// The replica watch of a kind was listed again, or failed.
    Replicas(Arc<GroupKind>),
    /// Another resource's job on an object has ended.
    Turn(Arc<super::turns::Call>),
    /// The default accounts changed, or the resources that Capsule serves.
    Settings(Change),
    /// The process may have gained or lost the right to write.
    Gate,
}

impl Message {
    pub(super) fn change(&mut self) -> Option<&mut Change> {
        match self {
            Self::News(news) => news.change(),
            Self::Resource { change, .. }
            | Self::Source { change, .. }
            | Self::Settings(change) => Some(change),
            Self::Replicas(_) | Self::Turn(_) | Self::Gate => None,
        }
    }
}

impl From<News> for Message {
    fn from(news: News) -> Self {
        Self::News(news)
    }
}
