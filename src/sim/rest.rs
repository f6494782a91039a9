//! What must hold once the faults have ended and the controller has had its time.

use std::{collections::BTreeMap, time::Duration};

use fake_apiserver::Server;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    forecast::Forecast,
    history::{Fault, Step},
    hostile,
    model::{Claim, Object},
    observe::{self, Observed, is_resource, ready_condition},
    pull_secrets, rollouts,
    script::Burst,
    seam,
    simulation::Simulation,
    violation::{Violation, require},
};

/// For watches to reconnect, for short back-offs and for the status, apart from the grace.
const CATCH_UP: Duration = Duration::from_secs(7);
/// A busy resource reports a hold after five seconds, and one hold may lead to the next.
const APPROVALS: Duration = Duration::from_secs(15);
const TAKEOVER: Duration = Duration::from_secs(20);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
const QUIET: Duration = Duration::from_secs(4);
/// How often all resources together may wake in that time, for a last report or for what failed.
const PASSES_AT_REST: u64 = 20;
const PASSES_WITH_RETRIES: u64 = 1000;

impl Simulation {
    pub async fn rest(&mut self, burst: &Burst) -> Result<(), Violation> {
        self.start();
        self.end_faults().await;
        let deposes = |step: &Step| matches!(step, Step::Fault(Fault::Kill | Fault::Partition(_)));
        if self.options.standby && burst.steps.iter().any(deposes) {
            sleep(TAKEOVER).await;
        }
        let approvals = if self.options.prune_limit.is_empty() {
            Duration::ZERO
        } else {
            APPROVALS
        };
        let catch_up = CATCH_UP + self.options.grace + approvals;
        sleep(catch_up).await;
        let forecast = &burst.forecast;
        // A retry that an earlier burst has scheduled may still be ahead.
        let retries = forecast.trail.backs_off || Instant::now() < self.retries_until + catch_up;
        let patience = Instant::now() + LONGEST_BACK_OFF;
        let mut end = self.check_end(forecast, retries).await;
        while end.is_err() && retries && Instant::now() < patience + catch_up {
            sleep(catch_up).await;
            end = self.check_end(forecast, retries).await;
        }
        if forecast.trail.backs_off {
            self.retries_until = Instant::now() + LONGEST_BACK_OFF;
        }
        end
    }

    /// A write that is refused may be tried again.
    async fn check_end(&self, forecast: &Forecast, retries: bool) -> Result<(), Violation> {
        self.compare(forecast)?;
        let (since, passes) = (self.network.lock().trace.len(), seam::passes());
        sleep(QUIET).await;
        let passes = seam::passes() - passes;
        let cluster = self.network.lock();
        cluster.monitor.violation.clone().map_or(Ok(()), Err)?;
        let mut writes = cluster.trace[since..]
            .iter()
            .filter(|record| record.is_write() && !record.uri.contains("/tenantresources/attack-"));
        let write = writes.find(|record| record.code < 300 || !retries);
        require(write.is_none(), "writes stop", || {
            write.map(ToString::to_string).unwrap_or_default()
        })?;
        let retries = retries || forecast.world.namespaces.contains_key(hostile::NAMESPACE);
        let allowed = if retries {
            PASSES_WITH_RETRIES
        } else {
            PASSES_AT_REST
        };
        require(passes <= allowed, "the controller comes to rest", || {
            format!("{passes} passes in {QUIET:?}")
        })
    }

    /// The faults that count requests get a moment to strike.
    pub async fn end_faults(&self) {
        sleep(Duration::from_secs(1)).await;
        let last = {
            let faults = &mut self.network.lock().faults;
            (faults.slow_reads, faults.lost_replies, faults.errors) = (Duration::ZERO, 0, 0);
            faults
                .lags
                .values()
                .chain(faults.cut_off.values())
                .copied()
                .max()
        };
        sleep_until(last.unwrap_or_else(Instant::now)).await;
    }

    fn compare(&self, forecast: &Forecast) -> Result<(), Violation> {
        let cluster = self.network.lock();
        cluster.monitor.violation.clone().map_or(Ok(()), Err)?;
        compare_objects(&cluster.server, forecast)?;
        pull_secrets::check(&cluster.server, &forecast.world, cluster.monitor.may_disown)?;
        compare_resources(&cluster.server, forecast)
    }
}

fn compare_objects(server: &Server, forecast: &Forecast) -> Result<(), Violation> {
    let mut found = observe::snapshot(server);
    for (key, expected) in &forecast.world.objects {
        let kept = expected.parts.values().find_map(|part| part.kept);
        let Some(object) = found.remove(&format!("{key:?}")) else {
            let rule = if kept.is_some() {
                "what a rule keeps is still there"
            } else {
                "what is wanted is there"
            };
            return require(false, rule, || {
                format!("{key:?} is missing (kept: {kept:?})")
            });
        };
        let content = expected.content();
        require(
            object.has(&content) && object.content.len() == content.len(),
            "the content is as declared",
            || {
                format!(
                    "{key:?} has {:?}, not {content:?} (kept: {kept:?})",
                    object.content
                )
            },
        )?;
        compare_claims(&object, expected).map_err(|detail| Violation {
            rule: "the claims are as declared",
            detail: format!("{key:?} {detail}"),
        })?;
    }
    require(found.is_empty(), "what is unwanted is gone", || {
        format!("{:?} stayed", found.keys())
    })
}

fn compare_claims(object: &Observed, expected: &Object) -> Result<(), String> {
    let certain =
        |(id, claim): &(String, Claim)| *claim == Claim::Held || object.claims.contains_key(id);
    let claims = expected
        .claimants()
        .map(|(id, part)| (format!("{id:?}"), part.claim))
        .filter(certain);
    let claims: BTreeMap<_, _> = claims.map(|(id, _)| (id, expected.created)).collect();
    if claims != object.claims {
        Err(format!("has {:?}, not {claims:?}", object.claims))
    } else if object.managed == claims.is_empty() {
        Err(format!(
            "has {} claims, and managed-by is {}",
            claims.len(),
            object.managed
        ))
    } else {
        Ok(())
    }
}

fn compare_resources(server: &Server, forecast: &Forecast) -> Result<(), Violation> {
    for (key, resource) in server.objects().filter(|(key, _)| is_resource(&key.kind)) {
        let detail = || {
            format!(
                "{}: {}",
                observe::spell(key),
                ready_condition(resource).cloned().unwrap_or_default()
            )
        };
        if key.namespace == hostile::NAMESPACE {
            require(
                observe::ready(resource) != Some(true),
                "a resource past its budget is not Ready",
                detail,
            )?;
            continue;
        }
        let Some((id, outcome)) = forecast.outcomes.iter().find(|(id, _)| id.stored() == *key)
        else {
            return require(false, "a deleted resource goes", detail);
        };
        let spec = &forecast.world.resources[id].spec;
        let is_rolling = rollouts::message(resource).is_some();
        require(
            spec.cordoned
                || is_rolling == outcome.staged().next().is_some()
                || outcome.ready == Some(false) && is_rolling,
            "RollingOut is true while a replica waits for its stage",
            detail,
        )?;
        let rule = if outcome.ready == Some(true) {
            "Ready is true when nothing fails"
        } else {
            "Ready is false when something fails"
        };
        require(
            outcome.ready.is_none() || outcome.ready == observe::ready(resource),
            rule,
            detail,
        )?;
    }
    Ok(())
}
