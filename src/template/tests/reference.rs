//! Compares our output with what Go produced.

use std::io::Write;

use serde_json::Value;

use super::render_with;
use crate::template::MissingKey;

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
fn cases_from_an_outside_file_agree_with_go() {
    let Some(path) = std::env::var_os("GO_TEMPLATE_CASES") else {
        // Written past the test harness, which would hide the output of a passing test.
        let notice = "SKIPPED: GO_TEMPLATE_CASES is unset, so no outside template cases were run";
        return writeln!(std::io::stderr(), "{notice}").unwrap();
    };
    let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = file["cases"].as_array().unwrap().iter().map(|case| Case {
        template: case["template"].as_str().unwrap(),
        missing_key: case["missingKey"].as_str().unwrap(),
        output: case["output"].as_str().map(str::to_owned),
    });
    assert_agreement(cases, &file["data"]);
}
