//! Level files in the XSB format, which Boxoban also uses. Whatever is not a row of a grid, such
//! as a title, a comment or a blank line, separates levels.
//!
//! A level is refused if it has no player or two, unequal numbers of boxes and targets, a gap in its
//! wall, a loose box or empty target that is walled off, or nothing left to do. A level that is
//! merely unsolvable is played.

use std::path::Path;

use super::board::{Cell, Level, Position, Room, Tile};
use crate::Error;
use crate::grid::Direction;

/// The most rows or columns that a level may have. Every cell then fits in a [`Cell`].
const MAX_SIDE: usize = 200;

const FLOOR: [char; 3] = [' ', '-', '_'];
const LEGEND: &str = "`#` wall, `@` player, `$` box, `.` target, `*` box on target, `+` player \
                      on target, and a space, `-` or `_` for floor";

/// What is wrong, and on which line, counted from 1.
type Fault = (usize, String);

pub(super) fn read(path: &Path) -> Result<Vec<Level>, Error> {
    let text = files::read_text(path)?;
    Ok(parse(&text).map_err(|(line, message)| files::Error::at(path, Some(line), message))?)
}

pub(super) fn parse(text: &str) -> Result<Vec<Level>, Fault> {
    let mut levels = Vec::new();
    let mut rows = Vec::new();
    for (index, line) in text.lines().chain([""]).enumerate() {
        let line = line.split(';').next().unwrap_or_default().trim_end();
        if is_row(line).map_err(|message| (index + 1, message))? {
            rows.push(line.trim_end_matches(FLOOR).as_bytes());
        } else if !rows.is_empty() {
            levels.push(level(&rows, index + 1 - rows.len())?);
            rows.clear();
        }
    }
    if levels.is_empty() {
        return Err((1, format!("there is no level in this file; draw each with {LEGEND}")));
    }
    Ok(levels)
}

/// A line between two walls is meant as a row, so a stray character in it is an error. Read as a
/// title, it would cut the level in two.
fn is_row(line: &str) -> Result<bool, String> {
    let Some(stray) = line.chars().find(|c| !FLOOR.contains(c) && !"#@$.*+".contains(*c)) else {
        return Ok(line.contains('#'));
    };
    let drawn = line.trim_start().trim_matches(FLOOR);
    if drawn.starts_with('#') && drawn.ends_with('#') {
        return Err(format!("{stray:?} is not a Sokoban symbol; use {LEGEND}"));
    }
    Ok(false)
}

fn level(rows: &[&[u8]], first_line: usize) -> Result<Level, Fault> {
    let fault = |row: usize, message: &str| Err((first_line + row, message.to_owned()));
    let columns = rows.iter().map(|row| row.len()).max().unwrap_or(0);
    if rows.len().max(columns) > MAX_SIDE {
        let size = format!("{} rows and {columns} columns", rows.len());
        return fault(0, &format!("this level has {size}; the limit is {MAX_SIDE} of each"));
    }
    let symbol = |(row, column): (usize, usize)| rows[row].get(column).copied().unwrap_or(b' ');
    let find = |symbols: &[u8]| -> Vec<(usize, usize)> {
        let cells = (0..rows.len()).flat_map(|row| (0..columns).map(move |column| (row, column)));
        cells.filter(|&at| symbols.contains(&symbol(at))).collect()
    };

    let player = match find(b"@+")[..] {
        [player] => player,
        [] => return fault(0, "this level has no player; mark one with `@`"),
        [_, (row, _), ..] => {
            return fault(row, "a second player; keep one, or put a blank line between levels");
        }
    };
    let (boxes, targets) = (find(b"$*"), find(b".*+"));
    if boxes.is_empty() || boxes.len() != targets.len() {
        let counts = format!("{} and {}", boxes.len(), targets.len());
        let rule = "a level needs as many boxes (`$`) as targets (`.`), and at least one";
        return fault(0, &format!("{rule}; this one has {counts}"));
    }

    // What the player could reach if boxes were no obstacle is the room; the rest is wall.
    let mut inside = vec![vec![false; columns]; rows.len()];
    let mut frontier = vec![player];
    while let Some((row, column)) = frontier.pop() {
        if inside[row][column] || symbol((row, column)) == b'#' {
            continue;
        }
        if row == 0 || column == 0 || row + 1 == rows.len() || column + 1 >= rows[row].len() {
            return fault(row, "the player can walk out of the level here; close it with `#`");
        }
        inside[row][column] = true;
        frontier.extend(Direction::ALL.map(|direction| {
            let (down, right) = direction.offset();
            ((row as i32 + down) as usize, (column as i32 + right) as usize)
        }));
    }
    let is_inside = |&(row, column): &(usize, usize)| inside[row][column];
    if let Some(&(row, _)) = find(b"$.").iter().find(|at| !is_inside(at)) {
        return fault(row, "a box or target here is walled off from the player; open a way to it");
    }
    if find(b"$").is_empty() {
        return fault(0, "this level is already solved; move a box off its target");
    }

    // Without its indentation, so that a level's content does not depend on it.
    let indent = find(b"#").iter().map(|&(_, column)| column).min().unwrap_or(0);
    let columns = columns - indent;
    let index = |(row, column): (usize, usize)| row * columns + column - indent;
    let mut tiles = vec![Tile::Wall; rows.len() * columns];
    for at in find(b" -_@+$*.").into_iter().filter(is_inside) {
        tiles[index(at)] = if b".*+".contains(&symbol(at)) { Tile::Target } else { Tile::Floor };
    }
    let boxes = boxes.into_iter().filter(is_inside).map(|at| index(at) as Cell).collect();
    let position = Position { player: index(player) as Cell, boxes };
    Ok(Level { room: Room { columns, tiles }, position })
}
