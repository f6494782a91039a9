//! Compares our output with what Go produced.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

use super::{data, render_with};
use crate::template::{MissingKey, functions};

struct Case<'a> {
    template: &'a str,
    missing_key: &'a str,
    /// `None` where Go fails.
    output: Option<String>,
}

fn assert_agreement<'a>(cases: impl Iterator<Item = Case<'a>>, data: &Value) {
    let mut differences = Vec::new();
    let mut count = 0;
    for Case {
        template,
        missing_key,
        output,
    } in cases
    {
        let missing_key = match missing_key {
            "invalid" => MissingKey::Invalid,
            "zero" => MissingKey::Zero,
            "error" => MissingKey::Error,
            other => panic!("unknown missingKey {other}"),
        };
        let ours = render_with(template, missing_key, data).map_err(|error| error.to_string());
        if ours.as_ref().ok() != output.as_ref() {
            differences.push(format!(
                "{template}\n    Go: {output:?}\n  ours:   {ours:?}"
            ));
        }
        count += 1;
    }
    assert!(count > 0, "no cases were read");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs GO_TEMPLATE_CASES"]
fn cases_from_an_outside_file_agree_with_go() {
    let path = std::env::var_os("GO_TEMPLATE_CASES").expect("GO_TEMPLATE_CASES is set");
    let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = file["cases"].as_array().unwrap().iter().map(|case| Case {
        template: case["template"].as_str().unwrap(),
        missing_key: case["missingKey"].as_str().unwrap(),
        output: case["output"].as_str().map(str::to_owned),
    });
    assert_agreement(cases, &file["data"]);
}

const LANGUAGE: &str = include_str!("../testdata/language.tsv");
const FUNCTIONS: &str = include_str!("../testdata/functions.tsv");

fn cases(table: &str) -> impl Iterator<Item = Case<'_>> {
    table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| {
            let (template, output) = line.split_once('\t').expect("a case has an output");
            let (missing_key, template) = template
                .split_once(": ")
                .filter(|(mode, _)| matches!(*mode, "invalid" | "error"))
                .unwrap_or(("zero", template));
            let output = (output != "fails").then(|| serde_json::from_str(output).unwrap());
            Case {
                template,
                missing_key,
                output,
            }
        })
}

#[test]
fn the_language_behaves_as_in_go() {
    assert_agreement(cases(LANGUAGE), &data());
}

#[test]
fn functions_give_what_capsules_give() {
    assert_agreement(cases(FUNCTIONS), &data());
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

#[test]
fn every_function_has_a_case() {
    let literals = Regex::new(r#""(\\.|[^"\\])*"|`[^`]*`|[.$]\w+"#).unwrap();
    let code: Vec<_> = cases(LANGUAGE)
        .chain(cases(FUNCTIONS))
        .map(|case| literals.replace_all(case.template, ""))
        .collect();
    let called: HashSet<_> = code.iter().flat_map(|code| words(code)).collect();
    let mut untested: Vec<_> = functions::names()
        .filter(|name| !called.contains(name))
        .collect();
    untested.sort_unstable();
    // Go's `fail` does nothing, so ours is tested among the errors. Its `derivePassword` takes no
    // number that a template can write, so ours is tested beside its code.
    assert_eq!(untested, ["derivePassword", "fail"]);
}

#[test]
fn every_function_is_in_the_manual() {
    let manual = include_str!("../../../../docs/templates.md");
    let code: HashSet<_> = manual
        .split('`')
        .skip(1)
        .step_by(2)
        .flat_map(words)
        .collect();
    let documented = |name: &&str| code.contains(name);
    let missing: Vec<_> = functions::names()
        .filter(|name| !documented(name))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// Capsule's `dig` splits every key at its dots, and so gives the default here.
#[test]
fn dig_finds_a_label_whose_name_has_a_dot() {
    let template =
        r#"{{ dig "labels" "app.io/env" "d" .meta }} {{ dig "labels" "app.io/x" "d" .meta }}"#;
    assert_eq!(super::render(template).unwrap(), "prod d");
}
