//! Lays out a table for a monospace font, since Telegram has no tables.

use pulldown_cmark::Alignment;

use super::formatted::push_clean;

/// A wider cell sticks out, so that it does not pad every other row.
const MAX_COLUMN_WIDTH: usize = 60;

pub(super) struct Table {
    alignments: Vec<Alignment>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Table {
        Table { alignments, rows: Vec::new() }
    }

    pub fn start_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn start_cell(&mut self) {
        if let Some(row) = self.rows.last_mut() {
            row.push(String::new());
        }
    }

    pub fn write(&mut self, text: &str) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut()) {
            push_clean(cell, text);
        }
    }

    pub fn layout(&self) -> String {
        let column_width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| width(cell).min(MAX_COLUMN_WIDTH)).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.alignments.len()).map(column_width).collect();
        let mut lines = Vec::new();
        for row in &self.rows {
            let columns = row.iter().zip(&widths).zip(&self.alignments);
            let cells: Vec<String> = columns.map(|((cell, width), alignment)| pad(cell, *width, *alignment)).collect();
            lines.push(cells.join(" │ ").trim_end().to_owned());
            if lines.len() == 1 {
                lines.push(widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"));
            }
        }
        lines.join("\n")
    }
}

fn pad(cell: &str, column_width: usize, alignment: Alignment) -> String {
    let spare = column_width.saturating_sub(width(cell));
    let before = match alignment {
        Alignment::Right => spare,
        Alignment::Center => spare / 2,
        Alignment::Left | Alignment::None => 0,
    };
    format!("{}{cell}{}", " ".repeat(before), " ".repeat(spare - before))
}

/// An estimate: the common combining marks, East Asian scripts and emoji.
fn width(text: &str) -> usize {
    let columns = |c: char| match u32::from(c) {
        0x300..=0x36f | 0x200b..=0x200f | 0xfe00..=0xfe0f | 0x1f3fb..=0x1f3ff => 0,
        0x1100..=0x115f | 0x2e80..=0xa4cf | 0xac00..=0xd7a3 | 0xf900..=0xfaff | 0xff00..=0xff60 => 2,
        0x26a1 | 0x2705 | 0x2728 | 0x274c | 0x2753..=0x2757 | 0x2b50 | 0x1f300..=0x1faff | 0x20000..=0x3fffd => 2,
        _ => 1,
    };
    text.chars().map(columns).sum()
}
