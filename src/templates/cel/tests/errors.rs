use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::{evaluate, object};
use crate::cel::Condition;
use crate::cel::error::PANICKED;

#[test]
fn mistakes_are_found_without_an_object() {
    for (text, message) in [
        (" \n", "the condition is empty"),
        ("true &&\n )", "line 2, column 2: syntax error: "),
        ("object = null", "line 1, column 8: syntax error: "),
        ("true || self.ready", "unknown variable self: "),
        ("[1].all(n, true) && n > 0", "unknown variable n: "),
        ("true || object.isSorted()", "unknown function isSorted"),
        ("Pod{name: 1} == object", "unknown type Pod"),
    ] {
        let error = Condition::parse(text).unwrap_err();
        assert!(error.redacted().starts_with(message), "{text}: {error}");
        assert!(!error.is_limit());
    }
}

#[test]
fn a_failure_names_its_cause_and_no_value() {
    for (text, message) in [
        ("SECRET", "the result is of type string, not bool"),
        (
            "object.?data",
            "the result is of type optional_type, not bool",
        ),
        ("object.status.ready", "no such key: status"),
        ("object.data['a.b']", "no such key: a.b"),
        ("object.data[SECRET]", "no such key"),
        ("SECRET + 1 == 2", "+ does not apply to (string, int)"),
        ("object - 1 == 2", "- does not apply to (map, int)"),
        ("SECRET < 1", "< does not apply to (string, int)"),
        ("1 in SECRET", "in does not apply to (int, string)"),
        ("SECRET.split(1)", "split does not apply to (string, int)"),
        (
            "SECRET.matches(1)",
            "matches does not apply to (string, int)",
        ),
        ("SECRET.x", "cannot read a field or an item of string"),
        ("SECRET ? true : false", "a value has the wrong type"),
        ("int(SECRET) == 1", "int failed"),
        ("timestamp(SECRET) < now", "timestamp failed"),
        ("duration(SECRET) == null", "duration failed"),
        ("duration('30d') == null", "duration failed"),
        ("duration('1h30') == null", "duration failed"),
        ("now.getHours(SECRET) == 1", "timezone failed"),
        ("''.matches('(' + SECRET)", "matches failed"),
        (
            "{SECRET: 1, SECRET: 2} == {}",
            "a map has the same key twice",
        ),
        ("[SECRET][1]", "an index is out of range"),
        ("size(SECRET) / 0 == 1", "division by zero"),
        ("9223372036854775807 + size(SECRET) == 1", "+ overflows"),
    ] {
        let text = text.replace("SECRET", "object.data.password");
        let error = evaluate(&text, &object()).unwrap_err();
        assert_eq!(error.redacted(), message, "{text}");
        assert!(error.to_string().starts_with(message) && !error.is_limit());
    }
    let error = evaluate("object.data[object.data.password]", &object()).unwrap_err();
    assert_eq!(error.to_string(), "no such key: hunter2");
    let error = evaluate("object.spec.paused", &Value::Null).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot read a field or an item of null_type"
    );
}

const ATOMS: &str = "object now null true 0 1 -1 1u 0.5 1e308 (0.0/0.0) '' 'é' b'\\xff' [] {} int \
    9223372036854775807 -9223372036854775808 18446744073709551615u object.data.password object.data \
    object.spec.ports optional.none() duration('2562047h') duration('-2562047h') '%s%.9f%x' '-23:59' \
    timestamp('9999-12-31T23:59:59Z') timestamp('0001-01-01T00:00:00Z')";
const FORMS: &str = "(#+#) (#-#) (#*#) (#/#) (#%#) (#<#) (#==#) (#\tin\t#) (#||#) (#&&#) (#?#:#) (-#) (!#) \
    [#,#] [?#] {#:#} {?#:#} #[#] #[?#] #.a #.?a has(#.a) #.all(x,#) #.map(x,#,#) #.filter(x,#) \
    #.exists_one(x,#) size(#) int(#) uint(#) double(#) string(#) bytes(#) bool(#) type(#) timestamp(#) \
    duration(#) #.matches(#) #.charAt(#) #.indexOf(#,#) #.lastIndexOf(#,#) #.substring(#,#) \
    #.split(#,#) #.replace(#,#,#) #.join(#) #.format([#,#,#]) #.getHours(#) #.getDayOfYear(#) \
    #.getMilliseconds() #.orValue(#) #.or(#) #.value() optional.ofNonZeroValue(#) #.join() matches(#)";

fn expression(rng: &mut StdRng, depth: usize) -> String {
    let choices = if depth == 0 { ATOMS } else { FORMS };
    let choices: Vec<_> = choices.split(' ').collect();
    let mut parts = choices.choose(rng).unwrap().split('#');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let depth = rng.random_range(0..depth);
        text += &(expression(rng, depth) + part);
    }
    text
}

#[test]
fn no_random_expression_panics_or_gives_a_value_away() {
    let mut rng = StdRng::seed_from_u64(1);
    let object = object();
    for round in 0..1000 {
        let mut text = expression(&mut rng, 1 + round % 3);
        if round % 5 == 0 {
            text.remove(text.floor_char_boundary(rng.random_range(0..text.len())));
        }
        if let Err(error) = evaluate(&text, &object) {
            let shown = error.redacted();
            assert!(shown != PANICKED && !shown.contains("hunter2"), "{text}");
        }
    }
}
