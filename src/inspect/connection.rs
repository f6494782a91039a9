//! A cluster that is only looked at.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    api::status::SourceVersion,
    client::{
        Api, ApiError, Call, Collection, Options, Transport, discovery::Discovery, gate::Gate,
    },
    engine::preflight,
    model::{Failure, Kind, Name, NamespaceList, ResourceId, TypeName},
    plan::source::Source,
    telemetry::Metrics,
    watch::capsule,
};

/// How many requests are in flight at once.
pub(super) const CONCURRENCY: usize = 16;

/// Something that a command has to read, and cannot.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unreadable(pub Failure);

/// What the user may not read, if that is why a command has failed.
pub fn unreadable(error: &anyhow::Error) -> Option<&str> {
    let Unreadable(failure) = error.downcast_ref()?;
    failure.refusal()
}

pub struct Connection {
    pub api: Api,
    pub(super) discovery: Discovery,
    /// The context's namespace.
    pub namespace: String,
    server: http::Uri,
}

impl Connection {
    pub fn open(config: &kube::Config) -> anyhow::Result<Self> {
        Transport::connect(config, Options::default().http_version).map(Self::over)
    }

    pub fn over(transport: Transport) -> Self {
        let (namespace, server) = (transport.namespace.clone(), transport.server.clone());
        let api = Api::new(
            transport,
            &Options::default(),
            Gate::read_only(),
            Metrics::default(),
        );
        Self {
            discovery: Discovery::new(api.clone()),
            namespace,
            server,
            api,
        }
    }

    /// The source that an entry of a status names, if it is in this cluster and can be read.
    pub async fn source(&self, entry: &SourceVersion) -> Option<Source> {
        let name = TypeName::new(&entry.api_version, &entry.kind);
        let kind = self
            .discovery
            .resolve(&name, false)
            .await
            .ok()
            .filter(|_| entry.cluster.is_empty())?;
        let found = self
            .api
            .send(Call::get(&kind, &entry.namespace, &entry.name))
            .await;
        Source::decode(&kind, &found.ok()?).ok()
    }

    pub(super) async fn kinds(&self, group: &str) -> anyhow::Result<preflight::Kinds> {
        preflight::kinds(&self.discovery, group, &self.server).await
    }

    pub async fn list<T>(
        &self,
        collection: &Collection,
        decode: impl Fn(&str) -> serde_json::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let mut decoded = Vec::new();
        let listed = self
            .api
            .list(collection, |object| decoded.push(decode(object)))
            .await;
        listed
            .and_then(|_| {
                decoded
                    .into_iter()
                    .collect::<Result<_, _>>()
                    .map_err(ApiError::unreadable)
            })
            .map_err(|error| {
                Unreadable(
                    error
                        .failure(false)
                        .within(format_args!("cannot list {}", collection.kind.plural)),
                )
                .into()
            })
    }

    /// As `list`, less what a limited install does not reach. That needs no cluster-wide right.
    pub(super) async fn list_within<T>(
        &self,
        listed: &NamespaceList,
        collection: &Collection,
        decode: impl Fn(&str) -> serde_json::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let is_wide = collection.kind.namespaced && collection.namespace.is_empty();
        let namespaces: Vec<&Name> = match listed.names() {
            Some(names) if is_wide => names.iter().collect(),
            _ => Vec::from_iter(Some(&collection.namespace).filter(|name| listed.covers(name))),
        };
        let lists = stream::iter(namespaces).map(async |namespace| {
            let namespace = namespace.clone();
            self.list(
                &Collection {
                    namespace,
                    ..collection.clone()
                },
                &decode,
            )
            .await
        });
        lists.buffered(CONCURRENCY).try_concat().await
    }

    /// The resources of both kinds in `group`. None, if it is not served.
    pub async fn resources_in(&self, group: &str) -> anyhow::Result<Vec<ResourceId>> {
        self.resources_labelled(group, "", true).await
    }

    /// The global ones, and `with_local` also the `TenantResource`s.
    pub(super) async fn resources_labelled(
        &self,
        group: &str,
        selector: &str,
        with_local: bool,
    ) -> anyhow::Result<Vec<ResourceId>> {
        let mut ids = Vec::new();
        for collection in capsule::resources_in(group)
            .into_iter()
            .filter(|it| with_local || !it.kind.namespaced)
        {
            if !matches!(
                self.discovery.find(&collection.kind.name, false).await,
                Ok(None)
            ) {
                let id = |object: &str| capsule::resource_id(group, object);
                ids.extend(
                    self.list(
                        &Collection {
                            labels: selector.into(),
                            ..collection
                        },
                        id,
                    )
                    .await?,
                );
            }
        }
        Ok(ids)
    }
}

pub(super) async fn read_whole(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<serde_json::Value>, Failure> {
    let parse = |object: String| serde_json::from_str(&object).map_err(ApiError::unreadable);
    let found = api.find(Call::get(kind, namespace, name)).await;
    found
        .and_then(|object| object.map(parse).transpose())
        .map_err(|error| {
            let failure = error.failure(kind.group_kind.is_secret());
            failure.within(format_args!("cannot read {}/{name}", kind.name.kind))
        })
}
