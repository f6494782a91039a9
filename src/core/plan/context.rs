//! The objects that one block's templates read.

use std::{rc::Rc, sync::Arc};

use serde_json::Value;

use super::{
    source::{Inputs, Sources},
    stop::Stop,
};
use crate::model::ResourceId;

/// References that read the same objects share one parsed copy.
#[derive(Default)]
pub(super) struct ParsedContext {
    known: Vec<(Sources, Option<Rc<Value>>)>,
    bytes: usize,
}

impl ParsedContext {
    /// The list that a template sees, or `None` if it is empty. It leaves out what `hidden` has created.
    pub fn of(
        &mut self,
        sources: Sources,
        hidden: Option<&ResourceId>,
        inputs: &dyn Inputs,
    ) -> Result<Option<Rc<Value>>, Stop> {
        if let Some((_, list)) = self
            .known
            .iter()
            .find(|(known, _)| Arc::ptr_eq(known, &sources))
        {
            return Ok(list.clone());
        }
        let mut objects = Vec::new();
        for source in sources
            .iter()
            .filter(|source| hidden.is_none_or(|own| !source.is_created_by(own)))
        {
            self.bytes += source.value_bytes();
            if !inputs.may_go_on(self.bytes) {
                return Err(Stop::Pending);
            }
            objects.push(source.value()?);
        }
        let list = (!objects.is_empty()).then(|| Rc::new(objects.into()));
        self.known.push((sources, list.clone()));
        Ok(list)
    }

    /// An estimate of the memory that the lists take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
