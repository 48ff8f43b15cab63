//! What the grid worlds share: the four moves, and how a grid is shown.

use std::collections::HashSet;

use crate::Error;

/// Row and column, from 0 at the top left.
pub(crate) type Point = (i32, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Direction {
    Up,
    Down,
    Left,
    Right,
}

impl Direction {
    pub(crate) const ALL: [Self; 4] = [Self::Up, Self::Down, Self::Left, Self::Right];

    pub(crate) fn named(action: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|direction| direction.name().eq_ignore_ascii_case(action.trim()))
    }

    pub(crate) fn name(self) -> &'static str {
        ["Up", "Down", "Left", "Right"][self as usize]
    }

    pub(crate) fn opposite(self) -> Self {
        [Self::Down, Self::Up, Self::Right, Self::Left][self as usize]
    }

    /// The change in row and in column.
    pub(crate) fn offset(self) -> (i32, i32) {
        [(-1, 0), (1, 0), (0, -1), (0, 1)][self as usize]
    }

    pub(crate) fn is_vertical(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }
}

/// How a grid with `N` kinds of cell is shown.
#[derive(Clone, Copy)]
pub(crate) struct View<const N: usize> {
    pub symbols: [char; N],
    names: &'static [&'static str; N],
    coordinates: bool,
}

impl<const N: usize> View<N> {
    /// From the settings `symbols`, which has a character for each name, and `coordinates`.
    pub(crate) fn new(
        symbols: &str,
        names: &'static [&'static str; N],
        coordinates: bool,
    ) -> Result<Self, Error> {
        let all: Vec<char> = symbols.chars().collect();
        let visible: HashSet<_> =
            all.iter().filter(|c| !c.is_whitespace() && !c.is_control()).collect();
        match all[..].try_into() {
            Ok(symbols) if visible.len() == N => Ok(Self { symbols, names, coordinates }),
            _ => {
                let names = names.join(", ");
                let rule = format!("{N} different characters, with no spaces: {names}");
                Err(Error::setting("symbols", format!("is {symbols:?}; it must be {rule}")))
            }
        }
    }

    pub(crate) fn legend(&self) -> String {
        let pairs = self.symbols.iter().zip(self.names).map(|(c, name)| format!("{c} {name}"));
        let origin = " Positions are (row, column), counted from 0 at the top left.";
        let origin = if self.coordinates { origin } else { "" };
        format!("Symbols: {}.{origin}", pairs.collect::<Vec<_>>().join(", "))
    }

    /// The grid, which in the coordinate view follows a line for each kind of thing in it.
    pub(crate) fn show(
        &self,
        grid: String,
        things: impl FnOnce() -> [(&'static str, Vec<Point>); 3],
    ) -> String {
        if !self.coordinates {
            return grid;
        }
        let line = |(label, points): (&str, Vec<Point>)| {
            let points: Vec<_> = points.iter().map(|point| format!("{point:?}")).collect();
            let points = if points.is_empty() { "none".into() } else { points.join(", ") };
            format!("{label}: {points}\n")
        };
        things().map(line).concat() + &grid
    }
}
