//! Matrix products, in f32 or with bf16 factors and f32 sums.
//!
//! One factor is *spread*: its elements are broadcast from where they lie. The other is packed into
//! panels, and vectors run across those. In `x Wᵀ` the weights are the spread factor, so they are
//! read once and never copied, which is what decoding needs.
//!
//! Shapes that do not agree are a bug, and panic.

mod blocks;
pub(super) mod instruction;
mod pack;
#[cfg(test)]
mod tests;
pub(super) mod transpose;

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use blocks::Output;
use instruction::Unit;
use pack::Words;
pub(super) use pack::round;

/// Numbers as they are stored.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// The bits of brain floats.
    Bf16(&'a [u16]),
}

impl<'a> Elements<'a> {
    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::F32(x) => x.len(),
            Self::Bf16(x) => x.len(),
        }
    }

    /// Those in `range`.
    pub fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(x) => Self::F32(&x[range]),
            Self::Bf16(x) => Self::Bf16(&x[range]),
        }
    }

    /// Their exact values.
    pub fn widened(self) -> Cow<'a, [f32]> {
        match self {
            Self::F32(x) => x.into(),
            Self::Bf16(x) => x.iter().map(|&bits| f32::from_bits(u32::from(bits) << 16)).collect(),
        }
    }

    /// What products with these weights are computed in.
    pub fn factors(self) -> Factors {
        match self {
            Self::F32(_) => Factors::F32,
            Self::Bf16(_) => Factors::Bf16,
        }
    }
}

impl<'a> From<&'a [f32]> for Elements<'a> {
    fn from(x: &'a [f32]) -> Self {
        Self::F32(x)
    }
}

/// What both factors are rounded to. Sums are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factors {
    /// Single precision.
    F32,
    /// Brain floats: up to twice as fast where the processor multiplies them itself.
    Bf16,
}

/// Whether this processor multiplies brain floats itself.
pub fn has_bf16() -> bool {
    !matches!(Unit::best(Factors::Bf16), Unit::Plain(..))
}

/// A row-major matrix, or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    elements: Elements<'a>,
    /// Of a stored row.
    width: usize,
    transposed: bool,
}

impl<'a> Matrix<'a> {
    /// Rows of `width` elements.
    pub fn new(elements: impl Into<Elements<'a>>, width: usize) -> Self {
        Self { elements: elements.into(), width, transposed: false }
    }

    /// Moves nothing.
    pub fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn shape(self) -> [usize; 2] {
        let rows = self.elements.count() / self.width;
        if self.transposed { [self.width, rows] } else { [rows, self.width] }
    }
}

thread_local! {
    static BATCH_INVARIANT: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`. In each product that it starts on this thread, a row has the same bits whatever other
/// rows there are. That forgoes the faster form for a few rows, which sums in another order.
pub fn batch_invariant<T>(work: impl FnOnce() -> T) -> T {
    let before = BATCH_INVARIANT.replace(true);
    let result = work();
    BATCH_INVARIANT.set(before);
    result
}

/// Returns `a · b`.
pub fn product(a: Matrix, b: Matrix, factors: Factors) -> Vec<f32> {
    product_on(Unit::best(factors), a, b)
}

/// Adds `a · b` to `total`.
pub fn add_product(total: &mut [f32], a: Matrix, b: Matrix, factors: Factors) {
    assert_eq!(total.len(), a.shape()[0] * b.shape()[1], "a product and its total differ in size");
    // SAFETY: `total` has the product's size, is initialised, and is borrowed alone.
    unsafe { multiply(Unit::best(factors), total.as_mut_ptr(), true, a, b) }
}

/// The nearest brain float to each of `x`.
pub fn to_bf16(x: &[f32]) -> Vec<u16> {
    pack::rounded(x)
}

fn product_on(unit: Unit, a: Matrix, b: Matrix) -> Vec<f32> {
    let len = a.shape()[0] * b.shape()[1];
    let mut out = Vec::with_capacity(len);
    // SAFETY: `out` has room for the product, and `multiply` writes all of it.
    unsafe {
        multiply(unit, out.as_mut_ptr(), false, a, b);
        out.set_len(len);
    }
    out
}

/// # Safety
/// `start` must be this call's alone for the product's size, and initialised if `adds` is set.
unsafe fn multiply(unit: Unit, start: *mut f32, adds: bool, a: Matrix, b: Matrix) {
    let ([rows, depth], [inner, width]) = (a.shape(), b.shape());
    assert_eq!(depth, inner, "the inner sizes of a matrix product differ");
    let [left, right] = [a, b.transposed()].map(|factor| Words::new(factor, unit.factors()));
    // SAFETY: the caller's promise.
    let out = unsafe { Output::new(start, [rows, width], adds) };
    match (a.transposed, b.transposed) {
        (false, true) if rows <= blocks::FEW_ROWS && !BATCH_INVARIANT.get() => {
            blocks::by_dots(unit, &left, &right, out)
        }
        (_, true) => blocks::by_tiles(unit, &right, &left, out.transposed()),
        (_, false) => blocks::by_tiles(unit, &left, &right, out),
    }
}
