//! Every condition here is parsed, evaluated and dropped on a 2 MiB stack, as on a worker thread.

use serde_json::{Map, Value, json};

use super::evaluate;
use crate::cel::ConditionError;
use crate::cel::limits::{self, Limit};

fn on_small_stack(text: &str, object: &Value) -> Result<bool, ConditionError> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        let thread = thread.spawn_scoped(scope, || evaluate(text, object));
        thread.unwrap().join().unwrap()
    })
}

#[track_caller]
fn assert_stopped_by(limit: Limit, text: &str, object: &Value) {
    let outcome = on_small_stack(text, object);
    let outcome = outcome.map_err(|error| (error.is_limit(), error.redacted()));
    assert_eq!(outcome, Err((true, limit.to_string())), "{text:.200}");
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

/// About as much as the API server stores in one object.
fn large() -> Value {
    let data: Map<_, _> = (0..1000)
        .map(|n| (format!("key-{n}"), json!("v".repeat(500))))
        .collect();
    json!({"text": "a".repeat(1 << 20), "list": Vec::from_iter(0..5000), "data": data})
}

#[test]
fn the_length_is_counted_in_characters() {
    let text = |length: usize| format!("'{}' != ''", "é".repeat(length - 8));
    assert!(on_small_stack(&text(limits::CHARACTERS), &Value::Null).unwrap());
    assert_stopped_by(Limit::Text, &text(limits::CHARACTERS + 1), &Value::Null);
}

#[test]
fn nesting_of_every_kind_is_bounded() {
    for (open, middle, close) in [
        ("[", "1", "]"),
        ("{1:", "1", "}"),
        ("dyn(", "1", ")"),
        ("-(", "1", ")"),
        ("(1+", "1", ")"),
        ("true?1:", "1", ""),
        ("[1].all(x,", "true", ")"),
        ("", "1", "+1"),
        ("", "object", ".a"),
        ("", "object", "[0]"),
        ("", "''", ".trim()"),
        ("", "[1]", ".map(x,x)"),
    ] {
        let deepest = (limits::CHARACTERS - middle.len()) / (open.len() + close.len());
        for depth in [limits::NESTING + 2, deepest] {
            let text = nested(open, middle, close, depth);
            assert_stopped_by(Limit::Nesting, &text, &Value::Null);
        }
    }
}

#[test]
fn the_deepest_and_longest_conditions_that_are_allowed_run() {
    let depth = limits::NESTING - 2;
    for text in [
        nested("dyn(", "true", ")", depth),
        nested("[", "1", "]", depth) + " != []",
        nested("[1].all(x,", "true", ")", depth / 2),
        nested("", "''", ".replace('a','b')", depth) + " == ''",
        nested("(", "true", ")", depth),
        nested("!!", "true", "", 2000),
        nested("--", "1 == 1", "", 2000),
        nested("false||", "true", "", 580),
        nested(
            "",
            "[1]",
            &format!(".map(x,{})", nested("[", "x", "]", 28)),
            30,
        ) + " != []",
    ] {
        let outcome = on_small_stack(&text, &Value::Null).map_err(|error| error.to_string());
        assert_eq!(outcome, Ok(true), "{text:.200}");
    }
}

#[test]
fn the_depth_of_the_object_is_bounded() {
    let object = |depth| (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    assert!(on_small_stack("object == object", &object(limits::OBJECT_DEPTH)).unwrap());
    let too_deep = object(limits::OBJECT_DEPTH + 1);
    assert_stopped_by(Limit::ObjectDepth, "object == null", &too_deep);
}

#[test]
fn ordinary_conditions_fit_the_largest_objects() {
    let object = large();
    for text in [
        "object.data.all(k, k in object.data && object.data[k].startsWith('v'))",
        "object.list.filter(n, n % 2 == 0).map(n, n * 2).size() == 2500",
        "object.data.all(k, k.matches('^key-[0-9]+$') && object != null)",
        "object.?data.?other.orValue('') == '' && 4999 in object.list",
        "!object.text.contains('b') && object.text.indexOf('needle') < 0",
    ] {
        let outcome = on_small_stack(text, &object).map_err(|error| error.to_string());
        assert_eq!(outcome, Ok(true), "{text}");
    }
}

#[test]
fn loops_are_bounded_even_if_each_round_fails() {
    let object = large();
    for text in [
        "object.list.all(a, object.list.all(b, object.list.all(c, true)))".into(),
        nested("[1,2,3,4,5,6,7,8].all(x,", "true", ")", 20),
        format!("object.list.all(n, {}true)", "object.no||".repeat(300)),
        "object.list.all(n, object + 1 == 2)".into(),
        "object.list.all(n, !(-1 in object.list))".into(),
        "object.list.all(n, object == object)".into(),
        "object.list.all(n, size(object.text) > 0)".into(),
        "object.list.all(n, object.?data || true)".into(),
        "[optional.of(object)].all(o, object.list.all(n, o.data.no.no || true))".into(),
    ] {
        assert_stopped_by(Limit::Steps, &text, &object);
    }
}

#[test]
fn values_cannot_be_made_to_grow() {
    let object = large();
    for text in [
        nested("", "['ab']", ".map(s, s + s)", 50),
        nested("", "[b'ab']", ".map(s, s + s)", 50),
        nested("", "[[1]]", ".map(l, l + l)", 50),
        nested("", "[1]", ".map(v, {1: v, 2: v})", 50),
        nested("", "'aa'", ".replace('a', 'aaaaaaaa')", 50),
        "object.list.map(n, object)".into(),
        format!("[{}1]", "object,".repeat(500)),
        "object.text.replace('', object.text)".into(),
        "object.text.split('')".into(),
        "object.list.map(n, '').join(object.text)".into(),
        "[object.list.map(n, 1e308)].map(l, '%s'.format([[l,l,l,l,l,l,l,l,l,l,l,l]]))".into(),
    ] {
        assert_stopped_by(Limit::Steps, &text, &object);
    }
}

#[test]
fn slow_searches_are_refused_before_they_start() {
    let object = large();
    for text in [
        "object.text.indexOf(object.text.substring(500000) + 'b')",
        "object.text.lastIndexOf(object.text.substring(500000) + 'b')",
        "{object.text: 1} in object.list.map(n, {'a': 1})",
        "object.text.matches('(a|aa){500}b')",
        "object.text.substring(0, 30000).matches('(a|b)*a[ab]{900}c')",
        "object.list.exists(n, ''.matches('x{500}' + string(n)))",
        "duration(object.text.replace('aaaa', '0s0s'))",
    ] {
        assert_stopped_by(Limit::Steps, text, &object);
    }
}

#[test]
fn a_regular_expression_is_bounded() {
    let object = large();
    for text in [
        "''.matches('((a{100}){100}){100}')",
        "''.matches(object.text)",
    ] {
        assert_stopped_by(Limit::Pattern, text, &object);
    }
    let deep = format!("''.matches('{}')", nested("(", "a", ")", 2000));
    let error = on_small_stack(&deep, &object).unwrap_err();
    assert_eq!(error.redacted(), "matches failed");
}

#[test]
fn no_operator_absorbs_a_limit() {
    let object = large();
    let split = "object.text.split('') == [] || true";
    assert_stopped_by(Limit::Steps, split, &object);
    let exists = "[object.text, ''].exists(p, ''.matches(p))";
    assert_stopped_by(Limit::Pattern, exists, &object);
}
