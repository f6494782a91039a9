mod reference;

use serde_json::Value;

use super::{MissingKey, Template, TemplateError};

fn render_with(text: &str, missing_key: MissingKey, data: &Value) -> Result<String, TemplateError> {
    let data: Vec<_> = data
        .as_object()
        .unwrap()
        .iter()
        .map(|(k, v)| (k.as_str(), v))
        .collect();
    Template::parse(text, missing_key)?.render(&data)
}
