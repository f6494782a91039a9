//! A marker to plant in Secrets, resources that tempt errors to quote it, and the search for it.

use regex::RegexSet;
use serde_json::{Value, json};

use crate::client::{ApiResult, Client};
use crate::controller::Controller;
use crate::fixtures::{base64, global_resource, with_spec};
use crate::kind::{EVENT, GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE};
use crate::transport::http_get;

/// Start a value with it. Its length is a multiple of 3, so its base64 form is a prefix too.
pub const MARKER: &str = "zqPlantedMarker7Xv";

/// Finds the marker as text, in base64, and as Rust and Go print bytes.
pub struct Detector(RegexSet);

impl Default for Detector {
    fn default() -> Self {
        let bytes = |print: fn(u8) -> String| MARKER.bytes().map(print).collect::<Vec<_>>();
        let forms = [
            MARKER.to_owned(),
            regex::escape(&base64(MARKER)),
            bytes(|byte| byte.to_string()).join(",? ?"),
            bytes(|byte| format!("{byte:x}")).join("(?:, 0x)?"),
        ];
        Self(RegexSet::new(forms).expect("the patterns are valid"))
    }
}

impl Detector {
    /// The start of the first line that holds the marker.
    pub fn find(&self, place: &str, text: &str) -> Option<String> {
        let line = text.lines().find(|line| self.0.is_match(line))?;
        Some(format!("{place}: {line:.1500}"))
    }

    /// Searches statuses, Events, metrics and the status page.
    pub async fn search_reports(
        &self,
        api: &Client,
        controller: &Controller,
    ) -> ApiResult<Vec<String>> {
        let mut leaks = Vec::new();
        for kind in [GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE, EVENT] {
            let objects = api.try_list(&kind.all()).await?;
            leaks.extend(
                objects
                    .iter()
                    .filter_map(|o| self.find(kind.name, &o.to_string())),
            );
        }
        for (address, path) in [
            (&controller.http_address, "metrics"),
            (&controller.page_address, "state.json"),
        ] {
            let url = format!("http://{address}/{path}");
            leaks.extend(match http_get(&url).await {
                Ok((200, text)) => self.find(&url, &text),
                other => Some(format!("{url} could not be searched: {other:?}")),
            });
        }
        Ok(leaks)
    }
}

/// Resources for the tenants labelled `team=<team>` that all fail over the key `value` of the
/// Secret `source`, each in a way whose natural error message quotes that value.
pub fn failing_resources(team: &str, source: &str) -> Vec<Value> {
    let (namespace, name) = source.split_once('/').expect("a source has a namespace");
    let context = json!({"resources": [
        {"index": "found", "apiVersion": "v1", "kind": "Secret", "namespace": namespace, "name": name}
    ]});
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: refused}\n";
    let config_map = "apiVersion: v1\nkind: ConfigMap\n";
    let templates = [
        (
            "bad-json",
            format!(
                "{secret}type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: VALUE}}"
            ),
        ),
        ("bad-base64", format!("{secret}data: {{value: 'VALUE!'}}")),
        ("bad-type", format!("{secret}data: {{value: [VALUE]}}")),
        ("bad-flag", format!("{secret}immutable: VALUE")),
        (
            "bad-label",
            format!("{config_map}metadata: {{name: refused, labels: {{a: 'VALUE!'}}}}"),
        ),
        ("bad-yaml", format!("{secret}stringData: {{value: \"VALUE")),
        ("bad-call", "{{ fail $value }}".to_owned()),
        ("bad-range", "{{ range $value }}{{ end }}".to_owned()),
    ];
    let resource = |(name, template): (&str, String)| {
        let template = template.replace("VALUE", "{{ $value }}");
        let template = template.replace("name: refused", &format!("name: {name}"));
        let template =
            format!("{{{{ $value := (index .found 0).data.value | b64dec }}}}{template}");
        let blocks = json!([{"context": context, "generators": [{"template": template}]}]);
        let selector = json!({"tenantSelector": {"matchLabels": {"team": team}}});
        with_spec(global_resource(&format!("{team}-{name}"), blocks), selector)
    };
    templates.map(resource).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_is_found_however_it_is_printed() {
        let value = format!("{MARKER}-17");
        let detector = Detector::default();
        for text in [&value, &base64(&value), &format!("{:?}", value.as_bytes())] {
            assert!(
                detector.find("log", &format!("a\nsaw {text}.")).is_some(),
                "{text}"
            );
        }
        assert_eq!(detector.find("log", "nothing of note"), None);
    }
}
