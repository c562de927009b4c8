//! A seeded run of many faults at once, judged by an independent checker.
