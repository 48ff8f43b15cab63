//! The generator's backward search: depth first from the solved position, with the player pulling
//! any box directly behind it.
//!
//! Most moves pull nothing. So each arrangement of the boxes keeps the set of cells where the
//! player is yet to stand: a walk then tests one bit, and only a pull looks anything up.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::board::{Cell, Position, Room, Tile};
use super::generate::MAX_BOXES;

/// Positions that the search visits in one room.
pub(super) const MAX_POSITIONS: usize = 300_000;

pub(super) struct Search<'a> {
    room: &'a Room,
    targets: &'a [Cell],
    /// Every cell that is not a wall.
    floor: Cells,
    /// For each arrangement of the boxes, its place in `unvisited`.
    arrangements: HashMap<Cells, u32, BuildHasherDefault<FoldHasher>>,
    unvisited: Vec<Cells>,
    visited: usize,
}

/// The boxes after some pulls.
#[derive(Clone, Copy)]
struct Pulled {
    /// In the order of their targets, since each is measured from its own.
    boxes: [u8; MAX_BOXES],
    taken: Cells,
    arrangement: u32,
    last_box: Option<u8>,
    /// The times that the pulled box has changed.
    swaps: u32,
    displacement: u32,
    /// Swaps times displacement, or 0 while a box covers a target.
    score: u32,
}

/// A position still to be visited.
#[derive(Clone, Copy)]
struct Node {
    player: u8,
    moves: u16,
    /// A place in the list of [`Pulled`].
    pulled: u32,
}

impl<'a> Search<'a> {
    pub(super) fn new(room: &'a Room, targets: &'a [Cell]) -> Self {
        let word = |tiles: &[Tile]| {
            tiles.iter().rev().fold(0, |word, &tile| word << 1 | u64::from(tile != Tile::Wall))
        };
        let mut floor = Cells::default();
        floor.0.iter_mut().zip(room.tiles.chunks(64)).for_each(|(bits, tiles)| *bits = word(tiles));
        let arrangements = HashMap::with_capacity_and_hasher(14, BuildHasherDefault::new());
        Self { room, targets, floor, arrangements, unvisited: Vec::with_capacity(14), visited: 0 }
    }

    pub(super) fn visited(&self) -> usize {
        self.visited
    }

    /// The first position with the best score within `depth - 2` moves, and its displacement.
    /// `None` if no position scores.
    pub(super) fn best(&mut self, player: Cell, depth: usize) -> Option<(Position, u32)> {
        let columns = self.room.columns as u8;
        // Right, left, down and up, so that they leave the stack in the opposite order.
        let steps = [1, 1u8.wrapping_neg(), columns, columns.wrapping_neg()];
        let (mut pulls, mut stack) = (Vec::with_capacity(14), Vec::with_capacity(64));
        pulls.push(self.solved());
        let start = Node { player: player as u8, moves: 0, pulled: 0 };
        stack.push(start);
        let (mut best, mut best_score) = (start, 0);

        while let Some(now) = stack.pop().filter(|_| self.visited < MAX_POSITIONS) {
            let Pulled { arrangement, score, .. } = pulls[now.pulled as usize];
            let unvisited = &mut self.unvisited[arrangement as usize];
            if !unvisited.has(now.player) {
                continue;
            }
            unvisited.toggle(now.player);
            self.visited += 1;
            if score > best_score && !self.room.is_target(now.player.into()) {
                (best, best_score) = (now, score);
            }
            if usize::from(now.moves) + 2 >= depth {
                continue;
            }
            for step in steps {
                let (player, behind) =
                    (now.player.wrapping_add(step), now.player.wrapping_sub(step));
                let mut next = Node { player, moves: now.moves + 1, ..now };
                let (before, mut arrangement) = (&pulls[now.pulled as usize], arrangement);
                if before.taken.has(behind) & self.floor.has(player) {
                    let after = self.pull(before, behind, now.player);
                    (next.pulled, arrangement) = (pulls.len() as u32, after.arrangement);
                    pulls.push(after);
                }
                // Pushed and taken back, since a branch on this would be a coin toss.
                let is_new = self.unvisited[arrangement as usize].has(player);
                stack.push(next);
                stack.truncate(stack.len() - usize::from(!is_new));
            }
        }
        let Pulled { boxes, displacement, .. } = &pulls[best.pulled as usize];
        (best_score > 0).then(|| {
            let mut boxes: Vec<Cell> =
                boxes[..self.targets.len()].iter().map(|&b| b.into()).collect();
            boxes.sort_unstable();
            (Position { player: best.player.into(), boxes }, *displacement)
        })
    }

    fn solved(&mut self) -> Pulled {
        let (mut boxes, mut taken) = ([0; MAX_BOXES], Cells::default());
        for (cell, &target) in boxes.iter_mut().zip(self.targets) {
            *cell = target as u8;
            taken.toggle(*cell);
        }
        let arrangement = self.arrangement(taken);
        Pulled { boxes, taken, arrangement, last_box: None, swaps: 0, displacement: 0, score: 0 }
    }

    fn pull(&mut self, before: &Pulled, from: u8, to: u8) -> Pulled {
        let Pulled { mut boxes, mut taken, .. } = *before;
        let (mut last_box, mut displacement, mut covers) = (None, 0, false);
        for (index, (cell, &target)) in boxes.iter_mut().zip(self.targets).enumerate() {
            if *cell == from {
                (*cell, last_box) = (to, Some(index as u8));
            }
            displacement += self.room.manhattan((*cell).into(), target);
            covers |= self.room.is_target((*cell).into());
        }
        taken.toggle(from);
        taken.toggle(to);
        let swaps = before.swaps + u32::from(last_box != before.last_box);
        let (arrangement, score) =
            (self.arrangement(taken), u32::from(!covers) * swaps * displacement);
        Pulled { boxes, taken, arrangement, last_box, swaps, displacement, score }
    }

    fn arrangement(&mut self, taken: Cells) -> u32 {
        *self.arrangements.entry(taken).or_insert_with(|| {
            self.unvisited.push(Cells(std::array::from_fn(|i| self.floor.0[i] & !taken.0[i])));
            self.unvisited.len() as u32 - 1
        })
    }
}

/// A set of the cells of a generated room.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Cells([u64; 4]);

impl Cells {
    fn has(&self, cell: u8) -> bool {
        self.0[usize::from(cell / 64)] >> (cell % 64) & 1 == 1
    }

    fn toggle(&mut self, cell: u8) {
        self.0[usize::from(cell / 64)] ^= 1 << (cell % 64);
    }
}

/// One folded multiplication a word. The keys are our own, so SipHash would buy nothing.
#[derive(Default)]
struct FoldHasher(u64);

impl Hasher for FoldHasher {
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Seed;
    use crate::grid::Direction;
    use crate::sokoban::generate::Generator;
    use crate::sokoban::pull_one;

    /// The same search by plain recursion over whole positions.
    struct Slow<'a> {
        room: &'a Room,
        targets: &'a [Cell],
        seen: HashSet<Position>,
        best: Option<(Position, u32)>,
        best_score: u32,
    }

    impl Slow<'_> {
        /// `pulled` lists the box of each pull so far.
        fn visit(&mut self, player: Cell, boxes: &[Cell], pulled: &[usize], moves_left: usize) {
            let room = self.room;
            let mut position = Position { player, boxes: boxes.into() };
            position.boxes.sort_unstable();
            if !self.seen.insert(position.clone()) {
                return;
            }
            let displacement = boxes.iter().zip(self.targets).map(|(&a, &b)| room.manhattan(a, b));
            let displacement: u32 = displacement.sum();
            let score = pulled.chunk_by(|a, b| a == b).count() as u32 * displacement;
            if score > self.best_score && !boxes.iter().chain([&player]).any(|&c| room.is_target(c))
            {
                (self.best, self.best_score) = (Some((position, displacement)), score);
            }
            for direction in Direction::ALL {
                let (to, behind) =
                    (room.next(player, direction), room.next(player, direction.opposite()));
                if moves_left == 0 || room.is_wall(to) || boxes.contains(&to) {
                    continue;
                }
                let (mut boxes, mut pulled) = (boxes.to_vec(), pulled.to_vec());
                if let Some(index) = boxes.iter().position(|&cell| cell == behind) {
                    boxes[index] = player;
                    pulled.push(index);
                }
                self.visit(to, &boxes, &pulled, moves_left - 1);
            }
        }
    }

    #[test]
    fn both_searches_find_what_plain_recursion_finds() {
        let one_box = [(5, 1, 3), (6, 1, 6), (6, 1, 300), (8, 1, 12), (8, 1, 300), (16, 1, 300)];
        let variants = one_box.into_iter().chain([(6, 3, 300), (8, 2, 10), (16, 4, 12)]);
        let mut scored = 0;
        for (size, boxes, search_depth) in variants {
            for seed in 0..100 {
                let generator = Generator { size, boxes, search_depth };
                let room = generator.draw(&mut Seed::new(seed).stream(), |_| true).unwrap().room;
                let targets: Vec<_> = room.cells(Tile::Target).collect();
                let player = room.cells(Tile::Floor).last().unwrap();
                let seen = HashSet::new();
                let mut slow =
                    Slow { room: &room, targets: &targets, seen, best: None, best_score: 0 };
                slow.visit(player, &targets, &[], search_depth - 2);
                let mut search = Search::new(&room, &targets);
                assert_eq!(search.best(player, search_depth), slow.best, "{generator:?}, {seed}");
                assert_eq!(search.visited(), slow.seen.len(), "{generator:?}, {seed}");
                if pull_one::fits(&room, boxes) {
                    let best = pull_one::best(&room, targets[0], player, search_depth);
                    assert_eq!(best, slow.best, "{generator:?}, {seed}");
                }
                scored += usize::from(slow.best.is_some());
            }
        }
        assert!((450..900).contains(&scored), "{scored}");
    }
}
