//! Draws pairs of costs as bars, in SVG.

use std::fmt;

use crate::cost::{Table, thousands};

const WIDTH: usize = 860;
const LEFT: f64 = 290.0;
const PLOT: f64 = 440.0;
const TOP: usize = 70;
const ROW: usize = 42;
const BAR: usize = 15;
const COLOURS: [&str; 2] = ["#d55e00", "#0072b2"];

pub struct Chart<'a>(pub &'a Table<2>);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Table { title, columns, rows } = self.0;
        let most = rows.iter().flat_map(|(_, costs)| costs).map(|c| c.pages).fold(10.0, f64::max);
        let decades = most.log10().ceil();
        let length = |pages: f64| PLOT * pages.log10() / decades;
        let bottom = TOP + ROW * rows.len();
        let height = bottom + 50;

        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold">{title}</text>
<text x="{LEFT}" y="{}">Pages read for one page of posts, on a logarithmic scale</text>"##,
            bottom + 38
        )?;
        for (index, (name, colour)) in columns.iter().zip(COLOURS).enumerate() {
            let x = LEFT + 130.0 * index as f64;
            writeln!(f, r#"<rect x="{x}" y="41" width="12" height="12" fill="{colour}"/>"#)?;
            writeln!(f, r#"<text x="{x}" dx="18" y="52">{name}</text>"#)?;
        }
        for pages in (0..=decades as u32).map(|power| 10_u32.pow(power)) {
            let (x, label) = (LEFT + length(pages.into()), thousands(pages));
            writeln!(f, r##"<path d="M{x:.0} {TOP}V{bottom}" stroke="#e4e4e4"/>"##)?;
            writeln!(
                f,
                r#"<text x="{x:.0}" y="{bottom}" dy="16" text-anchor="middle">{label}</text>"#
            )?;
        }
        for (row, (label, costs)) in rows.iter().enumerate() {
            let top = TOP + ROW * row + 5;
            writeln!(
                f,
                r#"<text x="{LEFT}" dx="-10" y="{top}" dy="20" text-anchor="end">{label}</text>"#
            )?;
            for (index, (cost, colour)) in costs.iter().zip(COLOURS).enumerate() {
                let (y, width) = (top + (BAR + 1) * index, length(cost.pages));
                writeln!(
                    f,
                    r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="{BAR}" fill="{colour}"/>"#
                )?;
                writeln!(
                    f,
                    r#"<text x="{:.0}" y="{y}" dy="12">{cost}</text>"#,
                    LEFT + width + 6.0
                )?;
            }
        }
        writeln!(f, "</svg>")
    }
}
