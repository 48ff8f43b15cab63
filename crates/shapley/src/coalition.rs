//! Coalitions as rows of bits: one, a batch, and a batch without repeats.

use std::fmt;

use rand::RngExt;

/// A set of players, numbered from 0. It is a view, and cheap to copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Coalition<'a> {
    words: &'a [u64],
}

impl<'a> Coalition<'a> {
    pub(crate) fn new(words: &'a [u64]) -> Self {
        Self { words }
    }

    /// Whether `player` is a member.
    #[inline]
    pub fn contains(self, player: usize) -> bool {
        self.words.get(player / 64).is_some_and(|word| word >> (player % 64) & 1 == 1)
    }

    /// The members, in rising order.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = usize> + Clone + 'a {
        self.words.iter().enumerate().flat_map(|(at, &word)| Ones { word, base: 64 * at })
    }

    /// The number of members.
    #[inline]
    pub fn len(self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is no member.
    pub fn is_empty(self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    /// The mask: player `i` is bit `i % 64` of word `i / 64`. There is always a first word.
    #[inline]
    pub fn words(self) -> &'a [u64] {
        self.words
    }
}

impl fmt::Debug for Coalition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members()).finish()
    }
}

/// The positions of a word's set bits.
#[derive(Clone)]
struct Ones {
    word: u64,
    base: usize,
}

impl Iterator for Ones {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        (self.word != 0).then(|| {
            let bit = self.word.trailing_zeros() as usize;
            self.word &= self.word - 1;
            self.base + bit
        })
    }
}

/// A batch of coalitions of the same players.
#[derive(Clone, PartialEq, Eq)]
pub struct Coalitions {
    players: usize,
    words: Vec<u64>,
}

impl Coalitions {
    /// A batch with no coalitions yet.
    pub fn new(players: usize) -> Self {
        Self { players, words: Vec::new() }
    }

    /// Adds the coalition of `members`.
    ///
    /// # Panics
    /// If a member is not one of the players.
    pub fn push(&mut self, members: impl IntoIterator<Item = usize>) {
        let (players, start) = (self.players, self.words.len());
        self.words.resize(start + width(players), 0);
        for member in members {
            assert!(member < players, "player {member} in a game of {players}");
            set(&mut self.words[start..], member);
        }
    }

    /// The number of players in the game.
    pub fn players(&self) -> usize {
        self.players
    }

    /// The number of coalitions.
    pub fn len(&self) -> usize {
        self.words.len() / width(self.players)
    }

    /// Whether the batch holds no coalition.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The coalitions, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Coalition<'_>> + Clone {
        self.words.chunks_exact(width(self.players)).map(Coalition::new)
    }

    /// Every coalition's [mask](Coalition::words), one after another.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> Coalition<'_> {
        let width = width(self.players);
        Coalition::new(&self.words[index * width..][..width])
    }

    #[inline]
    pub(crate) fn push_words(&mut self, words: &[u64]) {
        debug_assert_eq!(words.len(), width(self.players));
        self.words.extend_from_slice(words);
    }
}

impl fmt::Debug for Coalitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Distinct coalitions, numbered in order of arrival. An open-addressed index over one block of
/// rows costs no allocation per coalition, which a map of vectors would.
pub(crate) struct Distinct {
    rows: Coalitions,
    slots: Vec<u32>,
    len: usize,
}

const VACANT: u32 = u32::MAX;

impl Distinct {
    pub(crate) fn new(players: usize) -> Self {
        Self { rows: Coalitions::new(players), slots: vec![VACANT; 16], len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn rows(&self) -> &Coalitions {
        &self.rows
    }

    /// The coalition's number, which is the old `len` if it is new.
    pub(crate) fn insert(&mut self, words: &[u64]) -> usize {
        if 2 * self.len >= self.slots.len() {
            self.slots = vec![VACANT; 4 * self.slots.len()];
            for index in 0..self.len {
                let slot = self.slot(self.rows.row(index).words);
                self.slots[slot] = index as u32;
            }
        }
        let slot = self.slot(words);
        if self.slots[slot] == VACANT {
            self.slots[slot] = self.len as u32;
            self.rows.push_words(words);
            self.len += 1;
        }
        self.slots[slot] as usize
    }

    /// The slot that holds `words`, or the vacant one that should.
    fn slot(&self, words: &[u64]) -> usize {
        let fold = |hash: u64, &word: &u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        let mask = self.slots.len() - 1;
        let mut slot = fold(words.iter().fold(0x243f_6a88_85a3_08d3, fold), &0) as usize & mask;
        while self.slots[slot] != VACANT && self.rows.row(self.slots[slot] as usize).words != words
        {
            slot = (slot + 1) & mask;
        }
        slot
    }
}

/// Words in one mask.
#[inline]
pub(crate) fn width(players: usize) -> usize {
    players.div_ceil(64).max(1)
}

#[inline]
pub(crate) fn set(words: &mut [u64], player: usize) {
    words[player / 64] |= 1 << (player % 64);
}

pub(crate) fn mask(players: usize, members: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut words = vec![0; width(players)];
    members.into_iter().for_each(|member| set(&mut words, member));
    words
}

/// Turns a coalition into its complement.
pub(crate) fn complement(words: &mut [u64], players: usize) {
    words.iter_mut().for_each(|word| *word = !*word);
    if !players.is_multiple_of(64) {
        words[players / 64] &= (1 << (players % 64)) - 1;
    }
}

/// A uniformly random coalition of `size` members, by Floyd's algorithm.
pub(crate) fn random_mask(players: usize, size: usize, rng: &mut impl RngExt) -> Vec<u64> {
    let mut words = vec![0; width(players)];
    for last in players - size..players {
        let pick = rng.random_range(0..=last as u32) as usize;
        let member = if Coalition::new(&words).contains(pick) { last } else { pick };
        set(&mut words, member);
    }
    words
}
