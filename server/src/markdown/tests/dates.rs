use chrono_tz::Tz;
use serde_json::json;

use super::{extra, read, refusal, time, toml, yaml};
use crate::markdown::front_matter::date;

#[test]
fn dates_are_read_in_their_usual_spellings() {
    for (written, utc) in [
        ("2024-01-31", "2024-01-31 00:00:00"),
        ("2024-1-5", "2024-01-05 00:00:00"),
        ("2024/01/31", "2024-01-31 00:00:00"),
        ("2024-01-31 09:30", "2024-01-31 09:30:00"),
        ("2024-01-31 9:30 PM", "2024-01-31 21:30:00"),
        ("2024-01-31T09:30:15", "2024-01-31 09:30:15"),
        ("2024-01-31T09:30Z", "2024-01-31 09:30:00"),
        ("2024-01-31T09:30:15.123456789Z", "2024-01-31 09:30:15.123456"),
        ("2024-01-31  09:30:15 +0800", "2024-01-31 01:30:15"),
        ("2024-01-31 09:30:15 -05:00", "2024-01-31 14:30:15"),
        ("2024-01-31 09:30:15+01", "2024-01-31 08:30:15"),
        ("2024-01-31 09:30:15 UTC", "2024-01-31 09:30:15"),
        ("2024-01-31 09:30:15 +0100 CET", "2024-01-31 08:30:15"),
        ("January 31, 2024", "2024-01-31 00:00:00"),
        ("2024年1月31日", "2024-01-31 00:00:00"),
        ("2024-01-31 09:30:15 2024 -0800", "2024-01-31 17:30:15"),
        ("Wed Jan 31 2024 09:30:15 GMT+0100", "2024-01-31 08:30:15"),
        ("Jan 5 2024", "2024-01-05 00:00:00"),
        ("31 Jan 2024", "2024-01-31 00:00:00"),
        ("Wed, 31 Jan 2024 09:30:15 GMT", "2024-01-31 09:30:15"),
    ] {
        assert_eq!(time(&yaml(&format!("date: {written}"))), utc, "{written}");
    }
}

#[test]
fn a_date_that_is_ambiguous_or_impossible_is_refused() {
    for written in ["01/02/2024", "01/02/24", "2024-02-30", "2024-01-31 09:30 CST", "2024", "soon"]
    {
        assert!(refusal(&format!("---\ndate: {written}\n---\n")).contains(written), "{written}");
    }
    assert!(read("2024-02-30-a.md", "---\n---\n").is_err());
}

#[test]
fn the_date_that_decides_visibility_wins() {
    let dated = |front: &str| read("2020-01-01-a.md", &format!("---\n{front}\n---\n")).unwrap();
    assert_eq!(time(&dated("date:")), "2020-01-01 00:00:00");
    assert_eq!(time(&dated("date: 2021-01-01")), "2021-01-01 00:00:00");
    assert_eq!(time(&dated("published: 2022-01-01")), "2022-01-01 00:00:00");
    let scheduled = dated("date: 2021-01-01\npublishdate: 2999-01-01");
    assert_eq!(time(&scheduled), "2999-01-01 00:00:00");
    assert_eq!(extra(&scheduled), json!({"date": "2021-01-01"}));
}

#[test]
fn a_date_is_found_under_its_other_names_and_in_addresses() {
    for front in [
        "pubDatetime: 2020-03-04T00:00:00Z",
        "published_at: 2020-03-04\ndate: 2019-01-01",
        "publish-date: 2020-03-04",
        "created: 2020-03-04\nupdated: 2021-01-01",
        "added: Mar 04 2020",
        "permalink: /news/2020/03/04/tea/",
        "params: {date: 2020-03-04}",
    ] {
        assert_eq!(time(&yaml(front)), "2020-03-04 00:00:00", "{front}");
    }
    assert_eq!(time(&toml("path = '2021/07/01/tea'")), "2021-07-01 00:00:00");
    for path in ["2020/03/04/tea.md", "2020-03-04/tea.md", "tea-2020-03-04.md", "20200304_tea.md"] {
        assert_eq!(time(&read(path, "---\n---\n").unwrap()), "2020-03-04 00:00:00", "{path}");
    }
}

#[test]
fn a_file_is_undated_only_if_it_has_nothing_like_a_date() {
    for (name, value) in [
        ("data", "2020-03-04"),
        ("fecha", "4/3/2020"),
        ("updated", "March 4, 2020"),
        ("created", "1583280000"),
    ] {
        let refusal = refusal(&format!("---\n{name}: {value}\n---\n"));
        assert!(refusal.contains(&format!("`{name}` is {value:?}")), "{refusal}");
    }
    for front in ["version: 1.20.3", "date: 0001-01-01T00:00:00Z", "date: git Created"] {
        assert_eq!(yaml(front).publish_time, None, "{front}");
    }
}

#[test]
fn a_time_that_the_clocks_skipped_or_repeated_is_still_read() {
    let in_paris = |text| date::parse(text, Tz::Europe__Paris).unwrap().naive_utc().to_string();
    assert_eq!(in_paris("2024-03-31 02:30"), "2024-03-31 01:30:00");
    assert_eq!(in_paris("2024-10-27 02:30"), "2024-10-27 00:30:00");
    assert_eq!(in_paris("2024-10-27 02:30 UTC"), "2024-10-27 02:30:00");
}
