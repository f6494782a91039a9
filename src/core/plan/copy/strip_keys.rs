//! The labels and annotations that a copy does not get.

/// A trailing `*` matches any rest, a leading `!` keeps a key, and `Kind:` before the key confines
/// the pattern to that kind. The last match decides.
#[derive(Clone, Debug)]
pub struct StripKeys(pub Vec<String>);

impl StripKeys {
    /// With these, a tool would take a copy for its own, or for a source. Some would prune it.
    /// docs/resources.md has them by tool.
    pub const DEFAULT: &[&str] = &[
        // Deployers
        "app.kubernetes.io/instance",
        "app.kubernetes.io/managed-by",
        "applyset.kubernetes.io/*",
        "argocd.argoproj.io/*",
        "applications.argoproj.io/app-name",
        "kustomize.toolkit.fluxcd.io/*",
        "helm.toolkit.fluxcd.io/*",
        "resourceset.fluxcd.controlplane.io/*",
        "meta.helm.sh/*",
        "kapp.k14s.io/*",
        "objectset.rio.cattle.io/*",
        "fleet.cattle.io/*",
        "config.k8s.io/owning-inventory",
        "configmanagement.gke.io/*",
        "configsync.gke.io/*",
        "tanka.dev/environment",
        "instance.timoni.sh/*",
        "bundle.timoni.sh/*",
        "moniker.spinnaker.io/*",
        "artifact.spinnaker.io/*",
        "olm.owner*",
        // These say what an object is to Argo CD, not who deployed it.
        "!argocd.argoproj.io/secret-type",
        "!argocd.argoproj.io/auto-label-cluster-info",
        "!argocd.argoproj.io/skip-reconcile",
        // Replicators, and others that write Secrets and ConfigMaps
        "reflector.v1.k8s.emberstack.com/*",
        "replicator.v1.mittwald.de/*",
        "kubed.appscode.com/*",
        "clustersecret.io",
        "clustersecret.io/*",
        "generate.kyverno.io/*",
        "hnc.x-k8s.io/inherited-from",
        "propagate.hnc.x-k8s.io/*",
        // Without this one, HNC would pass the copy on to child namespaces.
        "!propagate.hnc.x-k8s.io/none",
        "fluxcd.controlplane.io/copyFrom",
        "management.cattle.io/project-scoped-secret*",
        "trust.cert-manager.io/bundle",
        "trust.cert-manager.io/hash",
        "reconcile.external-secrets.io/*",
        "sealedsecrets.bitnami.com/managed",
        "sealedsecrets.bitnami.com/patch",
        "velero.io/backup-name",
        "velero.io/restore-name",
        // Operators that make Secrets. On other kinds such keys are settings: `strimzi.io/cluster`
        // says where a KafkaTopic belongs.
        "Secret:cert-manager.io/certificate-name",
        "Secret:cert-manager.io/issuer-*",
        "Secret:controller.cert-manager.io/fao",
        "Secret:strimzi.io/*",
        "Secret:cnpg.io/cluster",
        "Secret:postgres-operator.crunchydata.com/*",
        "Secret:eck.k8s.elastic.co/owner-*",
        "Secret:common.k8s.elastic.co/type",
        "Secret:elasticsearch.k8s.elastic.co/*",
        "Secret:kibana.k8s.elastic.co/*",
        "Secret:secrets.hashicorp.com/vso-ownerRefUID",
        "Secret:secrets-store.csi.k8s.io/managed",
        "Secret:operator.1password.io/item-*",
        "Secret:secrets.doppler.com/*",
        "Secret:secret-generator.v1.mittwald.de/*",
    ];

    pub fn matches(&self, kind: &str, key: &str) -> bool {
        let verdict = |pattern: &String| {
            let kept = pattern.strip_prefix('!');
            let pattern = kept.unwrap_or(pattern);
            let pattern = match pattern.split_once(':') {
                Some((only, pattern)) => (only == kind).then_some(pattern)?,
                None => pattern,
            };
            let applies = pattern
                .strip_suffix('*')
                .map_or(pattern == key, |prefix| key.starts_with(prefix));
            applies.then_some(kept.is_none())
        };
        self.0.iter().rev().find_map(verdict).unwrap_or(false)
    }
}

impl Default for StripKeys {
    fn default() -> Self {
        Self(Self::DEFAULT.iter().map(|&key| key.into()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_tracks_is_stripped_and_what_means_something_is_kept() {
        let defaults = StripKeys::default();
        for tracking in [
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/instance",
            "objectset.rio.cattle.io/hash",
            "replicator.v1.mittwald.de/replicate-to",
            "reflector.v1.k8s.emberstack.com/reflection-allowed",
            "olm.owner.namespace",
            "propagate.hnc.x-k8s.io/all",
            "strimzi.io/kind",
            "eck.k8s.elastic.co/owner-kind",
            "operator.1password.io/item-path",
        ] {
            assert!(defaults.matches("Secret", tracking), "{tracking}");
        }
        for meaningful in [
            "argocd.argoproj.io/secret-type",
            "app.kubernetes.io/name",
            "app.kubernetes.io/part-of",
            "propagate.hnc.x-k8s.io/none",
            "reconcile.fluxcd.io/watch",
            "cert-manager.io/allow-direct-injection",
            "velero.io/exclude-from-backup",
            "cnpg.io/reload",
            "rabbitmq.com/topology-operator",
            "secrets-store.csi.k8s.io/used",
        ] {
            assert!(!defaults.matches("Secret", meaningful), "{meaningful}");
        }
    }

    #[test]
    fn what_marks_an_operators_secret_is_a_setting_on_other_kinds() {
        for (kind, key) in [
            ("KafkaTopic", "strimzi.io/cluster"),
            ("Ingress", "cert-manager.io/issuer-kind"),
        ] {
            let stripped = ["Secret", kind].map(|kind| StripKeys::default().matches(kind, key));
            assert_eq!(stripped, [true, false], "{key}");
        }
    }

    #[test]
    fn the_last_pattern_that_matches_decides() {
        let keys = StripKeys(["a/*", "!a/b*", "a/bc"].map(String::from).into());
        let stripped = ["a/a", "a/b", "a/bc", "b"].map(|key| keys.matches("Secret", key));
        assert_eq!(stripped, [true, false, true, false]);
    }

    #[test]
    fn the_manual_lists_every_default() {
        let manual = include_str!("../../../../docs/resources.md");
        for pattern in StripKeys::DEFAULT {
            let key = pattern.rsplit(['!', ':']).next().unwrap();
            assert!(manual.contains(&format!("`{key}`")), "{key}");
        }
    }
}
