//! The multiply-add that a product is made of, and the choice of one for this processor.

use pulp::{Arch, Simd, WithSimd};

use super::Factors;

/// Adds to each lane of `sum` the product of two words: one f32 each, or two bf16 each.
pub(crate) trait Instruction: Copy + Send + Sync {
    type Simd: Simd;
    fn simd(self) -> Self::Simd;
    fn add(self, a: Vector<Self>, b: Vector<Self>, sum: Vector<Self>) -> Vector<Self>;
}

pub(crate) type Vector<I> = <<I as Instruction>::Simd as Simd>::f32s;

/// Something to do with whichever instruction was chosen. `run` must be `#[inline(always)]`, so
/// that it is compiled for that instruction's features.
pub(crate) trait Work {
    fn run<I: Instruction>(self, instruction: I);
}

/// An instruction that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Plain(Arch, Factors),
    #[cfg(target_arch = "x86_64")]
    Bf16(x86::Paired),
}

impl Unit {
    pub(crate) fn best(factors: Factors) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let (Factors::Bf16, Some(paired)) = (factors, x86::Paired::detect()) {
            return Self::Bf16(paired);
        }
        Self::Plain(Arch::new(), factors)
    }

    pub(crate) fn factors(self) -> Factors {
        if let Self::Plain(_, factors) = self { factors } else { Factors::Bf16 }
    }

    /// The words of a panel's row: as many vectors as leave registers for six rows of sums.
    pub(crate) fn panel_width(self) -> usize {
        struct Ask<'a>(&'a mut usize);
        impl Work for Ask<'_> {
            fn run<I: Instruction>(self, _: I) {
                *self.0 = I::Simd::F32_LANES * if I::Simd::REGISTER_COUNT < 32 { 2 } else { 4 };
            }
        }
        let mut width = 0;
        self.run(Ask(&mut width));
        width
    }

    pub(crate) fn run(self, work: impl Work) {
        match self {
            Self::Plain(arch, factors) => arch.dispatch(Plain(work, factors)),
            #[cfg(target_arch = "x86_64")]
            Self::Bf16(paired) => paired.run(work),
        }
    }
}

struct Plain<W>(W, Factors);

impl<W: Work> WithSimd for Plain<W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.1 {
            Factors::F32 => self.0.run(Single(simd)),
            Factors::Bf16 => self.0.run(Halves(simd)),
        }
    }
}

#[derive(Clone, Copy)]
struct Single<S>(S);

impl<S: Simd> Instruction for Single<S> {
    type Simd = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        self.0.mul_add_e_f32s(a, b, sum)
    }
}

/// bf16 without the processor's help: each half of a word is widened and multiplied alone.
#[derive(Clone, Copy)]
struct Halves<S>(S);

impl<S: Simd> Halves<S> {
    #[inline(always)]
    fn split(self, word: S::f32s) -> [S::f32s; 2] {
        let (simd, bits) = (self.0, self.0.transmute_u32s_f32s(word));
        let high = simd.and_u32s(bits, simd.splat_u32s(0xffff_0000));
        let low = simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(16));
        [simd.transmute_f32s_u32s(high), simd.transmute_f32s_u32s(low)]
    }
}

impl<S: Simd> Instruction for Halves<S> {
    type Simd = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        let (a, b) = (self.split(a), self.split(b));
        self.0.mul_add_e_f32s(a[1], b[1], self.0.mul_add_e_f32s(a[0], b[0], sum))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;

    use pulp::f32x16;
    use pulp::x86::V4;

    use super::{Instruction, Work};

    /// AVX-512's product of bf16 pairs. A value proves that the processor has it.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Paired(V4);

    impl Paired {
        pub(crate) fn detect() -> Option<Self> {
            V4::try_new().filter(|_| is_x86_feature_detected!("avx512bf16")).map(Self)
        }

        pub(crate) fn run(self, work: impl Work) {
            #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16")]
            fn enabled(paired: Paired, work: impl Work) {
                work.run(paired);
            }
            // SAFETY: `detect` found those features.
            unsafe { enabled(self, work) }
        }
    }

    impl Instruction for Paired {
        type Simd = V4;

        #[inline(always)]
        fn simd(self) -> V4 {
            self.0
        }

        #[inline(always)]
        fn add(self, a: f32x16, b: f32x16, sum: f32x16) -> f32x16 {
            // SAFETY: `detect` found the instruction, and any 64 bytes are a valid `__m512bh`.
            unsafe {
                let (a, b) = (transmute::<f32x16, __m512bh>(a), transmute::<f32x16, __m512bh>(b));
                bytemuck::cast(_mm512_dpbf16_ps(bytemuck::cast(sum), a, b))
            }
        }
    }
}
