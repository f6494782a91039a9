mod errors;
mod limits;

use serde_json::{Value, json};

use super::{Condition, ConditionError};

fn evaluate(text: &str, object: &Value) -> Result<bool, ConditionError> {
    Condition::parse(text)?.holds(object, "2026-03-01T12:00:00.5Z".parse().unwrap())
}

fn object() -> Value {
    json!({
        "metadata": {"name": "solar-keys", "labels": {"tier": "gold", "a.b/c": "d"}},
        "spec": {"replicas": 3, "ratio": 0.5, "paused": false, "ports": [80, 443], "none": null},
        "data": {"password": "hunter2"},
    })
}

#[track_caller]
fn assert_true(texts: &[&str]) {
    for text in texts {
        let outcome = |text: &str| evaluate(text, &object()).map_err(|error| error.to_string());
        assert_eq!(outcome(text), Ok(true), "{text}");
        assert_eq!(outcome(&format!("!({text})")), Ok(false), "{text}");
    }
}

#[test]
fn an_absent_object_is_null() {
    assert!(evaluate("object == null", &Value::Null).unwrap());
    assert!(!evaluate("object == null", &object()).unwrap());
    assert!(!evaluate("object != null && object.spec.paused", &Value::Null).unwrap());
}

#[test]
fn a_rotation_is_due_without_a_mark_or_once_the_mark_is_old() {
    let due = "object == null ||
        !has(object.metadata.annotations) ||
        !('example.com/made' in object.metadata.annotations) ||
        now >= timestamp(object.metadata.annotations['example.com/made']) + duration('720h')\n";
    let marked = |key: &str, at: &str| json!({"metadata": {"annotations": {key: at}}});
    let made = |at| evaluate(due, &marked("example.com/made", at));
    assert!(evaluate(due, &Value::Null).unwrap());
    assert!(evaluate(due, &object()).unwrap());
    assert!(evaluate(due, &marked("other", "")).unwrap());
    assert!(made("2026-01-30T12:00:00Z").unwrap());
    assert!(made("2026-01-30T13:00:00+01:00").unwrap());
    assert!(!made("2026-01-30T12:00:01Z").unwrap());
    assert_eq!(made("lately").unwrap_err().redacted(), "timestamp failed");
}

#[test]
fn the_example_in_the_manual_works() {
    let manual = include_str!("../../../../docs/templates.md");
    let (_, section) = manual.split_once("## Conditions").unwrap();
    let example = section.split("```").nth(1).unwrap();
    let made = |at: &str| json!({"metadata": {"annotations": {"example.com/made": at}}});
    for due in [Value::Null, object(), made("2026-02-22T12:00:00Z")] {
        assert!(evaluate(example, &due).unwrap(), "{due}");
    }
    assert!(!evaluate(example, &made("2026-02-23T12:00:00Z")).unwrap());
}

#[test]
fn fields_keep_their_json_types() {
    assert_true(&[
        "object.spec.replicas + 1 == 4 && type(object.spec.replicas) == int",
        "object.spec.ratio < 1 && object.spec.replicas == 3.0",
        "object.spec.none == null && !object.spec.paused",
        "object.spec.ports == [80, 443] && object.spec.ports[1] == 443",
        "object.data == {'password': 'hunter2'}",
        "443 in object.spec.ports && !(8 in object.spec.ports) && 'tier' in object.metadata.labels",
        "size(object.spec.ports) == 2 && object.data.size() == 1",
        "(object.spec.paused ? 1 : 2) == 2 // a comment\n",
    ]);
}

#[test]
fn absent_fields_can_be_tested_and_defaulted() {
    assert_true(&[
        "has(object.spec.replicas) && !has(object.status)",
        "object.?status.?phase.orValue('new') == 'new'",
        "object.?spec.replicas.value() == 3 && !object.?status.hasValue()",
        "object.metadata.labels[?'a.b/c'] == optional.of('d')",
        "object.spec.ports[?7].or(optional.none()) == optional.none()",
        "[?object.?status, 1] == [1] && {?'a': object.?status} == {}",
        "object.status.ready || true",
    ]);
}

#[test]
fn loops_visit_items_and_keys() {
    assert_true(&[
        "object.spec.ports.all(p, p > 0) && !object.spec.ports.all(p, p > 80)",
        "object.metadata.labels.exists(k, object.metadata.labels[k] == 'gold')",
        "object.spec.ports.exists_one(p, p == 80) && ![1, 1].exists_one(p, p == 1)",
        "object.spec.ports.map(p, p + 1) == [81, 444]",
        "object.spec.ports.map(p, p > 80, [p]) == [[443]]",
        "object.spec.ports.filter(p, [80].exists(q, q == p)) == [80]",
        "[0, 1].exists(n, 1 / n == 1)",
    ]);
}

#[test]
fn times_and_durations_add_and_compare() {
    assert_true(&[
        "now == timestamp('2026-03-01T12:00:00.5Z') && type(now) == google.protobuf.Timestamp",
        "now - timestamp('2026-03-01T10:30:00.5Z') == duration('1h30m')",
        "now - duration('5m') < now && duration(duration('-1.5s')) < duration('0')",
        "now.getFullYear() == 2026 && now.getDayOfWeek() == 0",
        "now.getHours() == 12 && now.getHours('Europe/Zurich') == 13",
        "duration('90m').getHours() == 1 && int(now) == 1772366400",
    ]);
    let before_1970 = "1969-12-31T23:59:58.25Z";
    let condition = Condition::parse(&format!("now == timestamp('{before_1970}')")).unwrap();
    let holds = |now| condition.holds(&Value::Null, now).unwrap();
    assert!(holds(before_1970.parse().unwrap()));
    assert!(!holds(jiff::Timestamp::MIN) && !holds(jiff::Timestamp::MAX));
}

#[test]
fn strings_have_their_methods() {
    assert_true(&[
        "object.metadata.name.startsWith('solar') && object.metadata.name.endsWith('keys')",
        "object.metadata.name.contains('r-k') && size('größe') == 5",
        r"object.metadata.name.matches(r'^\w+-keys$') && !matches('é', r'\w')",
        "'a-b-c'.split('-') == ['a', 'b', 'c'] && 'a-b-c'.split('-', 2) == ['a', 'b-c']",
        "['a', 'b'].join() == 'ab' && ['a', 'b'].join(', ') == 'a, b'",
        "'aaa'.replace('a', 'b') == 'bbb' && 'aaa'.replace('a', 'b', 1) == 'baa'",
        "'abab'.indexOf('b') == 1 && 'abab'.lastIndexOf('b') == 3 && 'abab'.indexOf('b', 2) == 3",
        "' Ab '.trim().lowerAscii() == 'ab' && 'ab'.upperAscii().reverse() == 'BA'",
        "'abc'.substring(1) == 'bc' && 'abc'.charAt(1) == 'b'",
        "'%s=%d'.format(['n', 1]) == 'n=1' && strings.quote('a') == '\"a\"'",
        "int('12') == 12 && string(12) == '12' && string(b'ab') == 'ab'",
    ]);
}

#[test]
fn only_the_variable_now_reads_the_time() {
    let reads = |text| Condition::parse(text).unwrap().reads_the_time();
    assert!(reads("true || [1].all(n, now.getHours() > n)"));
    assert!(reads("[now].all(now, true)"));
    assert!(!reads("object.now == 'now' || [1].all(now, now > 0)"));
}

#[test]
fn threads_can_share_a_condition() {
    let condition = Condition::parse("object > 1").unwrap();
    assert_eq!(format!("{condition:?}"), r#"Condition("object > 1")"#);
    let condition = std::sync::Arc::new(condition);
    let threads = [1, 2].map(|n| {
        let condition = condition.clone();
        std::thread::spawn(move || condition.holds(&json!(n), jiff::Timestamp::UNIX_EPOCH))
    });
    let results = threads.map(|thread| thread.join().unwrap().unwrap());
    assert_eq!(results, [false, true]);
}
