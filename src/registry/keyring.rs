//! Which logins of a pull secret a kubelet tries for an image.

use oci_spec::distribution::Reference;

use crate::{model::NamePatterns, plan::Login};

/// Docker Hub's images are named `docker.io/…`, and `docker login` files its login under this.
const DOCKER_HUB: &str = "index.docker.io";

/// The most specific first.
pub(super) fn for_image<'a>(logins: &'a [Login], image: &Reference) -> Vec<&'a Login> {
    let mut logins = Vec::from_iter(
        logins
            .iter()
            .map(|login| (place_of(&login.registry), login)),
    );
    logins.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
    let chosen = |fits: &dyn Fn((&str, &str)) -> bool| {
        Vec::from_iter(
            logins
                .iter()
                .filter(|(place, _)| fits(*place))
                .map(|(_, login)| *login),
        )
    };
    let found = chosen(&|(host, path)| {
        is_host(host, image.registry()) && image.repository().starts_with(path)
    });
    match found.is_empty() && image.resolve_registry() == DOCKER_HUB {
        true => chosen(&|place| place == (DOCKER_HUB, "")),
        false => found,
    }
}

/// The host and the start of the repository that a login is for.
fn place_of(registry: &str) -> (&str, &str) {
    let without = |text: &'_ str, prefixes: [&str; 2]| {
        prefixes
            .into_iter()
            .find(|prefix| text.starts_with(prefix))
            .map_or(0, str::len)
    };
    let address = &registry[without(registry, ["https://", "http://"])..];
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    (host, &path[without(path, ["v1/", "v2/"])..])
}

/// A `*` stands for part of one label. The ports must be the same.
fn is_host(pattern: &str, host: &str) -> bool {
    let [(pattern, port), (host, own_port)] =
        [pattern, host].map(|it| it.split_once(':').unwrap_or((it, "")));
    let is_label = |(glob, label): (&str, &str)| {
        glob == label
            || NamePatterns::parse(&[glob.into()])
                .ok()
                .flatten()
                .is_some_and(|glob| glob.matches(label))
    };
    let (globs, labels) = (pattern.split('.'), host.split('.'));
    port == own_port
        && globs.clone().count() == labels.clone().count()
        && globs.zip(labels).all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(registries: &[&str], image: &str) -> Vec<String> {
        let logins = Vec::from_iter(registries.iter().map(|registry| Login {
            registry: (*registry).into(),
            username: String::new(),
            password: String::new(),
        }));
        let found = for_image(&logins, &image.parse().unwrap());
        found
            .into_iter()
            .map(|login| login.registry.clone())
            .collect()
    }

    #[test]
    fn a_login_is_for_its_host_port_and_path() {
        for (registry, image, fits) in [
            ("r.example", "r.example/a/b:1", true),
            ("https://r.example/v2/", "r.example/a:1", true),
            ("http://r.example/", "r.example/a", true),
            ("https://r.example/v1/team", "r.example/team/a", true),
            ("r.example/team", "r.example/other/a", false),
            ("r.example:5000", "r.example:5000/a", true),
            ("r.example", "r.example:5000/a", false),
            ("r.example:443", "r.example/a", false),
            ("*.example", "r.example/a", true),
            ("app*.r.example", "app1.r.example/a", true),
            ("*.example", "eu.r.example/a", false),
            ("r.example", "r.example.evil/a", false),
            ("https://index.docker.io/v1/", "team/a", true),
            ("docker.io", "nginx", true),
            ("registry-1.docker.io", "nginx", false),
            ("https://index.docker.io/v1/", "r.example/a", false),
        ] {
            assert_eq!(
                chosen(&[registry], image).len(),
                usize::from(fits),
                "{registry} for {image}"
            );
        }
    }

    #[test]
    fn the_most_specific_comes_first() {
        let registries = ["*.example", "r.example", "r.example/team", "s.example"];
        assert_eq!(
            chosen(&registries, "r.example/team/a"),
            ["r.example/team", "r.example", "*.example"]
        );
    }
}
