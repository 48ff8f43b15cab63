//! RAGEN's level generator: carve a room by a random walk, put the boxes on their targets, and
//! pull them away. A level made by playing backwards can always be solved.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hasher};

use core_compute::Stream;
use rand::RngExt;

use super::board::{Cell, Level, Position, Room, Tile};
use crate::Error;
use crate::grid::Direction;

/// A cell of the largest room fits in a byte, and a position in [`Pulled::key`].
pub(super) const MAX_SIZE: usize = 16;
pub(super) const MAX_BOXES: usize = 8;

/// Positions that the backward search visits in one room.
const SEARCH_POSITIONS: usize = 300_000;
/// Rooms and positions that one level may cost before the settings are declared hopeless.
const PATIENCE: usize = 50 * SEARCH_POSITIONS;

/// The neighbours that one step of the walk carves, besides its own cell.
const BRUSHES: [&[(i32, i32)]; 5] = [
    &[(0, -1), (0, 1)],
    &[(-1, 0), (1, 0)],
    &[(0, -1), (1, 0)],
    &[(0, -1), (1, -1), (1, 0)],
    &[(0, 1), (1, 0)],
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
        let mut seen = Seen::with_capacity_and_hasher(256, BuildHasherDefault::new());
        let mut spent = 0;
        while spent < PATIENCE {
            let mut room = self.carve(stream);
            spent += room.tiles.len();
            let Some(start) = self.furnish(&mut room, stream).filter(|_| wanted(&room)) else {
                continue;
            };
            seen.clear();
            let best = self.pull(&room, start, &mut seen);
            spent += seen.len();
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
        let interior = 1..=size - 2;
        let mut tiles = vec![Tile::Wall; self.size * self.size];
        let mut heading = choose(&Direction::ALL, stream).offset();
        let (mut row, mut column) = (stream.random_range(1..size), stream.random_range(1..size));
        for _ in 0..17 * 2 * size / 10 {
            if stream.random_bool(0.35) {
                heading = choose(&Direction::ALL, stream).offset();
            }
            row = (row + heading.0).clamp(1, size - 2);
            column = (column + heading.1).clamp(1, size - 2);
            for (down, right) in choose(&BRUSHES, stream).iter().chain(&[(0, 0)]) {
                let (row, column) = (row + down, column + right);
                if interior.contains(&row) && interior.contains(&column) {
                    tiles[(row * size + column) as usize] = Tile::Floor;
                }
            }
        }
        Room { columns: self.size, tiles }
    }

    /// Places the player and the targets, with a box on each target.
    fn furnish(&self, room: &mut Room, stream: &mut Stream) -> Option<Pulled> {
        let mut floor: Vec<Cell> = room.cells(Tile::Floor).collect();
        if floor.len() <= self.boxes + 1 {
            return None;
        }
        let mut take = || floor.swap_remove(stream.random_range(0..floor.len() as u32) as usize);
        let mut start = Pulled { player: take(), ..Pulled::default() };
        for cell in &mut start.boxes[..self.boxes] {
            *cell = take();
            room.tiles[usize::from(*cell)] = Tile::Target;
        }
        Some(start)
    }

    /// Searches backwards, depth first, for the first position with the best score: the times
    /// that the pulled box changed, by the boxes' displacement. Returns it with its displacement.
    fn pull(&self, room: &Room, start: Pulled, seen: &mut Seen) -> Option<(Position, u32)> {
        let count = self.boxes;
        let (mut best, mut best_score) = (None, 0);
        let mut stack = vec![start];
        while let Some(now) = stack.pop().filter(|_| seen.len() < SEARCH_POSITIONS) {
            if !seen.insert(now.key(count)) {
                continue;
            }
            let boxes = &now.boxes[..count];
            if !boxes.iter().chain([&now.player]).any(|&cell| room.is_target(cell)) {
                let pairs = boxes.iter().zip(&start.boxes);
                let displacement: u32 = pairs.map(|(&at, &home)| room.manhattan(at, home)).sum();
                if now.swaps * displacement > best_score {
                    best_score = now.swaps * displacement;
                    best = Some((now, displacement));
                }
            }
            if now.moves as usize + 2 >= self.search_depth {
                continue;
            }
            for direction in Direction::ALL.into_iter().rev() {
                let player = room.next(now.player, direction);
                if room.is_wall(player) || boxes.contains(&player) {
                    continue;
                }
                let mut next = Pulled { player, moves: now.moves + 1, ..now };
                let behind = room.next(now.player, direction.opposite());
                if let Some(index) = boxes.iter().position(|&cell| cell == behind) {
                    next.boxes[index] = now.player;
                    next.swaps += u32::from(now.last_box != Some(index as u8));
                    next.last_box = Some(index as u8);
                }
                stack.push(next);
            }
        }
        best.map(|(best, displacement)| {
            let mut boxes = best.boxes[..count].to_vec();
            boxes.sort_unstable();
            (Position { player: best.player, boxes }, displacement)
        })
    }
}

/// Walks the player one to three steps, so that the first push is not always at hand.
fn wander(room: &Room, position: &mut Position, stream: &mut Stream) {
    let mut visited = vec![position.player];
    for _ in 0..3 {
        let free: Vec<Cell> = (Direction::ALL.iter())
            .map(|&direction| room.next(position.player, direction))
            .filter(|&cell| room.tile(cell) == Tile::Floor && !position.has_box(cell))
            .filter(|cell| !visited.contains(cell))
            .collect();
        if free.is_empty() {
            return;
        }
        position.player = choose(&free, stream);
        visited.push(position.player);
        if stream.random_bool(0.5) {
            return;
        }
    }
}

fn choose<T: Copy>(items: &[T], stream: &mut Stream) -> T {
    items[stream.random_range(0..items.len() as u32) as usize]
}

/// A position of the backward search. Boxes keep their order, to be measured from their own targets.
#[derive(Clone, Copy, Default)]
struct Pulled {
    player: Cell,
    boxes: [Cell; MAX_BOXES],
    last_box: Option<u8>,
    swaps: u32,
    moves: u32,
}

impl Pulled {
    /// Equal for positions that look the same.
    fn key(mut self, count: usize) -> u128 {
        let boxes = &mut self.boxes[..count];
        boxes.sort_unstable();
        boxes.iter().fold(self.player.into(), |key, &cell| key << 8 | u128::from(cell))
    }
}

type Seen = HashSet<u128, BuildHasherDefault<KeyHasher>>;

/// One folded multiplication a word. The search does little besides hashing, and its keys are
/// our own, so SipHash would buy nothing.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0 {
            let product = u128::from(self.0 ^ u64::from_ne_bytes(*word)) * 0x9e37_79b9_7f4a_7c15;
            self.0 = (product >> 64) as u64 ^ product as u64;
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
