//! The flags that say which labels and annotations are not copied.

use crate::plan::StripKeys;

#[derive(clap::Args)]
pub struct StripKeysArgs {
    /// Labels and annotations that are not copied from sources; a trailing * matches any rest, and Kind:key only that kind [default: the marks of common deployers, replicators and operators]
    #[arg(long, env = "TENANT_REPLICATOR_STRIP_KEYS", default_values = StripKeys::DEFAULT, hide_default_value = true, value_delimiter = ',', value_name = "KEYS")]
    strip_keys: Vec<String>,
    /// Keys to strip besides those; with a leading !, a key to copy after all
    #[arg(long, env = "TENANT_REPLICATOR_EXTRA_STRIP_KEYS", value_delimiter = ',', value_name = "KEYS", value_parser = pattern)]
    extra_strip_keys: Vec<String>,
}

impl StripKeysArgs {
    pub fn keys(&self) -> StripKeys {
        let all = self.strip_keys.iter().chain(&self.extra_strip_keys);
        StripKeys(all.map(|key| key.trim().to_owned()).collect())
    }
}

/// A pattern that can match no key would let through what it was meant to stop.
fn pattern(text: &str) -> Result<String, String> {
    let key = text.trim();
    let key = key.strip_prefix('!').unwrap_or(key);
    let key = match key.split_once(':') {
        Some((kind, key)) if is_kind(kind) => key,
        Some(_) => return Err("only a kind, such as Secret, can stand before a colon".into()),
        None => key,
    };
    let key = key.strip_suffix('*').unwrap_or(key);
    let is_valid = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    match key.chars().find(|c| !is_valid(*c)) {
        None => Ok(text.into()),
        Some('*') => Err("a * matches only at the end of a key".into()),
        Some(c) => Err(format!("no key has {c:?} in it; put commas between keys")),
    }
}

fn is_kind(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: StripKeysArgs,
    }

    fn parse(flags: &[&str]) -> Result<StripKeys, clap::Error> {
        let command = Command::try_parse_from(["run"].iter().chain(flags))?;
        Ok(command.args.keys())
    }

    #[test]
    fn one_flag_replaces_the_list_and_the_other_extends_it() {
        let keys = ["meta.helm.sh/release-name", "kapp.k14s.io/app", "a/b"];
        for (flags, stripped) in [
            (&[][..], [true, true, false]),
            (&["--strip-keys=a/*"], [false, false, true]),
            (&["--strip-keys="], [false, false, false]),
            (&["--extra-strip-keys="], [true, true, false]),
            (
                &["--extra-strip-keys=Secret:a/b,!Role:kapp*"],
                [true, true, true],
            ),
            (&["--extra-strip-keys=a/*, !kapp*"], [true, false, true]),
            (
                &["--strip-keys=kapp*", "--extra-strip-keys=a/b"],
                [false, true, true],
            ),
        ] {
            let parsed = parse(flags).unwrap();
            assert_eq!(
                keys.map(|key| parsed.matches("Secret", key)),
                stripped,
                "{flags:?}"
            );
        }
    }

    #[test]
    fn a_pattern_that_can_match_nothing_is_refused() {
        for (flag, cause) in [
            ("--extra-strip-keys=*.example.com/a", "only at the end"),
            ("--extra-strip-keys=secrets:a", "only a kind"),
            ("--extra-strip-keys=a b", "put commas between keys"),
        ] {
            let error = parse(&[flag]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
