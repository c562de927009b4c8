//! Results on standard output.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use comfy_table::{Table, presets::NOTHING};

/// Prints rows under a header. Control characters in a cell are escaped, since callers wrote some.
pub fn print_rows<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    let rows =
        rows.into_iter().map(|row| row.map(|cell| cell.chars().map(escape).collect::<String>()));
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

/// Prints a line. A reader that has had enough, such as `head`, is not an error.
pub fn print(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn age(age: Duration) -> String {
    humantime::format_duration(Duration::from_secs(age.as_secs())).to_string()
}

pub fn time(time: crate::rpc::time::Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
