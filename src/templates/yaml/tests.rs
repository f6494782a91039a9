use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::{documents, to_string};

fn values(text: &str) -> Option<Value> {
    Some(
        documents(text)
            .ok()?
            .into_iter()
            .map(|document| document.value)
            .collect(),
    )
}

fn refusal(text: &str) -> String {
    documents(text)
        .expect_err("the text is refused")
        .to_string()
}

#[test]
fn texts_are_read_as_kubernetes_reads_them() {
    let cases = include_str!("testdata/kubernetes.tsv")
        .lines()
        .filter(|l| !l.starts_with('#'));
    let mut differences = Vec::new();
    for case in cases {
        let (text, observed) = case.split_once('\t').unwrap();
        let ours = values(&serde_json::from_str::<String>(text).unwrap());
        if ours != serde_json::from_str(observed).ok() {
            differences.push(format!("{case}\n  ours: {}", json!(ours)));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_document_knows_its_first_line() {
    let lines = |text| {
        documents(text)
            .unwrap()
            .iter()
            .map(|d| d.line)
            .collect::<Vec<_>>()
    };
    assert_eq!(lines("# note\na: 1\n---\n---\n\nb:\n  c: 2\n"), [2, 6]);
    assert_eq!(lines("\n{\"a\":\n1}\n{}{}"), [2, 4, 4]);
    assert_eq!(lines("{\"a\":\n1}\n---\nb: 2"), [1, 4]);
}

#[test]
fn an_error_gives_the_position_and_never_the_text() {
    for (text, position) in [
        ("a: 1\nb: hunter2: x", "line 2, column 11: "),
        ("a: 1\nb: *hunter2", "line 2, column 4: "),
        ("a: 1\nb: !!int hunter2", "line 2, column "),
        ("a: 1\nb: hunter2\0", "line 2, column 11: "),
        ("{}{}\n{\"a\": hunter2}", "line 2, column 7: "),
    ] {
        let message = refusal(text);
        assert!(
            message.starts_with(position) && !message.contains("hunter2"),
            "{message}"
        );
    }
    assert!(!refusal("a: @").contains('@'));
}

#[test]
fn nesting_stops_at_64_levels() {
    let yaml = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let json = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert!(documents(&yaml(64)).is_ok() && documents(&json(64)).is_ok());
    let through_alias = format!("a: &a {}\nb: [*a]", yaml(63));
    for text in [
        yaml(65),
        json(65),
        yaml(100_000),
        json(100_000),
        through_alias,
    ] {
        assert!(refusal(&text).ends_with("nesting is deeper than 64 levels"));
    }
}

#[test]
fn aliases_cannot_multiply_a_small_text() {
    let mut text = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(refusal(&text).contains("aliases repeat more than 16 MiB"));
}

#[test]
fn the_number_of_values_is_bounded_but_not_the_number_of_documents() {
    assert_eq!(documents(&"---\na: 1\n".repeat(2000)).unwrap().len(), 2000);
    let crowded = format!("{{\"a\":[{}1]}}", "1,".repeat(1_000_000));
    assert!(refusal(&crowded).contains("more than 1000000 values"));
}

fn awkward_string(rng: &mut StdRng) -> String {
    let pieces: Vec<_> = "a|é|😀| |\n|\n|\t|\r|:|#|-|---|...|?|'|\"|\\|<<|yes|null|~|0|1|.|e|_|0x|\
        [|{|,|*|&|!|%|>|=|\0|\u{85}|\u{a0}|\u{2028}|\u{feff}|2001-01-01"
        .split('|')
        .collect();
    let length = if rng.random_ratio(1, 50) {
        150
    } else {
        rng.random_range(0..5)
    };
    (0..length).map(|_| *pieces.choose(rng).unwrap()).collect()
}

fn awkward_value(rng: &mut StdRng, depth: u32) -> Value {
    let children = 0..rng.random_range(0..4);
    match rng.random_range(0..if depth == 0 { 6 } else { 10 }) {
        0 => [json!(null), json!(true), json!(u64::MAX), json!(1e300)]
            .choose(rng)
            .unwrap()
            .clone(),
        1 => json!(rng.random::<i64>()),
        2 => json!(rng.random::<f64>() / 1000.0),
        3..6 => json!(awkward_string(rng)),
        6..8 => children.map(|_| awkward_value(rng, depth - 1)).collect(),
        _ => children
            .map(|_| (awkward_string(rng), awkward_value(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn what_is_written_reads_back_as_the_same_value() {
    for seed in 0..3000 {
        let value = json!({"root": awkward_value(&mut StdRng::seed_from_u64(seed), 3)});
        let text = to_string(&value);
        assert_eq!(values(&text), Some(json!([value])), "seed {seed}:\n{text}");
    }
}
