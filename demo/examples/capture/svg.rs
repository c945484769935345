//! Turns a frame into SVG.
//!
//! Lines, blocks and dots are drawn as shapes, and each word is pinned to its cells, so the picture holds together in
//! whatever monospace font the reader has. It brings its own background, so it suits light and dark pages alike.

use std::collections::BTreeMap;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

const WIDTH: usize = 8;
const HEIGHT: usize = 17;
const MARGIN: usize = 12;
const BACKGROUND: &str = "#11151c";
const FOREGROUND: &str = "#dde3ea";
const FONTS: &str = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono','Liberation Mono',monospace";

pub fn draw(frame: &Buffer, description: &str) -> String {
    let (width, height) = (usize::from(frame.area.width), usize::from(frame.area.height));
    // One path for each colour and way of painting keeps the file small.
    let mut paths = BTreeMap::<String, String>::new();
    let mut words = String::new();
    for (row, cells) in frame.content.chunks(width).enumerate() {
        let (mut x, y) = (MARGIN, MARGIN + row * HEIGHT);
        let is_text = |cell: &Cell| cell.symbol() != " " && shape(cell.symbol()).is_none();
        for run in cells.chunk_by(|a, b| a.style() == b.style() && is_text(a) && is_text(b)) {
            let (cell, span) = (&run[0], run.len() * WIDTH);
            let mut ink = colour(cell.fg);
            if cell.modifier.contains(Modifier::REVERSED) {
                *paths.entry(format!(r#"fill="{ink}""#)).or_default() += &format!("M{x} {y}h{span}v{HEIGHT}h-{span}z");
                ink = BACKGROUND.into();
            }
            match shape(cell.symbol()) {
                Some((paint, outline)) => {
                    *paths.entry(paint.replace("INK", &ink)).or_default() += &format!("M{x} {y}{outline}");
                }
                None if is_text(cell) => {
                    let text = escape(&run.iter().map(Cell::symbol).collect::<String>());
                    let weight = if cell.modifier.contains(Modifier::BOLD) { r#" font-weight="bold""# } else { "" };
                    let baseline = y + 13;
                    words += &format!(
                        r#"<text x="{x}" y="{baseline}" textLength="{span}" fill="{ink}"{weight}>{text}</text>"#
                    );
                }
                None => {}
            }
            x += span;
        }
        words.push('\n');
    }
    let paths: String = paths.iter().map(|(paint, outline)| format!("<path {paint} d=\"{outline}\"/>\n")).collect();
    let (width, height, description) = (width * WIDTH + 2 * MARGIN, height * HEIGHT + 2 * MARGIN, escape(description));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" role="img">
<title>{description}</title>
<rect x=".5" y=".5" width="{}" height="{}" rx="8" fill="{BACKGROUND}" stroke="#3d444d"/>
{paths}<g font-family="{FONTS}" font-size="13.3">
{words}</g>
</svg>
"##,
        width - 1,
        height - 1,
    )
}

/// How to paint a character that is not text, and its outline from the top left of an 8 by 17 cell.
fn shape(symbol: &str) -> Option<(&'static str, String)> {
    const FILL: &str = r#"fill="INK""#;
    const STROKE: &str = r#"fill="none" stroke="INK""#;
    let circle = |radius: f32| format!("m{} 9a{radius} {radius} 0 1 0 0-.01z", 4.0 - radius);
    Some(match symbol.chars().next()? {
        '─' => (STROKE, "m0 8.5h8".into()),
        '│' => (STROKE, "m4.5 0v17".into()),
        '╭' => (STROKE, "m4.5 17v-5q0-3.5 3.5-3.5".into()),
        '╮' => (STROKE, "m4.5 17v-5q0-3.5-4.5-3.5".into()),
        '╰' => (STROKE, "m4.5 0v5q0 3.5 3.5 3.5".into()),
        '╯' => (STROKE, "m4.5 0v5q0 3.5-4.5 3.5".into()),
        '●' => (FILL, circle(3.25)),
        '○' => (STROKE, circle(2.75)),
        '·' => (FILL, circle(1.0)),
        block @ '▁'..='█' => {
            let tall = (block as usize - '▁' as usize + 1) * HEIGHT / 8;
            (FILL, format!("m0 17h8v-{tall}h-8z"))
        }
        _ => return None,
    })
}

/// The standard meaning of the 256 terminal colours, past the 16 that each terminal chooses for itself.
fn colour(colour: Color) -> String {
    let [red, green, blue] = match colour {
        Color::Indexed(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Indexed(index @ 16..) => {
            [36, 6, 1].map(|place| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / place % 6)])
        }
        _ => return FOREGROUND.into(),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
