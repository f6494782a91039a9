//! The limits on all input together. The parser's own hold for one file, and a folder has many.

use anyhow::Context;
use serde_json::Value;

const MAX_BYTES: usize = 32 << 20;
const MAX_VALUES: usize = 1_000_000;

/// What is left of each limit.
pub struct Room {
    file_bytes: usize,
    /// Of keys and strings, once aliases are expanded.
    text_bytes: usize,
    values: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            file_bytes: MAX_BYTES,
            text_bytes: MAX_BYTES,
            values: MAX_VALUES,
        }
    }
}

impl Room {
    pub fn file_bytes(&self) -> usize {
        self.file_bytes
    }

    pub fn take_file(&mut self, length: usize) -> anyhow::Result<()> {
        self.file_bytes = (self.file_bytes.checked_sub(length))
            .with_context(|| format!("the input is larger than {} MiB", MAX_BYTES >> 20))?;
        Ok(())
    }

    pub fn take_value(&mut self, value: &Value) -> anyhow::Result<()> {
        self.take_one(value.as_str().unwrap_or_default())?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.take_value(item)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                self.take_one(key)?;
                self.take_value(field)
            }),
            _ => Ok(()),
        }
    }

    fn take_one(&mut self, text: &str) -> anyhow::Result<()> {
        self.values = self.values.checked_sub(1).with_context(|| {
            format!("the input has more than {MAX_VALUES} values, counting what is repeated")
        })?;
        self.text_bytes = self.text_bytes.checked_sub(text.len()).with_context(|| {
            let limit = MAX_BYTES >> 20;
            format!("the input is larger than {limit} MiB, counting what is repeated")
        })?;
        Ok(())
    }
}
