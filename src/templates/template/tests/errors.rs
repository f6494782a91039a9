use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{render, render_with};
use crate::template::{MissingKey, Template, functions};

#[test]
fn an_error_names_its_position_and_cause() {
    for (text, message) in [
        (
            "a\né {{ nosuch }}",
            "line 2, column 6: unknown function: nosuch",
        ),
        (
            "{{ $nosuch }}",
            "line 1, column 4: undefined variable: $nosuch",
        ),
        (
            "\n{{ if 1 }}",
            "line 2, column 1: syntax error: if has no end",
        ),
        (
            "{{ .a.b }}",
            "line 1, column 4: cannot read field: b of a missing or null value",
        ),
        (
            "{{ print (len) }}",
            "line 1, column 11: len: wrong arguments: want 1, got 0",
        ),
        (
            "{{ fail \"no tier\" }}",
            "line 1, column 4: fail: stopped by the template: no tier",
        ),
        (
            "{{ b64dec \"/w==\" | upper }}",
            "line 1, column 20: upper: binary data used as text",
        ),
        (
            "{{ b64dec \"/w==\" }}",
            "line 1, column 4: binary data used as text",
        ),
    ] {
        let error = render(text).unwrap_err();
        assert_eq!(error.to_string(), message);
        assert!(!error.is_limit());
    }
}

#[test]
fn a_redacted_error_holds_no_data() {
    let error = render_with(
        "{{ fail .key }}",
        MissingKey::Zero,
        &json!({"key": "hunter2"}),
    )
    .unwrap_err();
    assert!(error.to_string().contains("hunter2"));
    assert_eq!(
        error.redacted(),
        "line 1, column 4: fail: stopped by the template"
    );
}

#[test]
fn a_long_message_is_cut() {
    assert!(
        render(r#"{{ fail (repeat 9999 "é") }}"#)
            .unwrap_err()
            .to_string()
            .len()
            < 600
    );
}

#[test]
fn no_function_reads_the_environment_or_the_network() {
    for name in ["env", "expandenv", "expandEnv", "getHostByName"] {
        let error = Template::parse(&format!("{{{{ {name} }}}}"), MissingKey::Zero).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with(&format!("unknown function: {name}"))
        );
    }
}

/// A failure must be reported at a place in the text, and not by a panic.
fn assert_ends_cleanly(text: &str) {
    let outcome = std::panic::catch_unwind(|| render(text));
    if let Err(error) = outcome.unwrap_or_else(|_| panic!("{text} panicked")) {
        let message = error.redacted();
        assert!(
            message.starts_with("line 1, ") && !message.contains("parser"),
            "{text}: {error}"
        );
    }
}

#[test]
fn no_arguments_make_a_function_panic() {
    let awkward: Vec<_> = r#"nil 0 1 -1 7 9223372036854775807 -9223372036854775808 1e308 "" "é" "é%é\\" "[é-" "-"
        "1.é" "%[9]*.*é" "2006é.000" . .ports .holes .none .meta now (b64dec`/w==`) (semver`1`) (toDuration`-1h`)"#
        .split_whitespace()
        .map(|argument| argument.replacen('`', " `", 1))
        .collect();
    let slow_by_design = ["bcrypt", "htpasswd"];
    let mut names: Vec<_> = functions::names()
        .filter(|name| !slow_by_design.contains(name))
        .collect();
    names.sort_unstable();
    // Their way of meeting a limit is slow, and is tested with the limits.
    let counts = |name: &str| name == "seq" || name.starts_with("until");
    let mut rng = StdRng::seed_from_u64(1);
    for name in names {
        for _ in 0..60 {
            let arguments = (0..rng.random_range(0..4)).map(|_| awkward.choose(&mut rng).unwrap());
            let arguments: Vec<_> = arguments
                .filter(|a| !counts(name) || a.len() < 19)
                .cloned()
                .collect();
            assert_ends_cleanly(&format!("{{{{ {name} {} }}}}", arguments.join(" ")));
        }
    }
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces: Vec<_> = "{{;{{;}};}};{{- ; -}}; ; ;if ;else;end;range ;with ;define ;block ;template ;\
        break;(;);|;.;.a;$;$a;:=;=;,;\";\"a\";';`;\\;/*;*/;1;-;0x;é;nil;len ;{{end}};{{else}};{{if 1}}"
        .split(';')
        .collect();
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..10_000 {
        let inner: String = (0..rng.random_range(0..8))
            .map(|_| *pieces.choose(&mut rng).unwrap())
            .collect();
        assert_ends_cleanly(&format!("{{{{{inner}}}}}"));
    }
}
