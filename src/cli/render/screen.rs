//! Tables and colour, fitted to where standard output goes.

use anstyle::{AnsiColor, Style};
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::peaker::Priority;
use tabled::settings::{Padding, Remove, Width};

use crate::model::text::printable;
use crate::model::time::Time;

/// A last column of this name gives way on a narrow screen.
pub(crate) const LAST_SEEN: &str = "LAST SEEN";

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Good,
    Caution,
    Bad,
}

/// Text that is safe for a terminal. The only way to make one is to have it escaped.
pub(crate) struct Cell(String, Tone);

pub(crate) trait IntoCell {
    fn into_cell(self) -> Cell;
}

impl<T: std::fmt::Display> IntoCell for &T {
    fn into_cell(self) -> Cell {
        Cell::new(self, Tone::Plain)
    }
}

impl IntoCell for &Cell {
    fn into_cell(self) -> Cell {
        Cell(self.0.clone(), self.1)
    }
}

impl Cell {
    pub fn new(text: impl std::fmt::Display, tone: Tone) -> Self {
        Self(printable(&text.to_string()), tone)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Screen {
    width: Option<usize>,
    color: bool,
}

impl Screen {
    /// `COLUMNS`, else the terminal's width. Colour only on a terminal, and not under `NO_COLOR`.
    pub fn detect() -> Self {
        let terminal =
            || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
        Self {
            width: std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).or_else(terminal),
            color: anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never,
        }
    }

    /// Escapes the text, and colours it if that is wanted.
    pub fn paint(self, text: impl std::fmt::Display, tone: Tone) -> String {
        self.show(Cell::new(text, tone))
    }

    /// A heading, with the lines indented under it.
    pub fn block(self, heading: impl std::fmt::Display, tone: Tone, lines: &[String]) -> String {
        lines.iter().fold(self.paint(heading, tone), |text, line| text + "\n  " + &printable(line))
    }

    fn show(self, Cell(text, tone): Cell) -> String {
        let style = match tone {
            _ if !self.color => return text,
            Tone::Plain => return text,
            Tone::Strong => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Caution => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        };
        format!("{style}{text}{style:#}")
    }

    /// Columns under their headings, if any. What is too wide wraps, and is not cut.
    pub fn table<const N: usize>(
        self,
        headings: Option<[&str; N]>,
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> String {
        let mut builder = Builder::new();
        for row in headings
            .map(|headings| headings.map(|text| Cell::new(text, Tone::Strong)))
            .into_iter()
            .chain(rows)
        {
            builder.push_record(row.map(|cell| self.show(cell)));
        }
        let mut table = builder.build();
        table.with(tabled::settings::Style::empty()).with(Padding::new(0, 2, 0, 0));
        let too_wide = self.width.is_some_and(|width| table.total_width() > width + 2);
        if too_wide && headings.is_some_and(|headings| headings.last() == Some(&LAST_SEEN)) {
            table.with(Remove::column(Columns::last()));
        }
        if let Some(width) = self.width.filter(|width| *width >= 4 * N) {
            // The last column's padding is trimmed below.
            table.with(Width::wrap(width + 2).keep_words(true).priority(Priority::max(false)));
        }
        table.to_string().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }
}

/// To the minute, in UTC.
pub(crate) fn minute(time: Time) -> String {
    time.utc().format("%Y-%m-%d %H:%M").to_string()
}
