//! Every template here runs on a 2 MiB stack, the size that a worker thread has.

use serde_json::json;

use super::{render, render_with};
use crate::template::limits::{self, Limit};
use crate::template::{MissingKey, TemplateError};

fn on_small_stack(text: &str) -> Result<String, TemplateError> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        thread
            .spawn_scoped(scope, || render(text))
            .unwrap()
            .join()
            .unwrap()
    })
}

#[track_caller]
fn assert_stopped_by(limit: Limit, text: &str) {
    let start = &text[..text.len().min(200)];
    let Err(error) = on_small_stack(text) else {
        panic!("{start} was rendered");
    };
    assert!(
        error.is_limit() && error.redacted().ends_with(&limit.to_string()),
        "{start}: {error}"
    );
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_is_bounded_before_parsing() {
    let blocks = |depth| nested("{{ if 1 }}", "x", "{{ end }}", depth);
    let parentheses = |depth| format!("{{{{ {} }}}}", nested("(print ", "1", ")", depth));
    assert_eq!(on_small_stack(&blocks(limits::NESTING)).unwrap(), "x");
    assert_eq!(on_small_stack(&parentheses(limits::NESTING)).unwrap(), "1");
    assert_stopped_by(Limit::Nesting, &blocks(limits::NESTING + 1));
    assert_stopped_by(Limit::Nesting, &parentheses(50_000));
    assert_stopped_by(Limit::Text, &"x".repeat(limits::TEXT_BYTES + 1));
}

#[test]
fn a_chain_of_else_branches_is_bounded() {
    let innermost = nested("{{ if 1 }}", "x", "{{ end }}", limits::NESTING - 1);
    let chain = |length| {
        format!(
            "{{{{ if 0 }}}}{}{{{{ else }}}}{innermost}{{{{ end }}}}",
            "{{ else if 0 }}".repeat(length)
        )
    };
    assert_eq!(on_small_stack(&chain(limits::BRANCHES)).unwrap(), "x");
    assert_stopped_by(Limit::Branches, &chain(limits::BRANCHES + 1));
}

#[test]
fn recursion_is_bounded_even_with_deep_work_at_the_bottom() {
    let deep_value = r#"{{ $v := 1 }}{{ range 99 }}{{ $v = dict "k" $v }}{{ end }}"#;
    let pattern = nested("(", "a", ")*", 24);
    let toml = format!("a = {}", nested("[", "", "]", 70));
    let work = format!(
        "{{{{ $_ := list (toYaml .) (toJson .) (toToml .) (print .) (deepEqual . (deepCopy .)) \
         (regexMatch (print `{pattern}` (randInt 0 999999)) `a`) (fromToml `{toml}`) }}}}"
    );
    let text = format!(
        r#"{{{{ define "t" }}}}{work}{{{{ range list . }}}}{{{{ template "t" . }}}}{{{{ end }}}}{{{{ end }}}}{deep_value}{{{{ template "t" $v }}}}"#
    );
    assert_stopped_by(Limit::CallDepth, &text);
}

#[test]
fn endless_work_is_stopped() {
    assert_stopped_by(Limit::Steps, "{{ range 9223372036854775807 }}{{ end }}");
    assert_stopped_by(
        Limit::Steps,
        r#"{{ regexMatch (repeat 999 `(?i:\p{Any})`) "a" }}"#,
    );
    assert_stopped_by(Limit::Steps, "{{ randAlpha 9223372036854775807 }}");
    assert_stopped_by(
        Limit::Steps,
        r#"{{ $s := repeat 9000000 "a" }}{{ range 99 }}{{ hasPrefix "a" $s }}{{ end }}"#,
    );
    assert_stopped_by(
        Limit::Steps,
        r#"{{ repeat 9000000 "a" | regexMatch "(a|b){900}c" }}"#,
    );
}

#[test]
fn templates_that_each_call_the_previous_twice_are_stopped() {
    let mut text = r#"{{ define "0" }}{{ end }}{{ template "40" }}"#.to_owned();
    for level in 1..=40 {
        let call = format!(r#"{{{{ template "{}" }}}}"#, level - 1);
        text += &format!(r#"{{{{ define "{level}" }}}}{call}{call}{{{{ end }}}}"#);
    }
    assert_stopped_by(Limit::Steps, &text);
}

#[test]
fn the_output_and_every_string_are_bounded() {
    assert_eq!(
        on_small_stack(r#"{{ repeat 16777216 "a" }}"#)
            .unwrap()
            .len(),
        limits::STRING_BYTES
    );
    for action in [
        "range 17 }}{{ $mib }}{{ end",
        "range 30 }}{{ $mib = print $mib $mib }}{{ end",
        r#"repeat 9223372036854775807 "ab""#,
        r#"indent 9223372036854775807 "a""#,
        r#"replace "a" $mib $mib"#,
        "join $mib (until 99)",
        "wrapWith 1 $mib $mib",
        r#"regexReplaceAll "" (repeat 99 "a") $mib"#,
        r#"$l := list $mib }}{{ range 30 }}{{ $l = list $l $l }}{{ end }}{{ $l"#,
    ] {
        assert_stopped_by(
            Limit::String,
            &format!(r#"{{{{ $mib := repeat 1048576 "a" }}}}{{{{ {action} }}}}"#),
        );
    }
}

#[test]
fn the_memory_of_all_values_is_bounded() {
    assert_stopped_by(
        Limit::Memory,
        r#"{{ range 99 }}{{ $_ := repeat 9000000 "a" }}{{ end }}"#,
    );
    assert_stopped_by(Limit::Memory, "{{ until 9223372036854775807 }}");
}

#[test]
fn a_value_that_contains_itself_cannot_be_walked() {
    for walk in [
        "$d",
        "toJson $d",
        "toYaml $d",
        "deepCopy $d",
        "deepEqual $d $d",
        "merge $d $d",
    ] {
        let text = format!(r#"{{{{ $d := dict }}}}{{{{ $_ := set $d "d" $d }}}}{{{{ {walk} }}}}"#);
        assert_stopped_by(Limit::ValueDepth, &text);
    }
}

#[test]
fn a_deeply_nested_list_is_freed_without_recursion() {
    let text = "{{ $l := list }}{{ range 50000 }}{{ $l = list $l }}{{ end }}{{ len $l }}";
    assert_eq!(on_small_stack(text).unwrap(), "1");
}

#[test]
fn a_forgiving_function_does_not_hide_a_limit() {
    assert_stopped_by(Limit::Document, r#"{{ repeat 99 "[" | fromJson }}"#);
    assert_stopped_by(
        Limit::Pattern,
        r#"{{ regexMatch "((a{100}){100}){100}" "a" }}"#,
    );
}

#[test]
fn a_thousand_objects_fit_within_the_limits() {
    let text = r#"{{ $seen := list }}{{ range .names }}{{ $seen = append $seen . }}
---
kind: ConfigMap
metadata:
  name: {{ regexReplaceAll "[^a-z0-9]" . "-" | trunc 63 | quote }}
  labels: {{- dict "of" . "sum" (sha256sum .) | toYaml | nindent 4 }}
{{- end }}"#;
    let names: Vec<_> = (0..1000).map(|n| format!("team.{n}")).collect();
    let output = render_with(text, MissingKey::Error, &json!({"names": names})).unwrap();
    let documents = crate::yaml::documents(&output).unwrap();
    assert_eq!(documents[999].value["metadata"]["name"], "team-999");
}
