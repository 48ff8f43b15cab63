//! RAGEN's level generator: carve a room by a random walk, put the boxes on their targets, and
//! pull them away. A level made by playing backwards can always be solved.

use core_compute::Stream;
use rand::RngExt;

use super::board::{Cell, Level, Position, Room, Tile};
use super::pull::{MAX_POSITIONS, Search};
use super::pull_one;
use crate::Error;
use crate::grid::Direction;

/// A cell of the largest room fits in a byte.
pub(super) const MAX_SIZE: usize = 16;
pub(super) const MAX_BOXES: usize = 8;

/// Rooms and positions that one level may cost before the settings are declared hopeless.
const PATIENCE: usize = 50 * MAX_POSITIONS;

/// The neighbours that one step of the walk carves, besides its own cell. That cell pads them to
/// one length, which spares a branch that cannot be predicted.
const BRUSHES: [[(i32, i32); 3]; 5] = [
    [(0, -1), (0, 1), (0, 0)],
    [(-1, 0), (1, 0), (0, 0)],
    [(0, -1), (1, 0), (0, 0)],
    [(0, -1), (1, -1), (1, 0)],
    [(0, 1), (1, 0), (0, 0)],
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Generator {
    pub size: usize,
    pub boxes: usize,
    pub search_depth: usize,
}

impl Generator {
    /// Draws rooms until one is `wanted` and makes a level.
    pub(super) fn draw(
        &self,
        stream: &mut Stream,
        wanted: impl Fn(&Room) -> bool,
    ) -> Result<Level, Error> {
        let mut spent = 0;
        while spent < PATIENCE {
            let mut room = self.carve(stream);
            spent += room.tiles.len();
            let Some((player, targets)) = self.furnish(&mut room, stream).filter(|_| wanted(&room))
            else {
                continue;
            };
            let best = if pull_one::fits(&room, self.boxes) {
                pull_one::best(&room, targets[0], player, self.search_depth)
            } else {
                let mut search = Search::new(&room, &targets[..self.boxes]);
                let best = search.best(player, self.search_depth);
                spent += search.visited();
                best
            };
            if let Some((mut position, displacement)) = best {
                if stream.random_bool(if displacement == 1 { 0.8 } else { 0.5 }) {
                    wander(&room, &mut position, stream);
                }
                return Ok(Level { room, position });
            }
        }
        let Self { size, boxes, search_depth } = self;
        let problem = format!(
            "is {boxes}, and no such level was found in a room of size {size} at search depth \
             {search_depth}; use fewer boxes, or raise `size` or `search_depth`"
        );
        Err(Error::setting("boxes", problem))
    }

    fn carve(&self, stream: &mut Stream) -> Room {
        let size = self.size as i32;
        // As bytes, which wrap around and need no check of bounds.
        let brushes = BRUSHES.map(|brush| brush.map(|(down, right)| (down * size + right) as u8));
        let headings = Direction::ALL.map(Direction::offset);
        let mut tiles = [Tile::Wall; MAX_SIZE * MAX_SIZE];
        let mut heading = choose(&headings, stream);
        let (mut row, mut column) = (stream.random_range(1..size), stream.random_range(1..size));
        for _ in 0..17 * 2 * size / 10 {
            if stream.random_bool(0.35) {
                heading = choose(&headings, stream);
            }
            row = (row + heading.0).min(size - 2).max(1);
            column = (column + heading.1).min(size - 2).max(1);
            let (cell, [a, b, c]) = ((row * size + column) as u8, choose(&brushes, stream));
            for offset in [0, a, b, c] {
                tiles[usize::from(cell.wrapping_add(offset))] = Tile::Floor;
            }
        }
        let (size, last) = (self.size, self.size - 1);
        for i in 0..size {
            for border in [i, last * size + i, i * size, i * size + last] {
                tiles[border] = Tile::Wall;
            }
        }
        Room { columns: size, tiles: tiles[..size * size].into() }
    }

    /// Chooses the player's cell and the targets, and marks the targets in the room.
    fn furnish(&self, room: &mut Room, stream: &mut Stream) -> Option<(Cell, [Cell; MAX_BOXES])> {
        let (mut floor, mut count) = ([0; MAX_SIZE * MAX_SIZE], 0);
        for (cell, &tile) in room.tiles.iter().enumerate() {
            floor[count] = cell as u8;
            count += usize::from(tile == Tile::Floor);
        }
        if count <= self.boxes + 1 {
            return None;
        }
        let mut take = || {
            let index = stream.random_range(0..count as u32) as usize;
            count -= 1;
            floor.swap(index, count);
            Cell::from(floor[count])
        };
        let (player, mut targets) = (take(), [0; MAX_BOXES]);
        for cell in &mut targets[..self.boxes] {
            *cell = take();
            room.tiles[usize::from(*cell)] = Tile::Target;
        }
        Some((player, targets))
    }
}

/// Walks the player one to three steps, so that the first push is not always at hand.
fn wander(room: &Room, position: &mut Position, stream: &mut Stream) {
    // So short a walk can revisit only the cell that it has just left.
    let mut left = position.player;
    for _ in 0..3 {
        let (mut free, mut count) = ([0; 4], 0);
        for cell in Direction::ALL.map(|direction| room.next(position.player, direction)) {
            free[count] = cell;
            let is_free = (room.tile(cell) == Tile::Floor) & !position.has_box(cell);
            count += usize::from(is_free & (cell != left));
        }
        if count == 0 {
            return;
        }
        left = std::mem::replace(&mut position.player, choose(&free[..count], stream));
        if stream.random_bool(0.5) {
            return;
        }
    }
}

#[inline(always)]
fn choose<T: Copy>(items: &[T], stream: &mut Stream) -> T {
    items[stream.random_range(0..items.len() as u32) as usize]
}
