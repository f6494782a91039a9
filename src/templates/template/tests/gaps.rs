use serde_json::json;

use crate::template::{Choice, MissingKey, Template};

/// The output, or the first gap as it is shown beside a Secret.
fn strictly(text: &str) -> Result<String, String> {
    let secret = json!({"data": {"user": "aHVudGVyMg==", "plain": "hunter2!"}, "null": null});
    let template = Template::parse(text, MissingKey::Unset).unwrap();
    let rendered = template.run(&[("s", &secret)], &|_, _| Choice::default());
    match rendered.gap {
        Some(gap) => Err(gap.redacted().split_once(": ").unwrap().1.into()),
        None => Ok(rendered.text.unwrap()),
    }
}

#[test]
fn a_missing_value_that_is_printed_or_computed_with_is_named_by_its_path() {
    for (text, path) in [
        ("{{ .s.data.pass }}", ".s.data.pass"),
        ("{{ .s.dta.user }}", ".s.dta.user"),
        ("{{ .s.null | quote }}", ".s.null"),
        ("{{ $.s.data.pass | b64dec | default 1 }}", "$.s.data.pass"),
        ("{{ $p := .s.data.pass }}{{ quote $p }}", ".s.data.pass"),
        (r#"{{ index .s.data "a.b" }}"#, r#"index .s.data "a.b""#),
        (r#"{{ get .s.data "x" | upper }}"#, r#"get .s.data "x""#),
        (r#"{{ get .s.dta "x" }}"#, r#"get .s.dta "x""#),
        (r#"{{ or "" (get .s "x") }}"#, r#"get .s "x""#),
        ("{{ index .s .s.data.plain }}", "index .s .s.data.plain"),
        ("{{ (index .found 0).data }}", ".found"),
        (r#"{{ (split "," "a")._1 }}"#, "(split … …)._1"),
        (r#"{{ dict "a" .s.x | toJson }}"#, ".s.x"),
        ("{{ .s.x | default .s.y }}", ".s.x"),
        (r#"{{ printf "%s" .s.x }}"#, ".s.x"),
        (r#"{{ default (get .s "x") 0 }}"#, r#"get .s "x""#),
        ("{{ first list }}", "first list"),
        (
            r#"{{ define "t" }}{{ quote . }}{{ end }}{{ template "t" .s.x }}"#,
            ".",
        ),
    ] {
        assert_eq!(
            strictly(text),
            Err(format!("missing value: {path}")),
            "{text}"
        );
    }
}

#[test]
fn a_failed_decode_is_a_gap_and_quotes_nothing() {
    for function in [
        "b64dec",
        "b32dec",
        "fromJson",
        "fromYaml",
        "fromJsonArray",
        "fromYamlArray",
        "fromToml",
    ] {
        assert_eq!(
            strictly(&format!(
                "{{{{ if {function} .s.data.plain }}}}{{{{ end }}}}"
            )),
            Err(format!("{function}: its input cannot be decoded"))
        );
    }
}

#[test]
fn tests_defaults_and_blocks_take_a_missing_value() {
    for (text, output) in [
        ("{{ if .a.b.c }}1{{ else }}2{{ end }}", "2"),
        ("{{ with .a }}1{{ end }}{{ range .a.b }}1{{ end }}", ""),
        (r#"{{ .a.b | default "d" }}{{ or .a "o" }}"#, "do"),
        (r#"{{ index .s "x" | default 1 }}{{ coalesce .a 2 }}"#, "12"),
        (r#"{{ eq (get .s "x") "" }} {{ empty .a }}"#, "true true"),
        (r#"{{ hasKey .a "k" }} {{ not .a }}"#, "false true"),
        (r#"{{ dig "x" "y" "d" .s }}{{ $unused := .a }}"#, "d"),
        (r#"{{ getResourceByName "x" .found | len }}"#, "0"),
        (
            r#"{{ get .s "x" | default "" }}{{ or (get .s "x") "" }}"#,
            "",
        ),
        ("{{ toJson nil }} {{ b64dec .s.data.user }}", "null hunter2"),
    ] {
        assert_eq!(strictly(text).as_deref(), Ok(output), "{text}");
    }
}
