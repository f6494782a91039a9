//! A condition's variables, as CEL values.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
};
use cel::common::value::Val;
use chrono::{DateTime, TimeDelta};
use serde_json::Value as Json;

use super::limits::{self, Limit};

/// Strings are borrowed. Whole numbers are `int`, as in Kubernetes.
pub fn object(json: &Json) -> Result<Box<dyn Val + '_>, Limit> {
    value(json, 0)
}

fn value(json: &Json, depth: usize) -> Result<Box<dyn Val + '_>, Limit> {
    if depth > limits::OBJECT_DEPTH {
        return Err(Limit::ObjectDepth);
    }
    Ok(match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(flag) => Box::new(CelBool::from(*flag)),
        Json::String(text) => Box::new(CelString::from(text.as_str())),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Box::new(CelInt::from(integer)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::Array(items) => {
            let items = items.iter().map(|item| value(item, depth + 1));
            Box::new(CelList::from(items.collect::<Result<Vec<_>, _>>()?))
        }
        Json::Object(fields) => {
            let entries = fields
                .iter()
                .map(|(key, field)| Ok((CelMapKey::from(key.as_str()), value(field, depth + 1)?)));
            let entries: Result<HashMap<_, _>, Limit> = entries.collect();
            Box::new(CelMap::from(entries?))
        }
    })
}

pub fn timestamp(now: jiff::Timestamp) -> Box<dyn Val> {
    // Cannot overflow: chrono's range of years is the wider one.
    let time = DateTime::UNIX_EPOCH
        + TimeDelta::seconds(now.as_second())
        + TimeDelta::nanoseconds(now.subsec_nanosecond().into());
    Box::new(CelTimestamp::from(time.fixed_offset()))
}
