//! Sudoku's rule, and puzzles that have exactly one solution.

use core_compute::Stream;
use rand::seq::SliceRandom;

use crate::split::Problem;
use crate::{Error, Seed};

/// Full grids that one draw may try before the settings are declared hopeless.
const PATIENCE: usize = 1_000;

/// Digits by `row * size + column`, with 0 for a blank.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Board {
    pub size: usize,
    pub digits: Vec<u8>,
}

impl Board {
    /// The rows and the columns of a block.
    pub(super) fn block(&self) -> (usize, usize) {
        (self.size.isqrt(), self.size / self.size.isqrt())
    }

    /// The digits that no other cell of this one's row, column or block has, as bits.
    pub(super) fn allowed(&self, cell: usize) -> u16 {
        let (size, (high, wide)) = (self.size, self.block());
        let (row, column) = (cell / size, cell % size);
        let corner = (row - row % high) * size + column - column % wide;
        let in_block = (0..high).flat_map(|i| (0..wide).map(move |j| corner + i * size + j));
        let in_line = (0..size).flat_map(|i| [row * size + i, i * size + column]);
        let peers = in_line.chain(in_block).filter(|&peer| peer != cell);
        peers.fold((2 << size) - 2, |allowed, peer| allowed & !(1 << self.digits[peer]))
    }

    pub(super) fn blanks(&self) -> impl Iterator<Item = usize> {
        (0..self.digits.len()).filter(|&cell| self.digits[cell] == 0)
    }

    /// The blank that allows the fewest digits.
    pub(super) fn easiest(&self) -> Option<usize> {
        self.blanks().min_by_key(|&cell| self.allowed(cell).count_ones())
    }

    /// Fills every blank by backtracking, in random order. If that cannot be done, changes nothing.
    fn complete(&mut self, stream: &mut Stream) -> bool {
        self.easiest().is_none_or(|cell| self.complete_from(cell, self.allowed(cell), stream))
    }

    fn complete_from(&mut self, cell: usize, allowed: u16, stream: &mut Stream) -> bool {
        let mut digits: Vec<u8> = (1..=9).filter(|digit| allowed >> digit & 1 == 1).collect();
        digits.shuffle(stream);
        for digit in digits {
            self.digits[cell] = digit;
            if self.complete(stream) {
                return true;
            }
        }
        self.digits[cell] = 0;
        false
    }

    /// Rows of digits and dots, with lines between the blocks.
    pub(super) fn render(&self) -> String {
        let (high, wide) = self.block();
        let symbol = |&digit: &u8| if digit == 0 { ".".into() } else { digit.to_string() };
        let part = |digits: &[u8]| digits.iter().map(symbol).collect::<Vec<_>>().join(" ");
        let row = |digits: &[u8]| digits.chunks(wide).map(part).collect::<Vec<_>>().join(" | ");
        let band = |digits: &[u8]| digits.chunks(self.size).map(row).collect::<Vec<_>>().join("\n");
        let rule = vec!["-".repeat(2 * wide - 1); self.size / wide].join("-+-");
        self.digits
            .chunks(high * self.size)
            .map(band)
            .collect::<Vec<_>>()
            .join(&format!("\n{rule}\n"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Puzzle {
    pub given: Board,
    pub solution: Board,
}

impl Puzzle {
    /// Fills a grid at random, then blanks cells for as long as no second solution appears.
    pub(super) fn draw(
        size: usize,
        blanks: usize,
        stream: &mut Stream,
        wanted: &dyn Fn(u64) -> bool,
    ) -> Result<Self, Error> {
        for _ in 0..PATIENCE {
            let mut solution = Board { size, digits: vec![0; size * size] };
            solution.complete(stream);
            let mut puzzle = Self { given: solution.clone(), solution };
            if !wanted(puzzle.family()) {
                continue;
            }
            let mut cells: Vec<usize> = (0..size * size).collect();
            cells.shuffle(stream);
            let blanked = cells.into_iter().filter(|&cell| puzzle.try_blanking(cell, stream));
            if blanked.take(blanks).count() == blanks {
                return Ok(puzzle);
            }
        }
        Err(Error::setting(
            "blanks",
            format!("is {blanks}, and no such puzzle was found; lower it"),
        ))
    }

    /// The solution stays unique unless another digit in this cell also leads to one.
    fn try_blanking(&mut self, cell: usize, stream: &mut Stream) -> bool {
        let others = self.given.allowed(cell) & !(1 << self.given.digits[cell]);
        let stays_unique = !self.given.clone().complete_from(cell, others, stream);
        if stays_unique {
            self.given.digits[cell] = 0;
        }
        stays_unique
    }
}

impl Problem for Puzzle {
    const KIND: &str = "sudoku";
    const NOUN: &str = "puzzle";

    fn family(&self) -> u64 {
        Seed::new(0).named(&self.solution.digits).bits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts by trying every digit in the first blank, and comparing it with every cell.
    fn solutions(board: &mut Board) -> usize {
        let Some(cell) = board.blanks().next() else { return 1 };
        let (size, (high, wide)) = (board.size, board.block());
        let units = |at: usize| [at / size, at % size, at / size / high * size + at % size / wide];
        let sees = |other: usize| units(cell).iter().zip(units(other)).any(|(&a, b)| a == b);
        let mut count = 0;
        for digit in 1..=size as u8 {
            if !(0..size * size).any(|other| board.digits[other] == digit && sees(other)) {
                board.digits[cell] = digit;
                count += solutions(board);
                board.digits[cell] = 0;
            }
        }
        count
    }

    #[test]
    fn a_puzzle_has_its_blanks_and_one_solution() {
        assert_eq!(solutions(&mut Board { size: 4, digits: vec![0; 16] }), 288);
        for (size, blanks) in [(4, 11), (6, 24), (9, 50)] {
            for seed in 0..8 {
                let mut stream = Seed::new(seed).stream();
                let mut given = Puzzle::draw(size, blanks, &mut stream, &|_| true).unwrap().given;
                assert_eq!((given.blanks().count(), solutions(&mut given)), (blanks, 1));
            }
        }
    }
}
