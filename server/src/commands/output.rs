//! Results on standard output.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use comfy_table::{Table, presets::NOTHING};

/// Prints rows under a header.
pub fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

/// Escapes control characters, so that text which callers wrote cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Prints a line. A reader that has had enough, such as `head`, is not an error.
pub fn print(text: impl Display) -> io::Result<()> {
    print_while_read(text).map(drop)
}

/// Like [`print`], and says whether the reader is still there.
pub fn print_while_read(text: impl Display) -> io::Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

pub fn age(age: Duration) -> String {
    humantime::format_duration(Duration::from_secs(age.as_secs())).to_string()
}

pub fn time(time: crate::rpc::time::Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
