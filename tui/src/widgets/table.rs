//! The one table that every list uses.

use std::cmp::Ordering;

use ratatui::prelude::*;

use crate::theme;

/// One column of a [`Table`] of `T`.
#[derive(Debug)]
pub struct Column<T> {
    title: &'static str,
    width: Constraint,
    alignment: Alignment,
    from: u16,
    cell: fn(&T, u16) -> Line<'static>,
    order: Option<fn(&T, &T) -> Ordering>,
}

impl<T> Column<T> {
    /// A column of text. `cell` is given a row and the column's width.
    pub const fn text(title: &'static str, width: Constraint, cell: fn(&T, u16) -> Line<'static>) -> Self {
        Column { title, width, alignment: Alignment::Left, from: 0, cell, order: None }
    }

    /// A column of figures, set to the right.
    pub const fn figures(title: &'static str, width: u16, cell: fn(&T, u16) -> Line<'static>) -> Self {
        Column { alignment: Alignment::Right, ..Self::text(title, Constraint::Length(width), cell) }
    }

    /// Shows the column only in tables at least this wide.
    pub const fn from_width(self, from: u16) -> Self {
        Column { from, ..self }
    }

    /// Lets the table be sorted by this column. `order` puts the rows of most interest first.
    pub const fn sorted(self, order: fn(&T, &T) -> Ordering) -> Self {
        Column { order: Some(order), ..self }
    }

    /// The heading.
    pub fn title(&self) -> &'static str {
        self.title
    }

    /// The order, if the table can be sorted by this column.
    pub fn order(&self) -> Option<fn(&T, &T) -> Ordering> {
        self.order
    }
}

/// Rows under a heading. It shows the page that holds the selection, and costs only as much as that page.
#[derive(Debug)]
pub struct Table<'a, T> {
    /// The columns.
    pub columns: &'a [Column<T>],
    /// The rows, in order.
    pub rows: &'a [T],
    /// The row to mark.
    pub selected: Option<usize>,
    /// What to say when there are no rows.
    pub empty: &'a str,
}

impl<T> Widget for Table<'_, T> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let columns: Vec<_> = self.columns.iter().filter(|column| area.width >= column.from).collect();
        let layout = Layout::horizontal(columns.iter().map(|column| column.width)).spacing(1);
        let mut lines = area.rows();
        let Some(heading) = lines.next() else { return };
        let places = layout.split(heading);
        for (column, place) in columns.iter().zip(places.iter()) {
            Line::styled(column.title, theme::MUTED).alignment(column.alignment).render(*place, buffer);
        }
        if self.rows.is_empty() {
            Line::raw(self.empty).render(lines.next().unwrap_or_default(), buffer);
        }
        let page = usize::from(area.height - 1).max(1);
        let first = self.selected.unwrap_or(0) / page * page;
        for ((index, row), line) in self.rows.iter().enumerate().skip(first).zip(lines) {
            for (column, place) in columns.iter().zip(places.iter()) {
                let place = Rect { y: line.y, ..*place };
                let cell = (column.cell)(row, place.width).alignment(column.alignment);
                let cut = cell.width() > place.width.into() && !place.is_empty();
                cell.render(place, buffer);
                if cut {
                    buffer[(place.right() - 1, place.y)].set_symbol("…");
                }
            }
            if self.selected == Some(index) {
                // The mark goes in the padding of the panel around the table.
                buffer.set_string(line.x.saturating_sub(1), line.y, "▸", theme::ACCENT);
                buffer.set_style(Rect { y: line.y, ..places.first().copied().unwrap_or_default() }, theme::SELECTED);
            }
        }
    }
}
