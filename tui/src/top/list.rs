//! The rows of a table, with their filter, their order and the selection.

use std::cmp::Ordering;

use crate::widgets::{Column, Table};

pub(super) trait Row: 'static {
    type Key: PartialEq + std::fmt::Debug;

    /// What stays the same from one snapshot to the next.
    fn key(&self) -> Self::Key;

    /// The text that a filter searches.
    fn words(&self) -> String;

    /// The order that puts the worst first.
    fn worse(&self, other: &Self) -> Ordering;
}

/// What the keys do to a list, whatever its rows are.
pub(super) trait Steer {
    fn step(&mut self, by: isize);
    fn next_sort(&mut self);
    fn reverse(&mut self);
}

#[derive(Debug)]
pub(super) struct List<T: Row> {
    columns: &'static [Column<T>],
    pub rows: Vec<T>,
    /// The column to sort by. `None` is worst first.
    sort: Option<usize>,
    reversed: bool,
    cursor: usize,
    /// The row that the cursor follows. At the top it follows none, so that it stays on the worst.
    followed: Option<T::Key>,
}

impl<T: Row> List<T> {
    pub fn new(columns: &'static [Column<T>]) -> Self {
        List { columns, rows: Vec::new(), sort: None, reversed: false, cursor: 0, followed: None }
    }

    /// Replaces the rows with those of `rows` that hold every word of `filter`, in any case.
    pub fn fill(&mut self, mut rows: Vec<T>, filter: &str) {
        let filter = filter.to_lowercase();
        if !filter.is_empty() {
            rows.retain(|row| {
                let words = row.words().to_lowercase();
                filter.split_whitespace().all(|wanted| words.contains(wanted))
            });
        }
        let order = self.sort.and_then(|column| self.columns[column].order()).unwrap_or(T::worse);
        rows.sort_by(|a, b| if self.reversed { order(b, a) } else { order(a, b) });
        let followed = self.followed.as_ref().and_then(|key| rows.iter().position(|row| row.key() == *key));
        self.cursor = followed.unwrap_or(self.cursor).min(rows.len().saturating_sub(1));
        self.rows = rows;
    }

    pub fn selected(&self) -> Option<&T> {
        self.rows.get(self.cursor)
    }

    pub fn is_worst_first(&self) -> bool {
        self.sort.is_none() && !self.reversed
    }

    /// The order, in words.
    pub fn order(&self) -> String {
        match (self.sort.map(|column| self.columns[column].title()), self.reversed) {
            (None, false) => "worst first".into(),
            (None, true) => "best first".into(),
            (Some(title), false) => format!("by {title}"),
            (Some(title), true) => format!("by {title}, reversed"),
        }
    }

    pub fn table<'a>(&'a self, focused: bool, empty: &'a str) -> Table<'a, T> {
        Table { columns: self.columns, rows: &self.rows, selected: focused.then_some(self.cursor), empty }
    }
}

impl<T: Row> Steer for List<T> {
    fn step(&mut self, by: isize) {
        self.cursor = self.cursor.saturating_add_signed(by).min(self.rows.len().saturating_sub(1));
        self.followed = self.selected().filter(|_| self.cursor > 0).map(T::key);
    }

    fn next_sort(&mut self) {
        let next = self.sort.map_or(0, |column| column + 1);
        self.sort = (next..self.columns.len()).find(|column| self.columns[*column].order().is_some());
        self.step(isize::MIN);
    }

    fn reverse(&mut self) {
        self.reversed = !self.reversed;
        self.step(isize::MIN);
    }
}
