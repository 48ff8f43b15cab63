//! The solver: A* from push to push, where a push costs the walk that leads to it plus one.
//!
//! The estimate is each box's pushes to the nearest target in an empty room. It never overstates,
//! so the first pass finds the fewest moves. When that pass outgrows its budget, a second one
//! weights the estimate and takes whatever plan it finds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::board::{Cell, Level, Position, Room, Tile};
use crate::grid::Direction;

/// Bytes of positions that a pass may store, and cells that it may walk.
const MEMORY: usize = 48 << 20;
const WORK: usize = 40_000_000;
/// What a stored position costs besides its boxes: its node, its queue entry and its closed copy.
const POSITION_BYTES: usize = 160;
const GREEDY_WEIGHT: u32 = 12;

const UNREACHABLE: u32 = u32::MAX;

/// A plan that solves the level. `None` if there is none, or if the search gave up.
pub(super) fn solve(level: &Level) -> Option<Vec<Direction>> {
    let pushes = pushes_to_target(&level.room);
    search(level, &pushes, 1)
        .or_else(|OverBudget| search(level, &pushes, GREEDY_WEIGHT))
        .unwrap_or(None)
}

struct OverBudget;

struct Node {
    position: Position,
    moves: u32,
    /// The node before, and the push that led here from it.
    origin: Option<(usize, Direction)>,
}

fn search(
    level: &Level,
    pushes: &[u32],
    weight: u32,
) -> Result<Option<Vec<Direction>>, OverBudget> {
    let room = &level.room;
    let estimate = |position: &Position| {
        position.boxes.iter().fold(0, |sum: u32, &cell| sum.saturating_add(pushes[cell as usize]))
    };
    if estimate(&level.position) == UNREACHABLE {
        return Ok(None);
    }
    let max_nodes = MEMORY / (POSITION_BYTES + 2 * size_of_val(&level.position.boxes[..]));
    let mut nodes = vec![Node { position: level.position.clone(), moves: 0, origin: None }];
    let mut open = BinaryHeap::from([Reverse((0, estimate(&level.position), 0))]);
    let mut closed = HashSet::new();
    let mut walks = Walks::new(room);
    let mut work = 0;

    while let Some(Reverse((_, remaining, index))) = open.pop() {
        if remaining == 0 {
            return Ok(Some(retrace(room, &nodes, index)));
        }
        let (position, moves) = (nodes[index].position.clone(), nodes[index].moves);
        work += walks.explore(room, &position);
        if work > WORK || nodes.len() > max_nodes {
            return Err(OverBudget);
        }
        // Where the player stands within the reachable area matters only to the count of moves.
        let player = if weight == 1 { position.player } else { walks.first_cell() };
        if !closed.insert(Position { player, ..position.clone() }) {
            continue;
        }
        for &from in &position.boxes {
            for direction in Direction::ALL {
                let walk = walks.steps(room.next(from, direction.opposite()));
                let to = room.next(from, direction);
                let is_dead = pushes[usize::from(to)] == UNREACHABLE;
                if walk == UNREACHABLE || is_dead || position.has_box(to) {
                    continue;
                }
                let mut next = position.clone();
                next.push(from, to);
                if is_frozen(room, &next, to) || closed.contains(&next) {
                    continue;
                }
                let (moves, remaining) = (moves + walk + 1, estimate(&next));
                let priority = u64::from(moves) + u64::from(weight) * u64::from(remaining);
                open.push(Reverse((priority, remaining, nodes.len())));
                nodes.push(Node { position: next, moves, origin: Some((index, direction)) });
            }
        }
    }
    Ok(None)
}

/// For each cell, the pushes that take a box from there to a target in an empty room.
fn pushes_to_target(room: &Room) -> Vec<u32> {
    let mut pushes = vec![UNREACHABLE; room.tiles.len()];
    let mut queue: Vec<Cell> = room.cells(Tile::Target).collect();
    queue.iter().for_each(|&target| pushes[usize::from(target)] = 0);
    let mut done = 0;
    while let Some(&cell) = queue.get(done) {
        done += 1;
        for direction in Direction::ALL {
            let from = room.next(cell, direction);
            let can_push = !room.is_wall(from) && !room.is_wall(room.next(from, direction));
            if can_push && pushes[usize::from(from)] == UNREACHABLE {
                pushes[usize::from(from)] = pushes[usize::from(cell)] + 1;
                queue.push(from);
            }
        }
    }
    pushes
}

/// Whether the box at `cell` completes a 2×2 block of boxes and walls, none of which can ever
/// move, with a box off its target.
fn is_frozen(room: &Room, position: &Position, cell: Cell) -> bool {
    use Direction::{Down, Left, Right, Up};
    [(Up, Left), (Up, Right), (Down, Left), (Down, Right)].into_iter().any(|(along, across)| {
        let (a, b) = (room.next(cell, along), room.next(cell, across));
        let block = [cell, a, b, room.next(a, across)];
        block.iter().all(|&cell| room.is_wall(cell) || position.has_box(cell))
            && block.iter().any(|&cell| room.tile(cell) == Tile::Floor)
    })
}

/// Spells out the walks between the pushes that lead to a node.
fn retrace(room: &Room, nodes: &[Node], mut index: usize) -> Vec<Direction> {
    let mut walks = Walks::new(room);
    let mut plan = Vec::new();
    while let Some((before, push)) = nodes[index].origin {
        plan.push(push);
        walks.explore(room, &nodes[before].position);
        let mut cell = room.next(nodes[index].position.player, push.opposite());
        while let Some(direction) = walks.last_step(room, cell) {
            plan.push(direction);
            cell = room.next(cell, direction.opposite());
        }
        index = before;
    }
    plan.reverse();
    plan
}

/// The player's shortest walks that push nothing. The buffers are reused from position to position.
struct Walks {
    steps: Vec<u32>,
    reached: Vec<Cell>,
}

impl Walks {
    fn new(room: &Room) -> Self {
        Self { steps: vec![UNREACHABLE; room.tiles.len()], reached: Vec::new() }
    }

    /// Returns how many cells were reached.
    fn explore(&mut self, room: &Room, position: &Position) -> usize {
        self.reached.drain(..).for_each(|cell| self.steps[usize::from(cell)] = UNREACHABLE);
        self.steps[usize::from(position.player)] = 0;
        self.reached.push(position.player);
        let mut done = 0;
        while let Some(&cell) = self.reached.get(done) {
            done += 1;
            for next in Direction::ALL.map(|direction| room.next(cell, direction)) {
                if self.steps(next) == UNREACHABLE && !room.is_wall(next) && !position.has_box(next)
                {
                    self.steps[usize::from(next)] = self.steps(cell) + 1;
                    self.reached.push(next);
                }
            }
        }
        done
    }

    fn steps(&self, cell: Cell) -> u32 {
        self.steps[usize::from(cell)]
    }

    fn first_cell(&self) -> Cell {
        self.reached.iter().copied().min().unwrap_or_default()
    }

    /// The last step of a shortest walk to a reached cell. `None` at the start.
    fn last_step(&self, room: &Room, cell: Cell) -> Option<Direction> {
        let mut directions = Direction::ALL.into_iter();
        directions.find(|step| self.steps(room.next(cell, step.opposite())) < self.steps(cell))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::Seed;
    use crate::sokoban::generate::Generator;

    /// Breadth-first search over single moves, with no pruning.
    fn fewest_moves(start: &Level) -> Option<usize> {
        let mut seen = HashSet::from([start.position.clone()]);
        let mut queue = VecDeque::from([(start.clone(), 0)]);
        while let Some((level, moves)) = queue.pop_front() {
            if level.is_solved() {
                return Some(moves);
            }
            for direction in Direction::ALL {
                let mut next = level.clone();
                next.play(direction);
                if seen.insert(next.position.clone()) {
                    queue.push_back((next, moves + 1));
                }
            }
        }
        None
    }

    #[test]
    fn plans_are_as_short_as_exhaustive_search_finds() {
        let (mut solvable, mut lost) = (0, 0);
        for seed in 0..300 {
            let mut stream = Seed::new(seed).stream();
            let generator = Generator { size: 6, boxes: 1 + seed as usize % 3, search_depth: 40 };
            let mut level = generator.draw(&mut stream, |_| true).unwrap();
            // A few arbitrary moves make some levels unsolvable.
            for index in 0..seed % 12 {
                level.play(Direction::ALL[Seed::new(seed).at(index).bits() as usize % 4]);
            }
            let plan = solve(&level);
            assert_eq!(plan.as_ref().map(Vec::len), fewest_moves(&level), "seed {seed}");
            let greedy = search(&level, &pushes_to_target(&level.room), GREEDY_WEIGHT);
            let greedy = greedy.ok().flatten();
            assert_eq!(greedy.is_some(), plan.is_some(), "seed {seed}");
            *if plan.is_some() { &mut solvable } else { &mut lost } += 1;
            for plan in plan.into_iter().chain(greedy) {
                let mut replay = level.clone();
                plan.into_iter().for_each(|direction| _ = replay.play(direction));
                assert!(replay.is_solved(), "seed {seed}");
            }
        }
        assert!(solvable > 100 && lost > 10, "{solvable} solvable, {lost} lost");
    }
}
