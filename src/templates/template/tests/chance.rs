use crate::template::{Choice, MissingKey, Template};

fn render(text: &str, choice: Choice) -> String {
    let template = Template::parse(text, MissingKey::Zero).unwrap();
    template.run(&[], &move |_, _| choice).text.unwrap()
}

#[test]
fn stand_ins_repeat_and_differ_from_each_other_and_real_values_do_not_repeat() {
    let stand_in = |text: &str, variant| {
        let stand_in = Some(variant);
        let choice = Choice {
            stand_in,
            ..Choice::default()
        };
        render(&format!("{{{{ {text} }}}}"), choice)
    };
    for text in [
        "randNumeric 1",
        "randInt 0 2",
        "randAscii 1",
        "randBytes 8",
        r#"shuffle "ab""#,
        "uuidv4",
        r#"htpasswd "u" "p""#,
        r#"encryptAES "k" "t""#,
        r#"genPrivateKey "rsa""#,
        r#"genSignedCert "n" nil nil 1 (genCA "ca" 1)"#,
        "generateAgeKey",
    ] {
        assert_eq!(stand_in(text, 0), stand_in(text, 0), "{text}");
        assert_ne!(stand_in(text, 0), stand_in(text, 1), "{text}");
    }
    let real = || render("{{ randAlpha 20 }}", Choice::default());
    assert_ne!(real(), real());
}

#[test]
fn a_salted_output_is_reused_only_for_its_own_input() {
    for function in ["bcrypt", r#"htpasswd "u""#, r#"encryptAES "k""#] {
        let of = |input: &str, earlier: &[String]| {
            let choice = Choice {
                earlier,
                ..Choice::default()
            };
            let call = format!("{{{{ {function} {input:?} }}}}");
            render(&format!("a={call}\nb={call}"), choice)
        };
        let first = [of("one", &[])];
        assert_eq!(of("one", &first), first[0]);
        let changed = of("two", &first);
        assert!(changed.lines().all(|line| !first[0].contains(line)));
    }
}
