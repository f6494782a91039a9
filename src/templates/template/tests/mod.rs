mod errors;
mod keys;
mod limits;
mod reference;

use serde_json::Value;

use super::{MissingKey, Template, TemplateError};

fn render_with(text: &str, missing_key: MissingKey, data: &Value) -> Result<String, TemplateError> {
    let data: Vec<_> = data
        .as_object()
        .unwrap()
        .iter()
        .map(|(k, v)| (k.as_str(), v))
        .collect();
    Template::parse(text, missing_key)?.render(&data)
}

fn data() -> Value {
    serde_json::from_str(include_str!("../testdata/data.json")).unwrap()
}

fn render(text: &str) -> Result<String, TemplateError> {
    render_with(text, MissingKey::Zero, &data())
}

#[test]
fn a_render_changes_neither_its_data_nor_the_next_render() {
    let text = r#"{{ .d.n }}{{ $_ := set .d "n" 2 }}{{ .d.n }}"#;
    let template = Template::parse(text, MissingKey::Zero).unwrap();
    let dict = serde_json::json!({"n": 1});
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(template.render(&[("d", &dict)]).unwrap(), "12"));
        }
    });
    assert_eq!(template.render(&[("d", &dict)]).unwrap(), "12");
}

#[test]
fn only_the_clock_and_random_functions_make_a_template_volatile() {
    let volatile = |text| {
        Template::parse(text, MissingKey::Zero)
            .unwrap()
            .is_volatile()
    };
    assert!(volatile("{{ now.Year }}"));
    assert!(volatile(
        r#"{{ define "t" }}{{ if false }}{{ print (uuidv4) }}{{ end }}{{ end }}"#
    ));
    assert!(!volatile(r#"now {{ .now | deterministicUUID "uuidv4" }}"#));
}

#[test]
fn a_password_hash_verifies_the_password() {
    let hash = render("{{ bcrypt .name }}").unwrap();
    assert!(bcrypt::verify("solar", &hash).unwrap());
}

#[test]
fn keys_and_values_come_in_the_order_of_the_keys() {
    let text = r#"{{ $d := dict "b" 1 "c" 2 "a" 3 }}{{ keys $d }}{{ values $d }}"#;
    assert_eq!(render(text).unwrap(), "[a b c][3 1 2]");
}
