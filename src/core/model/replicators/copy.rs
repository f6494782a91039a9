//! What an object's metadata says of the other replicator that wrote it.

use serde_json::value::RawValue;

use super::Tool;
use crate::model::{marks, metadata::Metadata, quick_hash};

#[derive(Debug, PartialEq, Eq)]
pub struct ForeignCopy {
    pub tool: Tool,
    /// `namespace/name`. A copy that kubernetes-replicator pushed does not name its source.
    pub source: Option<Box<str>>,
    /// `quick_hash` of the manager that holds the tool's marks.
    pub holder: Option<u64>,
    /// When that manager last changed the object.
    pub written_at: Option<jiff::Timestamp>,
}

impl ForeignCopy {
    pub fn of(metadata: &Metadata) -> Option<Box<Self>> {
        Tool::ALL
            .into_iter()
            .find_map(|tool| Self::made_by(tool, metadata))
    }

    fn made_by(tool: Tool, metadata: &Metadata) -> Option<Box<Self>> {
        let annotation = |key| metadata.annotations.get(key).map(|value| value.trim());
        // An object that waits to be filled may come with an empty version.
        annotation(tool.version()).filter(|version| !version.is_empty())?;
        let source = annotation(tool.pointer());
        if tool == Tool::Reflector && source.is_none() {
            return None;
        }
        let mut holder = None;
        for entry in &metadata.managed_fields {
            let fields = entry.fields_v1.map_or("", RawValue::get);
            if !fields.contains(tool.version()) {
                continue;
            }
            // Marks that an item applied are its content, and no sign of another writer.
            if fields.contains(&marks::item_key(&entry.manager)) {
                return None;
            }
            holder = Some(entry);
        }
        Some(Box::new(Self {
            tool,
            source: source.map(Box::from),
            holder: holder.map(|entry| quick_hash(&*entry.manager)),
            written_at: holder.and_then(|entry| entry.time.parse().ok()),
        }))
    }
}
