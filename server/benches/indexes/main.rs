//! Measures what each choice of index costs.

fn main() {}
