//! Generators: the data that they see, and the objects that they render.

use replicator_templates::{
    template::{MissingKey, Template, TemplateError},
    yaml,
};
use serde_json::Value;

use super::limits;
use crate::{
    api::spec,
    model::{Failure, Reason, cluster::TenantOrNamespace},
};

const CONTEXT: &str = "error running generator";

#[derive(Debug)]
pub struct Generator {
    /// Its position in its block.
    pub index: usize,
    pub path: String,
    pub template: Template,
    /// Whether its text names these. What they stand for is costly to supply or to follow.
    pub reads_status: bool,
    pub reads_replications: bool,
    reads_tenant: bool,
}

impl Generator {
    pub fn new(index: usize, path: String, generator: &spec::Generator) -> Result<Self, Failure> {
        let missing_key = match generator.missing_key {
            Some(spec::MissingKey::Invalid) => MissingKey::Invalid,
            None | Some(spec::MissingKey::Zero) => MissingKey::Zero,
            Some(spec::MissingKey::Error) => MissingKey::Error,
        };
        let text = generator.template.as_deref().unwrap_or_default();
        match Template::parse(text, missing_key) {
            Ok(template) => Ok(Self {
                index,
                path,
                template,
                reads_status: reads_status(text),
                reads_replications: text.contains("replications"),
                reads_tenant: text.contains(".tenant"),
            }),
            Err(error) => Err(failure(&path, &error, false)),
        }
    }

    /// With `secret`, the data holds a Secret, and a failure quotes no value. A render that uses up
    /// its budget also leaves its failure in `exhausted`. The result means nothing once `may_go_on` has said no.
    pub fn render(
        &self,
        data: &[(&str, &Value)],
        secret: bool,
        exhausted: &mut Option<Failure>,
        may_go_on: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Value>, Failure> {
        let text = self
            .template
            .render_while(data, may_go_on)
            .map_err(|error| {
                let mut failure = failure(&self.path, &error, secret);
                if self.reads_tenant && data.iter().all(|(key, _)| *key != "tenant") {
                    failure = Failure::new(
                        failure.reason,
                        format_args!(
                            "{failure}; the namespace belongs to no Tenant, so .tenant is not set"
                        ),
                    );
                }
                if error.is_exhausted() {
                    *exhausted = Some(failure.clone());
                }
                failure
            })?;
        if !may_go_on(text.len() + limits::parsed_bytes(&text)) {
            return Ok(Vec::new());
        }
        let documents = yaml::documents(&text).map_err(|error| {
            Failure::new(
                Reason::TemplateFailed,
                format_args!(
                    "{CONTEXT}: {}: its output is not valid YAML: {error}",
                    self.path
                ),
            )
        })?;
        let is_object = |value: &Value| {
            !value.is_object() || !value["apiVersion"].is_null() || !value["kind"].is_null()
        };
        let objects: Vec<Value> = documents
            .into_iter()
            .map(|document| document.value)
            .filter(is_object)
            .collect();
        if objects.len() > limits::OBJECTS_PER_TARGET {
            return Err(limits::too_many_objects().within(&self.path));
        }
        Ok(objects)
    }
}

/// Whether a template may read a part of its Tenant's status that follows the tenant's namespaces.
fn reads_status(template: &str) -> bool {
    let rest = template
        .replace(".status.owners", "")
        .replace(".status.classes", "");
    rest.contains("tenant") && (rest.contains(".status") || rest.contains("\"status\""))
}

fn failure(path: &str, error: &TemplateError, secret: bool) -> Failure {
    let cause = if secret {
        error.redacted()
    } else {
        error.to_string()
    };
    let reason = if error.is_limit() {
        Reason::LimitExceeded
    } else {
        Reason::TemplateFailed
    };
    Failure::new(reason, format_args!("{CONTEXT}: {path}: {cause}"))
}

pub fn namespace_data(namespace: &TenantOrNamespace) -> Value {
    serde_json::from_str(&namespace.json).unwrap_or_default()
}
