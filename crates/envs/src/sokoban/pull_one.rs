//! The backward search for RAGEN's usual level: one box, in a room whose cells fit in a word.
//!
//! With one box the score is its distance from the target, so the search can stop as soon as no
//! cell further out is left for the box to reach.

use super::board::{Cell, Position, Room, Tile};

/// Whether [`best`] applies to a generated room, which is square.
pub(super) fn fits(room: &Room, boxes: usize) -> bool {
    boxes == 1 && room.tiles.len() <= 64
}

/// What [`Search::best`](super::pull::Search::best) finds. Sets of cells are bits.
pub(super) fn best(
    room: &Room,
    target: Cell,
    start: Cell,
    depth: usize,
) -> Option<(Position, u32)> {
    let columns = room.columns as u32;
    let bit = |cell: u32| 1u64 << (cell % 64);
    let floor =
        room.tiles.iter().rev().fold(0, |set, &tile| set << 1 | u64::from(tile != Tile::Wall));
    let interior =
        (1..columns - 1).fold(0, |set, row| set | (bit(columns - 1) - 2) << (row * columns));
    let target = u32::from(target);

    // `near` is within `distance` of the target, and `far` is the rest of where the box might go.
    let (mut near, mut distance) = (bit(target), 0);
    let mut far = reach(near, floor, columns) & !near;
    // By the box's cell, where the player is yet to stand.
    let mut unvisited = [floor; 64];
    let (mut best, mut forks) = (None, Vec::with_capacity(64));
    let (mut player, mut cell, mut moves) = (u32::from(start), target, 0);

    while far != 0 {
        unvisited[cell as usize % 64] &= !(bit(player) | bit(cell));
        if (far & bit(cell) != 0) & (player != target) {
            while near & bit(cell) == 0 {
                near |= interior & (near << 1 | near >> 1 | near << columns | near >> columns);
                distance += 1;
            }
            (far, best) = (far & !near, Some((player, cell)));
        }
        let upright = bit(player - columns) | bit(player + columns);
        let around = upright | bit(player - 1) | bit(player + 1);
        let away = around & bit((2 * player).wrapping_sub(cell));
        let walks = unvisited[cell as usize % 64] & around & !away;
        let ways = walks | unvisited[player as usize % 64] & away;
        if ways == 0 || moves + 2 >= depth {
            let Some(fork) = forks.pop() else { break };
            (player, cell, moves) = fork;
            continue;
        }
        // The first of up, down, left and right. This position is kept if it has other ways: by
        // pushing and taking back, since a branch on that would be a coin toss.
        let to = if ways & upright != 0 { ways & upright } else { ways }.trailing_zeros();
        forks.push((player, cell, moves));
        forks.truncate(forks.len() - usize::from(ways == bit(to)));
        (player, cell, moves) = (to, if away == bit(to) { player } else { cell }, moves + 1);
    }
    best.map(|(player, cell)| {
        (Position { player: player as Cell, boxes: vec![cell as Cell] }, distance)
    })
}

/// Where a box could be pulled if the player could always get around it.
fn reach(mut cells: u64, floor: u64, columns: u32) -> u64 {
    loop {
        let pulled = |by: u32| floor & (cells << by & floor >> by | cells >> by & floor << by);
        let more = cells | pulled(1) | pulled(columns);
        if more == cells {
            return cells;
        }
        cells = more;
    }
}
