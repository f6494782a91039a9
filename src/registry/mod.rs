//! Tries a pull secret on images, as a kubelet would before it pulls them.
//!
//! The libraries that speak this protocol read a token service's reply without a limit, and send a
//! login to any address that a registry names. So only the parsers are theirs.

mod keyring;
mod manifest;

use std::{path::Path, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use manifest::Clients;
use oci_spec::distribution::Reference;

use crate::{
    objects::{Check, Pull},
    plan::Login,
};

/// For all requests about one image.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A kubelet tries every login that matches, and real Secrets have one or two.
const MAX_LOGINS: usize = 8;

/// Answers for each image of a check. The simulator has its own.
pub type Registries = Arc<dyn Fn(&Check) -> BoxFuture<'static, Vec<Pull>> + Send + Sync>;

/// `ca` is a file of certificates to trust beside the system's.
pub fn connect(ca: Option<&Path>) -> anyhow::Result<Registries> {
    let clients = Arc::new(Clients::new(ca)?);
    Ok(Arc::new(move |check| {
        let (clients, images, logins) = (
            clients.clone(),
            check.images.clone(),
            check.content.logins(),
        );
        async move {
            let pulls = images.iter().map(|image| async {
                let pulled = tokio::time::timeout(TIMEOUT, pull(&clients, image, &logins)).await;
                let pulled = pulled
                    .unwrap_or_else(|_| Err(format!("the registry gave no answer in {TIMEOUT:?}")));
                pulled.unwrap_or_else(|why| Pull::Refused(why.into()))
            });
            join_all(pulls).await
        }
        .boxed()
    }))
}

async fn pull(clients: &Clients, image: &str, logins: &[Login]) -> Result<Pull, String> {
    let image: Reference = image
        .parse()
        .map_err(|_| "that is not the name of an image")?;
    let logins = keyring::for_image(logins, &image);
    let manifest = clients.find(&image).await?;
    let mut verdict = match manifest.fetch(None).await {
        Ok(()) => Ok(Pull::Public),
        Err(denial) if denial.is_for_the_login => Ok(Pull::NoLogin),
        Err(denial) => Err(denial.why),
    };
    let is_public = verdict == Ok(Pull::Public);
    // A registry refuses a wrong login even for a public image, and the pod then fails.
    for login in logins.into_iter().take(MAX_LOGINS) {
        match manifest.fetch(Some(login)).await {
            Ok(()) => {
                return Ok(if is_public {
                    Pull::Public
                } else {
                    Pull::Allowed
                });
            }
            Err(denial) => verdict = Err(denial.why),
        }
    }
    verdict
}
