//! Which kinds the server serves. Each API version is read on demand, once for all who ask.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use serde::Deserialize;
use tokio::{sync::OnceCell, time::Instant};

use super::{Api, ApiError, Call};
use crate::model::{Failure, Kind, Name, Reason, TypeName, elements, is_path_segment};

/// How long an answer stands against someone who doubts it.
const FRESH: Duration = Duration::from_secs(1);
/// A broken aggregated API must not keep a resource's other kinds waiting.
const DEADLINE: Duration = Duration::from_secs(5);

const SWEEP_EVERY: usize = 256;

pub struct Discovery {
    api: Api,
    by_api_version: scc::HashMap<Name, Arc<OnceCell<Answer>>>,
}

struct Answer {
    at: Instant,
    served: Result<Vec<Served>, ApiError>,
}

#[derive(Clone)]
pub struct Served {
    pub kind: Arc<Kind>,
    pub has_short_name: bool,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            by_api_version: scc::HashMap::new(),
        }
    }

    /// `None` if the server says that it has no such kind. An answer that has the kind is kept
    /// until someone asks with `doubt`, as after a 404.
    pub async fn find(&self, name: &TypeName, doubt: bool) -> Result<Option<Served>, ApiError> {
        if name.api_version.split('/').count() > 2
            || !name.api_version.split('/').all(is_path_segment)
        {
            return Ok(None);
        }
        let find_in = |answer: &Answer| match &answer.served {
            Ok(served) => Ok(served
                .iter()
                .find(|served| served.kind.name == *name)
                .cloned()),
            Err(error) => Err(error.clone()),
        };
        // Whoever writes a resource chooses the API versions, so those that are not served do not stay.
        if !self.by_api_version.contains_sync(&name.api_version)
            && self.by_api_version.len() % SWEEP_EVERY == SWEEP_EVERY - 1
        {
            let is_useless = |answer: &Answer| {
                answer.at.elapsed() > FRESH
                    && !answer
                        .served
                        .as_ref()
                        .is_ok_and(|served| !served.is_empty())
            };
            self.by_api_version.retain_sync(|_, cell| {
                !cell.get().map_or(Arc::strong_count(cell) == 1, is_useless)
            });
        }
        let cell = {
            let mut entry = self
                .by_api_version
                .entry_sync(name.api_version.clone())
                .or_default();
            let outdated = |answer: &Answer| {
                answer.at.elapsed() > FRESH && (doubt || !matches!(find_in(answer), Ok(Some(_))))
            };
            if entry.get().get().is_some_and(outdated) {
                entry.insert(Arc::default());
            }
            entry.get().clone()
        };
        let read = async || {
            let served = self.read(&name.api_version).await;
            Answer {
                at: Instant::now(),
                served,
            }
        };
        find_in(cell.get_or_init(read).await)
    }

    /// The kind that a manifest names, or what to tell its author.
    pub async fn resolve(&self, name: &TypeName, doubt: bool) -> Result<Arc<Kind>, Failure> {
        match self.find(name, doubt).await {
            Ok(Some(served)) => Ok(served.kind),
            Ok(None) => Err(Failure::new(
                Reason::UnknownKind,
                format_args!("unknown kind {name}: the API server serves no such objects"),
            )),
            Err(error) => Err(error
                .failure(false)
                .within(format_args!("cannot look up kind {name}"))),
        }
    }

    /// The kind in any version of its group: objects outlive the version that wrote them.
    pub async fn find_any_version(
        &self,
        name: &TypeName,
        doubt: bool,
    ) -> Result<Option<Arc<Kind>>, ApiError> {
        #[derive(Deserialize)]
        struct Group {
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            group_version: String,
        }
        if let Some(served) = self.find(name, doubt).await? {
            return Ok(Some(served.kind));
        }
        if !is_path_segment(name.group()) {
            return Ok(None);
        }
        let group = self
            .get::<Group>(Call::discover_group(name.group()))
            .await?;
        for version in group.into_iter().flat_map(|group| group.versions) {
            if let Some(served) = self
                .find(&TypeName::new(&version.group_version, &name.kind), doubt)
                .await?
            {
                return Ok(Some(served.kind));
            }
        }
        Ok(None)
    }

    /// Every namespaced kind, in its preferred version. A group that does not answer is left out.
    pub async fn namespaced_kinds(&self) -> Result<Vec<Arc<Kind>>, ApiError> {
        let groups = self
            .get::<serde_json::Value>(Call::discover_group(""))
            .await?
            .unwrap_or_default();
        let preferred = elements(&groups["groups"])
            .iter()
            .filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
        let lists = join_all(
            ["v1"]
                .into_iter()
                .chain(preferred)
                .map(|version| self.read(version)),
        )
        .await;
        let kinds = lists
            .into_iter()
            .flatten()
            .flatten()
            .map(|served| served.kind);
        Ok(kinds.filter(|kind| kind.namespaced).collect())
    }

    async fn read(&self, api_version: &str) -> Result<Vec<Served>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            resources: Option<Vec<Entry>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry {
            name: String,
            kind: String,
            namespaced: bool,
            short_names: Option<Vec<String>>,
            verbs: Option<Vec<String>>,
        }
        let list = self.get::<List>(Call::discover(api_version)).await?;
        let entries = list.and_then(|list| list.resources).into_iter().flatten();
        let served = entries
            .filter(|entry| is_path_segment(&entry.name))
            // A kind such as Binding is only a request: no object of it is ever there.
            .filter(|entry| entry.verbs.iter().flatten().any(|verb| verb == "list"))
            .map(|entry| Served {
                kind: Kind::new(api_version, &entry.kind, &entry.name, entry.namespaced),
                has_short_name: entry.short_names.is_some_and(|names| !names.is_empty()),
            });
        Ok(served.collect())
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, call: Call) -> Result<Option<T>, ApiError> {
        match self.api.send(call.within(DEADLINE)).await {
            Ok(body) => serde_json::from_str(&body).map_err(ApiError::unreadable),
            Err(error) if error.code == 404 => Ok(None),
            Err(error) => Err(error),
        }
    }
}
