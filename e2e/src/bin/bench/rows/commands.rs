//! Questions about one small resource, beside few and beside many replicas of another.

use std::time::Instant;

use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;

use super::Bench;
use crate::fleet::{self, Fleet};
use crate::report::{Section, Target};

const NAMESPACES: usize = 200;
const SUBJECTS: [(&str, usize); 2] = [("200 others", 1), ("4,000 others", 20)];
const COMMANDS: [&str; 4] = [
    "status small",
    "plan -f small.json",
    "explain -n small-0",
    "wait -n small-0",
];

fn small(value: &str) -> Value {
    global_resource(
        "small",
        json!([raw_items(&[secret("own", &[("token", value)])])]),
    )
}

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    section.title = "The time of a command about a resource of two replicas".into();
    let (files, mut runs) = (Scratch::new(), Vec::new());
    files.write("small.json", small("new").to_string());
    for (_, secrets) in SUBJECTS {
        let mut run = bench
            .ours(Fleet {
                secrets,
                ..Fleet::of(NAMESPACES)
            })
            .await;
        run.fan_out().await;
        run.plane.admin.add_tenant("small", 2).await;
        apply_ready(&run.plane.admin, &small("old"), 2).await;
        run.rest().await;
        let stored = run.plane.admin.wait_ready(&fleet::resource()).await;
        assert!(
            condition(&stored, "ItemsTruncated").is_null(),
            "a status that is cut costs a command next to nothing"
        );
        runs.push(run);
    }
    for line in COMMANDS {
        for _ in 0..bench.options.repeats {
            for (run, (subject, _)) in runs.iter().zip(SUBJECTS) {
                let mut command = isolated(tools::controller_binary());
                command.args(line.split(' ')).current_dir(files.path());
                command
                    .arg("--kubeconfig")
                    .arg(run.plane.kubeconfig(&run.plane.unaudited_token));
                let start = Instant::now();
                let ran = command.output().expect("the binary runs");
                section.record(line, subject, "ms", start.elapsed().as_secs_f64() * 1000.0);
                // `plan` exits with 1 for a change.
                assert_eq!(
                    ran.status.code(),
                    Some(line.starts_with("plan").into()),
                    "{ran:?}"
                );
            }
        }
        section.compare(line, [SUBJECTS[1].0, SUBJECTS[0].0], Target::AtMost(3.0));
    }
}
