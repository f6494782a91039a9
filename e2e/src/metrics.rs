//! Reads the Prometheus text format.

use crate::client::Client;

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The values of the series that have this name and at least these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let value_of = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                (["{", ","].iter())
                    .any(|start| series.contains(&format!("{start}{key}=\"{value}\"")))
            };
            let whole_name = series.is_empty() || series.starts_with('{');
            (whole_name && labels.iter().all(has)).then(|| value.parse().ok())?
        };
        self.text.lines().filter_map(value_of).collect()
    }

    /// Zero if there is no such series; `values` tells the two apart.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        // `sum` gives a negative zero for no values, which a table would print.
        self.values(name, labels)
            .iter()
            .fold(0.0, |sum, value| sum + value)
    }
}

impl Client {
    /// The API server's own.
    pub async fn server_metrics(&self) -> Metrics {
        let reply = self.request("GET", "/metrics", None).await;
        let text = reply.expect("the server's metrics can be read");
        Metrics {
            text: text.as_str().unwrap_or_default().to_owned(),
        }
    }
}
