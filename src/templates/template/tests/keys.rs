//! Keys and certificates. The chains are checked by `webpki`, which shares no code with their writer.

use std::cell::Cell;
use std::time::Duration;

use der::Decode;
use der::asn1::UintRef;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair};
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};
use serde_json::{Value, json};
use webpki::{EndEntityCert, KeyUsage};

use super::{render, render_with};
use crate::template::error::Kind;
use crate::template::heap::Heap;
use crate::template::limits::{self, Limit};
use crate::template::value::Value as Argument;
use crate::template::{Choice, Clock, MissingKey, Setting, Template, functions, pki};

const DAY: u64 = 86_400;
const RSA_SEED: u64 = 7;
const DSA_SEED: u64 = 6;

fn rendered_json(text: &str, data: &Value) -> Value {
    let output = render_with(text, MissingKey::Error, data);
    serde_json::from_str(&output.unwrap_or_else(|error| panic!("{text}: {error}"))).unwrap()
}

fn der(pem: &Value) -> Vec<u8> {
    pem::parse(pem.as_str().unwrap()).unwrap().into_contents()
}

fn verify(leaf: &Value, root: &Value, name: &str, days_on: u64) -> Result<(), webpki::Error> {
    let [leaf, root] = [leaf, root].map(|pair| CertificateDer::from(der(&pair["Cert"])));
    let (leaf, roots) = (
        EndEntityCert::try_from(&leaf)?,
        [webpki::anchor_from_trusted_cert(&root)?],
    );
    let at = Duration::from_secs(UnixTime::now().as_secs() + days_on * DAY);
    for usage in [KeyUsage::server_auth(), KeyUsage::client_auth()] {
        let (algorithms, at) = (
            webpki::ALL_VERIFICATION_ALGS,
            UnixTime::since_unix_epoch(at),
        );
        leaf.verify_for_usage(algorithms, &roots, &[], at, usage, None, None)?;
    }
    leaf.verify_is_valid_for_subject_name(&ServerName::try_from(name).unwrap())
}

#[test]
fn a_signed_certificate_is_valid_for_its_names_and_days_under_its_authority_alone() {
    let text = r#"{{ $ca := genCA "Solar CA" 365 }}{{ list $ca
        (genSignedCert "web" (list "10.0.0.1" "fd00::1") (list "*.solar.example") .days $ca)
        (genCAWithKey "Solar CA" 365 (genPrivateKey "ecdsa")) | toJson }}"#;
    let made = rendered_json(text, &json!({"days": 30}));
    let (ca, leaf, namesake) = (&made[0], &made[1], &made[2]);
    for name in ["web.solar.example", "10.0.0.1", "fd00::1"] {
        assert_eq!(verify(leaf, ca, name, 29), Ok(()));
    }
    assert!(verify(leaf, ca, "wind.example", 0).is_err());
    assert!(verify(leaf, ca, "10.0.0.1", 31).is_err());
    assert!(verify(leaf, namesake, "10.0.0.1", 0).is_err());
    assert_ne!(ca["Key"], leaf["Key"]);
}

#[test]
fn an_authority_read_from_a_secret_signs_with_any_kind_of_key() {
    let p384 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P384_SHA384_ASN1_SIGNING, &SystemRandom::new());
    let p384 = pem::encode(&pem::Pem::new("PRIVATE KEY", p384.unwrap().as_ref()));
    let text = r#"{{ $made := genCAWithKey "Größe & Co" 40000 .key }}
        {{- $ca := buildCustomCert (b64enc $made.Cert) (b64enc $made.Key) }}{{ list $ca
        (genSignedCertWithKey "" nil (list "a.example") 40000 $ca (genPrivateKey "ed25519"))
        (genSelfSignedCertWithKey "b" nil (list "b.example") 1 .key) | toJson }}"#;
    let made = |kind| render(&format!("{{{{ genPrivateKey {kind:?} }}}}")).unwrap();
    for key in [made("ecdsa"), made("ed25519"), p384.clone()] {
        let made = rendered_json(text, &json!({ "key": key }));
        assert_eq!(verify(&made[1], &made[0], "a.example", 39_999), Ok(()));
        assert_eq!(verify(&made[2], &made[2], "b.example", 0), Ok(()));
        assert_eq!(made[2]["Key"] == key, key != p384);
    }
}

/// Ed25519 signs without chance. The digest comes from an encoder that did not use `x509-cert`.
#[test]
fn the_encoding_of_keys_and_certificates_stays_the_same() {
    use sha2::{Digest, Sha256};
    let [root_key, key] = [1, 2].map(|byte| pki::ed25519([byte; 32]).unwrap());
    let request = |common_name, is_authority| pki::Request {
        common_name,
        is_authority,
        addresses: vec!["10.0.0.1".parse().unwrap(), "fd00::1".parse().unwrap()],
        dns_names: vec!["*.solar.example"],
        expires: "2050-01-01T00:00:00Z".parse().unwrap(),
    };
    let start = ([0x80; 16], jiff::Timestamp::UNIX_EPOCH);
    let root = request("Größe", true)
        .issue(&root_key, None, start)
        .unwrap();
    let mut all = root_key.pem() + &root;
    let authority = pki::Authority::read(&root, root_key).unwrap();
    for name in ["web", ""] {
        all += &request(name, false)
            .issue(&key, Some(&authority), start)
            .unwrap();
    }
    let digest = data_encoding::HEXLOWER.encode(&Sha256::digest(&all));
    assert_eq!(
        digest, "ac06130eb1c385923e0d7560fbb6f4cc1d6354ef92716fcd17fc72d2e3fabd92",
        "{all}"
    );
}

/// Seeded, as the time that these searches take is luck.
#[test]
fn large_keys_have_their_sizes_and_a_dsa_key_is_consistent() {
    use crypto_bigint::{BoxedUint, Odd};
    let numbers = |pem: String| -> Vec<BoxedUint> {
        let der = der(&json!(pem));
        let numbers = Vec::<UintRef>::from_der(&der).unwrap();
        let number = |n: &UintRef| BoxedUint::from_be_slice_vartime(n.as_bytes());
        numbers.iter().map(number).collect()
    };
    let seeded = StdRng::seed_from_u64;
    let rsa = numbers(
        pki::rsa(4096, &mut seeded(RSA_SEED), &|| Ok(()))
            .unwrap()
            .pem(),
    );
    assert_eq!((rsa[1].bit_width(), &rsa[2]), (4096, &65_537_u32.into()));
    let dsa = numbers(pki::dsa(&mut seeded(DSA_SEED), &|| Ok(())).unwrap());
    let [_, p, q, g, y, x] = &dsa[..] else {
        panic!("{} numbers", dsa.len());
    };
    assert_eq!((p.bit_width(), q.bit_width()), (2048, 256));
    let p = Odd::new(p.clone()).unwrap();
    assert!(g.bit_width() > 1 && g.pow_mod(q, &p).bit_width() == 1);
    assert!(x < q && g.pow_mod(x, &p) == *y);
}

#[test]
fn a_search_for_primes_can_be_interrupted() {
    for kind in ["rsa", "", "dsa"] {
        let template = Template::parse("{{ genPrivateKey .kind }}", MissingKey::Zero).unwrap();
        let asked = Cell::new(0);
        let may_go_on = |_| asked.replace(asked.get() + 1) < 2;
        let setting = Setting {
            may_go_on: &may_go_on,
            choose: &|_, _| Choice::default(),
            clock: &Clock::default(),
        };
        let error = template.render(&[("kind", &json!(kind))], &setting).text;
        let error = error.unwrap_err().redacted();
        assert!(error.ends_with("the render was interrupted"), "{error}");
    }
}

#[test]
fn the_keys_of_one_render_are_capped_and_charged() {
    let clock = Clock::default();
    let heap = Heap::new(&|_| true, &|_, _| Choice::default(), &clock);
    let make = |units| heap.slow_key(units, |_| Ok(()));
    assert!(make(limits::SLOW_KEYS - 1).is_ok() && make(1).is_ok());
    let error = make(1).unwrap_err().locate("");
    assert!(error.is_exhausted() && error.redacted().ends_with(&Limit::Keys.to_string()));
    for call in [
        "genCA a 1",
        "genPrivateKey rsa",
        "genPrivateKey ecdsa",
        "genCAWithKey a 1 key",
        "generateAgeKey",
        "derivePassword 1 pin a b c",
    ] {
        let heap = Heap::new(&|_| true, &|_, _| Choice::default(), &clock);
        heap.work(limits::STEPS - 1000).unwrap();
        let mut words = call.split(' ');
        let function = functions::find(words.next().unwrap()).unwrap();
        let args = words.map(|word| word.parse().map_or(Argument::Text(word), Argument::Int));
        let fault = function.call(&args.collect::<Vec<_>>(), &heap).err();
        assert_eq!(
            fault.map(|fault| fault.kind()),
            Some(Kind::Limit(Limit::Steps)),
            "{call}"
        );
    }
}

#[test]
fn bad_input_stops_the_render_with_its_cause_and_no_key() {
    let setup = r#"{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 1 $key }}"#;
    for (call, cause) in [
        (
            "genPrivateKey $key",
            "the type is not rsa, dsa, ecdsa or ed25519",
        ),
        (
            r#"genCA "a" $key"#,
            "argument 2 is string, not a whole number",
        ),
        (
            r#"genCA "a" 3000000"#,
            "the days lead beyond the years 1970 to 9999",
        ),
        (r#"genCA "a" 9000000000"#, "argument 2 is out of range"),
        (
            r#"genCAWithKey "a" 1 $ca.Cert"#,
            "the key is not a private key in PEM",
        ),
        (
            r#"genCAWithKey "a" 1 (replace "EC P" "RSA P" $key)"#,
            "P-256, P-384 and Ed25519",
        ),
        (
            r#"genSelfSignedCert "a" (list $key) nil 1"#,
            "item 0 of argument 2 is not an IP address",
        ),
        (
            r#"genSelfSignedCert "a" nil (list "a" "é") 1"#,
            "item 1 of argument 3 is not a DNS name in ASCII",
        ),
        (
            r#"genSelfSignedCert "a" nil $key 1"#,
            "argument 3 is string, not a list",
        ),
        (
            r#"genSignedCert "a" nil nil 1 (dict "Key" $key)"#,
            "not a result of genCA or buildCustomCert",
        ),
        (
            "buildCustomCert $ca.Cert $key",
            "argument 1 is not PEM in base64",
        ),
        (
            "buildCustomCert (b64enc $key) (b64enc $key)",
            "the certificate is not X.509 in PEM",
        ),
        (
            r#"buildCustomCert (b64enc $ca.Cert) (genPrivateKey "ecdsa" | b64enc)"#,
            "the key does not belong to the certificate",
        ),
        ("$ca.key", "key of crypto.Certificate"),
        (r#"decryptAES "a" $key"#, "the encrypted text is not base64"),
        (
            r#"decryptAES "a" "YQ==""#,
            "the password is wrong or the encrypted text is damaged",
        ),
        (
            r#"encryptAES .absent $key"#,
            "argument 1 is <nil>, not string",
        ),
        (
            r#"derivePassword 1 $key "a" "b" "c""#,
            "the type is not maximum, long, medium, short, basic or pin",
        ),
    ] {
        let error = render(&format!("{setup}{{{{ {call} }}}}"))
            .unwrap_err()
            .to_string();
        assert!(
            error.ends_with(cause) && !error.contains("BEGIN"),
            "{call}: {error}"
        );
    }
}

#[test]
fn no_damage_to_a_key_or_a_certificate_causes_a_panic() {
    let ca = rendered_json(
        r#"{{ genCAWithKey "ca" 1 (genPrivateKey "ecdsa") | toJson }}"#,
        &json!({}),
    );
    let text = r#"{{ $ca := buildCustomCert (b64enc .Cert) (b64enc .Key) }}
        {{- genSignedCertWithKey "a" nil nil 1 $ca .Key }}"#;
    let template = Template::parse(text, MissingKey::Error).unwrap();
    let mut rng = StdRng::seed_from_u64(1);
    for (field, other) in [("Cert", "Key"), ("Key", "Cert")] {
        let whole = pem::parse(ca[field].as_str().unwrap()).unwrap();
        let refused = (0..whole.contents().len()).filter(|&index| {
            let mut damaged = whole.contents().to_vec();
            damaged[index] ^= rng.random_range(1..=255);
            let damaged = json!(pem::encode(&pem::Pem::new(whole.tag(), damaged)));
            template
                .text_for(&[(field, &damaged), (other, &ca[other])])
                .is_err()
        });
        // At least the public key's own bytes.
        assert!(refused.count() > 64);
    }
}

#[test]
fn yaml_names_the_fields_in_lower_case_and_toml_as_they_are() {
    let text = r#"{{ $ca := genCAWithKey "ca" 1 (genPrivateKey "ed25519") }}
        {{- range list $ca generateAgeKey }}{{ toYaml . | fromYaml | keys }}{{ toToml . | fromToml | keys }}{{ end }}"#;
    let names = "[cert key][Cert Key][identity recipient][Identity Recipient]";
    assert_eq!(render(text).unwrap(), names);
}

#[test]
fn only_the_functions_that_make_something_new_draw() {
    let draws = |name: &str| {
        let template = Template::parse(&format!("{{{{ {name} }}}}"), MissingKey::Zero);
        template.unwrap().draws()
    };
    let makers: Vec<_> = functions::names()
        .filter(|name| name.starts_with("gen") || *name == "encryptAES")
        .collect();
    assert_eq!(makers.len(), 10);
    assert!(makers.into_iter().all(draws));
    let steady = [
        "buildCustomCert",
        "decryptAES",
        "derivePassword",
        "getResourceByName",
    ];
    assert!(!steady.into_iter().any(draws));
}
