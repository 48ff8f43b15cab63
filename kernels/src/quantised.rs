//! Frozen weights in 4 or 8 bits.
//!
//! A matrix is read row after row, and cut into blocks of 64 weights. A block is packed into 32-bit
//! words. The first holds two bf16 scales, one for each half of the block. With `n` further words,
//! weight `i` has its code in word `i mod n`, from bit `bits · ⌊i / n⌋` on, so that neighbouring
//! weights unpack as one vector. A weight is `(code − 2^(bits − 1)) · scale`.

/// The weights in a block.
pub const BLOCK: usize = 64;

/// The bits of one weight's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bits {
    /// With the scales, 4.5 bits for each weight.
    Four = 4,
    /// With the scales, 8.5.
    Eight = 8,
}

impl Bits {
    /// The words of a packed block.
    pub const fn words(self) -> usize {
        1 + BLOCK * self as usize / 32
    }
}
