//! Generators: the data that they see, and the objects that they render.

use std::cell::Cell;

use replicator_templates::{
    template::{Chooser, Clock, Draw, MissingKey, Setting, Template, TemplateError},
    yaml,
};
use serde_json::Value;

use super::{limits, source::Inputs, stop::Stop};
use crate::{
    api::spec,
    model::{Failure, Reason, cluster::TenantOrNamespace},
};

const CONTEXT: &str = "error running generator";
/// How many outputs of a template with random functions are held at once, at most.
const PROBES_HELD: usize = 6;

#[derive(Debug)]
pub struct Generator {
    /// Its position in its block.
    pub index: usize,
    pub path: String,
    pub template: Template,
    pub text: Box<str>,
    /// Whether it may read these. What they stand for is costly to supply or to follow.
    pub reads_status: bool,
    pub reads_replications: bool,
    missing_key: MissingKey,
}

/// A generator with its data for one target. It may be rendered several times.
pub(super) struct Run<'r> {
    pub generator: &'r Generator,
    pub data: &'r [(&'r str, &'r Value)],
    /// A Secret went into it, so a failure quotes no value.
    pub secret: bool,
    /// The bytes that its inputs take.
    pub held: usize,
    /// A render that uses up its budget also leaves its failure here.
    pub exhausted: &'r Cell<Option<Failure>>,
    pub clock: Clock,
}

pub struct Output {
    pub objects: Vec<Value>,
    pub draws: Vec<Draw>,
}

impl Generator {
    pub fn new(index: usize, path: String, generator: &spec::Generator) -> Result<Self, Failure> {
        let missing_key = match generator.missing_key {
            Some(spec::MissingKey::Invalid) => MissingKey::Invalid,
            None => MissingKey::Unset,
            Some(spec::MissingKey::Zero) => MissingKey::Zero,
            Some(spec::MissingKey::Error) => MissingKey::Error,
        };
        let text = generator.template.as_deref().unwrap_or_default();
        match Template::parse(text, missing_key) {
            Ok(template) => Ok(Self {
                index,
                path,
                text: text.into(),
                reads_status: reads_status(&template),
                // Only by name: a further key in `.` would change what a template makes of the whole.
                reads_replications: text.contains("replications"),
                template,
                missing_key,
            }),
            Err(error) => Err(failure(&path, &error, false)),
        }
    }

    /// Whether a missing value fails the render. `secret` says that it reads or gives a Secret.
    fn is_strict(&self, secret: bool) -> bool {
        match self.missing_key {
            MissingKey::Invalid => false,
            MissingKey::Zero => secret,
            MissingKey::Unset | MissingKey::Error => true,
        }
    }
}

impl Run<'_> {
    pub fn render(&self, inputs: &dyn Inputs, choose: &Chooser) -> Result<Output, Stop> {
        let generator = self.generator;
        let may_go_on = |bytes| inputs.may_go_on(self.held + bytes);
        let setting = Setting {
            may_go_on: &may_go_on,
            choose,
            clock: &self.clock,
        };
        let rendered = generator.template.render(self.data, &setting);
        let copies = if rendered.draws.is_empty() {
            1
        } else {
            PROBES_HELD
        };
        let bytes = |text: &String| text.len() + copies * limits::parsed_bytes(text);
        if !may_go_on(rendered.text.as_ref().map_or(0, bytes)) {
            return Err(Stop::Pending);
        }
        let check_gap = |secret| match &rendered.gap {
            Some(gap) if generator.is_strict(secret) => Err(self.failure(gap)),
            _ => Ok(()),
        };
        let text = rendered.text.map_err(|error| {
            let failure = self.failure(&error);
            if error.is_exhausted() {
                self.exhausted.set(Some(failure.clone()));
                return failure;
            }
            check_gap(self.secret).err().unwrap_or(failure)
        })?;
        check_gap(self.secret)?;
        let objects = objects_in(&text, &generator.path)?;
        check_gap(
            objects
                .iter()
                .any(|object| object["apiVersion"] == "v1" && object["kind"] == "Secret"),
        )?;
        Ok(Output {
            objects,
            draws: rendered.draws,
        })
    }

    fn failure(&self, error: &TemplateError) -> Failure {
        let failure = failure(&self.generator.path, error, self.secret);
        let advice = if self.generator.text.contains(".tenant")
            && self.data.iter().all(|(key, _)| *key != "tenant")
        {
            "the namespace belongs to no Tenant, so .tenant is not set"
        } else if error.is_absence() {
            "correct the path or the source, or allow for it with `default`, `if` or `with`"
        } else {
            return failure;
        };
        Failure::new(failure.reason, format_args!("{failure}; {advice}"))
    }
}

fn objects_in(text: &str, path: &str) -> Result<Vec<Value>, Failure> {
    let documents = yaml::documents(text).map_err(|error| {
        Failure::new(
            Reason::TemplateFailed,
            format_args!("{CONTEXT}: {path}: its output is not valid YAML: {error}"),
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
        return Err(limits::too_many_objects().within(path));
    }
    Ok(objects)
}

/// Whether a template may read a part of its Tenant's status that follows the tenant's namespaces.
fn reads_status(template: &Template) -> bool {
    (["namespaces", "spaces", "size", "state"].iter())
        .any(|part| template.may_read(&["tenant", "status", part]))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::plan::testing::{World, compiled};

    #[test]
    fn the_tenants_status_counts_as_read_by_what_a_template_does_and_not_by_its_text() {
        for (text, reads) in [
            ("{{ .tenant.status.namespaces }}", true),
            ("{{ toYaml .tenant }}", true),
            ("{{ toYaml . }}", true),
            ("{{ index .tenant `status` `size` }}", true),
            ("{{ index .tenant .key }}", true),
            ("{{ (.tenant).status.state }}", true),
            ("{{ $t := .tenant }}{{ $t.status.size }}", true),
            ("{{ with .tenant.status }}{{ .spaces }}{{ end }}", true),
            ("{{ range .list }}{{ $.tenant.status.size }}{{ end }}", true),
            (
                "{{ with .a }}{{ else }}{{ .tenant.status.size }}{{ end }}",
                true,
            ),
            ("{{ if .a }}{{ .tenant.status.size }}{{ end }}", true),
            (
                "{{ define `a` }}{{ .tenant.status.size }}{{ end }}{{ template `a` . }}",
                true,
            ),
            (
                "{{ .tenant.status.owners }}{{ .tenant.status.classes }}",
                false,
            ),
            (
                "{{ .tenant.metadata.name }}{{ .namespace.status.phase }}",
                false,
            ),
            (
                "{{ range index . `0` }}{{ . }}{{ .status }}{{ end }}",
                false,
            ),
            ("{{ index .tenant `metadata` `name` }}", false),
            ("note: .tenant.status {{/* .tenant.status */}}", false),
        ] {
            let template = super::Template::parse(text, super::MissingKey::Zero).unwrap();
            assert_eq!(super::reads_status(&template), reads, "{text}");
        }
    }

    /// The failure of a generator that writes `action` into an object of this kind.
    fn failure(mode: Option<&str>, reads_secret: bool, kind: &str, action: &str) -> Option<String> {
        let template = format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: a, labels: {{v: '{action}'}} }} }}"
        );
        let context = json!([{"index": "s", "kind": "Secret", "namespace": "zone"}]);
        let block = json!({
            "generators": [{"template": template, "missingKey": mode}],
            "context": {"resources": if reads_secret { context } else { json!([]) }},
        });
        let plan = World::new(&[("solar-a", "solar")])
            .with_secret(json!({"namespace": "zone", "name": "db"}))
            .plan(&compiled("main", json!({"resources": [block]})), "solar-a");
        assert_eq!(plan.items.len() + plan.failures.len(), 1);
        plan.failures.first().map(ToString::to_string)
    }

    #[test]
    fn a_missing_value_is_written_only_where_the_mode_asks_for_it() {
        for (mode, reads_secret, kind, fails) in [
            (None, false, "ConfigMap", true),
            (Some("error"), false, "ConfigMap", true),
            (Some("zero"), false, "ConfigMap", false),
            (Some("zero"), true, "ConfigMap", true),
            (Some("zero"), false, "Secret", true),
            (Some("invalid"), true, "Secret", false),
        ] {
            for action in [
                "{{ .typo }}",
                r#"{{ index . "typo" }}"#,
                r#"{{ b64dec "!" }}"#,
            ] {
                let failure = failure(mode, reads_secret, kind, action);
                assert_eq!(
                    failure.is_some(),
                    fails,
                    "{mode:?} {kind} {action}: {failure:?}"
                );
            }
        }
    }

    #[test]
    fn the_error_names_the_path_and_a_way_on_beside_a_secret() {
        let action = "{{ (index .s 0).data.password | b64dec }}";
        let failure = failure(None, true, "Secret", action).unwrap();
        let end = "missing value: (index .s 0).data.password; correct the path or the source, \
            or allow for it with `default`, `if` or `with`";
        assert!(failure.ends_with(end), "{failure}");
    }
}
