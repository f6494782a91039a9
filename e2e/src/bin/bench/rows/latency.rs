use super::Bench;
use crate::fleet::Fleet;
use crate::probe::{compare_quiet, measure_quiet};
use crate::report::Section;

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let options = bench.options;
    let fleet = Fleet::of(options.latency_namespaces);
    section.title = format!(
        "Single changes in a quiet cluster of {} namespaces",
        fleet.namespaces
    );
    for _ in 0..options.repeats {
        let mut run = bench.ours(fleet).await;
        run.fan_out().await;
        run.rest().await;
        measure_quiet(&run, options.samples, section).await;
    }
    compare_quiet(section);
}
