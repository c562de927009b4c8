//! Reads a server's metrics as Prometheus does.

use crate::harness::{Deployment, Server, eventually};

pub struct Scraper(String);

impl Scraper {
    pub async fn serve(deployment: &Deployment, flags: &[&str]) -> (Server, Self) {
        let flags = [flags, &["--metrics-listen", "127.0.0.1:0"]].concat();
        let mut server = deployment.serve_with(&flags).await;
        let scraper = Self::of(&mut server).await;
        (server, scraper)
    }

    pub async fn of(server: &mut Server) -> Self {
        Self(server.printed("Metrics on ").await)
    }

    pub async fn text(&self) -> String {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.get(&self.0).send().await.unwrap().text().await.unwrap()
    }

    /// The sum of the series of this name whose labels contain each of `labels`.
    pub async fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        Self::sum_in(&self.text().await, name, labels)
    }

    pub fn sum_in(text: &str, name: &str, labels: &[&str]) -> f64 {
        (text.lines().filter_map(|line| line.rsplit_once(' ')))
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// A call may be counted just after its answer has been sent, and gauges are polled.
    pub async fn until(&self, name: &str, labels: &[&str], value: f64) {
        let what = format!("{name} {labels:?} is {value}");
        eventually(&what, async || self.sum(name, labels).await == value).await;
    }
}
