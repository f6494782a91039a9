mod chance;
mod errors;
mod gaps;
mod keys;
mod limits;
mod reference;

use serde_json::Value;

use super::{Choice, Chooser, Clock, MissingKey, Rendered, Setting, Template, TemplateError};

impl Template {
    fn run(&self, data: &[(&str, &Value)], choose: &Chooser) -> Rendered {
        let setting = Setting {
            may_go_on: &|_| true,
            choose,
            clock: &Clock::default(),
        };
        self.render(data, &setting)
    }

    fn text_for(&self, data: &[(&str, &Value)]) -> Result<String, TemplateError> {
        self.run(data, &|_, _| Choice::default()).text
    }
}

fn render_with(text: &str, missing_key: MissingKey, data: &Value) -> Result<String, TemplateError> {
    let data: Vec<_> = data
        .as_object()
        .unwrap()
        .iter()
        .map(|(k, v)| (k.as_str(), v))
        .collect();
    Template::parse(text, missing_key)?.text_for(&data)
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
            scope.spawn(|| assert_eq!(template.text_for(&[("d", &dict)]).unwrap(), "12"));
        }
    });
    assert_eq!(template.text_for(&[("d", &dict)]).unwrap(), "12");
}

#[test]
fn a_template_knows_whether_it_names_the_clock_or_a_random_function() {
    let names = |text| {
        let template = Template::parse(text, MissingKey::Zero).unwrap();
        (template.reads_clock(), template.draws())
    };
    assert_eq!(names("{{ now.Year }}"), (true, false));
    assert_eq!(
        names(r#"{{ define "t" }}{{ if false }}{{ print (uuidv4) }}{{ end }}{{ end }}"#),
        (false, true)
    );
    assert_eq!(
        names(r#"now {{ .now | deterministicUUID "uuidv4" }}"#),
        (false, false)
    );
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
