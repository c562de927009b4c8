//! How the servers grouped their writes, by their metrics.

use super::tally::Tally;
use crate::operations::scrape::Scraper;

const COMMITTED: &str = "prepared writes that committed in one statement";
const FELL_BACK: &str = "prepared writes that fell back to a transaction";
const LARGE: &str = "groups of more than 16 orders or posts";

/// Adds one process's counts, which must be read before it is killed.
pub async fn add(tally: &Tally, metrics: &Scraper) {
    for (name, result) in [(COMMITTED, "committed"), (FELL_BACK, "fell_back")] {
        tally.add(name, metrics.sum("onceward_prepared_writes_total", &[result]).await as usize);
    }
    for method in ["CreateOrder", "CreatePost", "UpsertPost"] {
        let text = metrics.text().await;
        let up_to = |size: &str| {
            let labels = [method, &format!("le=\"{size}\"")];
            Scraper::sum_in(&text, "onceward_group_size_bucket", &labels) as usize
        };
        tally.add(LARGE, up_to("+Inf") - up_to("16"));
    }
}

/// A run that seldom took one of these paths has proved too little about it.
pub fn assert_enough(tally: &Tally, operations: usize) {
    for (name, share) in [(COMMITTED, 20), (FELL_BACK, 200), (LARGE, 5000)] {
        let (count, least) = (tally.of(name), operations / share);
        assert!(count >= least, "there were {count} {name}, and there should be {least}");
    }
}
