//! Token sequences merged into a prefix tree, so that a shared prefix is computed once. Sampling
//! and training use the same tree.

use std::collections::HashMap;

use core_compute::layers::Tile;
use rayon::prelude::*;

/// The fewest queries whose tiles are worth handing to another thread.
const TASK: usize = 16;

/// A node's number, which is also its row among the keys and values.
pub(crate) type Node = u32;

/// A parent always has a lower number than its children.
#[derive(Default)]
pub(crate) struct Tree {
    pub tokens: Vec<u32>,
    pub positions: Vec<u32>,
    parents: Vec<Option<Node>>,
    /// A node's first child usually follows it directly, and is not listed here.
    branches: HashMap<(Option<Node>, u32), Node>,
}

impl Tree {
    pub(crate) fn len(&self) -> usize {
        self.tokens.len()
    }

    fn child(&self, parent: Option<Node>, token: u32) -> Option<Node> {
        let next = parent.map_or(0, |node| node as usize + 1);
        if self.tokens.get(next) == Some(&token) && self.parents[next] == parent {
            return Some(next as Node);
        }
        self.branches.get(&(parent, token)).copied()
    }

    /// Adds a node, even if an equal one exists.
    pub(crate) fn push(&mut self, parent: Option<Node>, token: u32) -> Node {
        let node = self.len() as Node;
        if parent.map_or(0, |parent| parent + 1) != node {
            self.branches.entry((parent, token)).or_insert(node);
        }
        self.tokens.push(token);
        self.positions.push(parent.map_or(0, |parent| self.positions[parent as usize] + 1));
        self.parents.push(parent);
        node
    }

    /// The node for `token` after `parent`, added if it is new.
    pub(crate) fn step(&mut self, parent: Option<Node>, token: u32) -> Node {
        self.child(parent, token).unwrap_or_else(|| self.push(parent, token))
    }

    /// `node` and its ancestors, last first.
    pub(crate) fn path(&self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), |&node| self.parents[node as usize])
    }

    /// Whether `tokens` begin with the path to `node`.
    pub(crate) fn begins(&self, node: Node, tokens: &[u32]) -> bool {
        let token = |node: Node| tokens.get(self.positions[node as usize] as usize);
        self.path(node).all(|node| token(node) == Some(&self.tokens[node as usize]))
    }

    /// The nodes of the longest start of `tokens` that the tree has.
    pub(crate) fn known(&self, tokens: &[u32]) -> impl Iterator<Item = Node> {
        tokens.iter().scan(None, |node, &token| {
            *node = self.child(*node, token);
            *node
        })
    }

    /// How many nodes `tokens` would add.
    pub(crate) fn missing(&self, tokens: &[u32]) -> usize {
        tokens.len() - self.known(tokens).count()
    }

    /// `ends` and their ancestors, in order.
    pub(crate) fn leading_to(&self, ends: impl Iterator<Item = Node>) -> Vec<Node> {
        let mut is_on_a_path = vec![false; self.len()];
        let mut is_new = |node: &Node| !std::mem::replace(&mut is_on_a_path[*node as usize], true);
        let mut nodes = Vec::new();
        ends.for_each(|end| nodes.extend(self.path(end).take_while(&mut is_new)));
        nodes.sort_unstable();
        nodes
    }

    /// The tree of those `nodes` alone. Each gets its place among them as its number.
    pub(crate) fn pruned(&self, nodes: &[Node]) -> Self {
        let (mut tree, place) =
            (Self::default(), |node| nodes.partition_point(|&other| other < node));
        for &node in nodes {
            let parent = self.parents[node as usize].map(|parent| place(parent) as Node);
            tree.push(parent, self.tokens[node as usize]);
        }
        tree
    }

    /// Whether most of `nodes` are children of the one before, as in a prompt and not in decoding.
    pub(crate) fn is_chained(&self, nodes: &[Node]) -> bool {
        let links = nodes.array_windows().filter(|&&[a, b]| self.parents[b as usize] == Some(a));
        2 * links.count() > nodes.len()
    }

    /// Lets each of `queries` see itself and its ancestors, or only the last `window` of those.
    pub(crate) fn tiles(&self, queries: &[Node], size: usize, window: Option<u32>) -> Vec<Tile> {
        let runs = queries.par_chunks(size).enumerate().with_min_len(TASK.div_ceil(size));
        let tile = |places: &mut Vec<u32>, (index, run)| {
            let tile = self.tile(run, index * size, places);
            window.into_iter().fold(tile, |tile, window| self.within(window, run, tile))
        };
        runs.map_init(Vec::new, tile).collect()
    }

    /// Hides from each query of `run` the keys that lie `window` or more positions before it.
    fn within(&self, window: u32, run: &[Node], tile: Tile) -> Tile {
        let position = |node: Node| self.positions[node as usize];
        let near = |key: Node| {
            let is_near = |&query: &Node| position(query).saturating_sub(position(key)) < window;
            run.iter().rfold(0, |bits, query| bits << 1 | u32::from(is_near(query)))
        };
        let keys = tile.keys.into_iter().zip(tile.seen_by).map(|(key, by)| (key, by & near(key)));
        let (keys, seen_by) = keys.filter(|&(_, by)| by != 0).unzip();
        Tile { queries: tile.queries, keys, seen_by }
    }

    /// `places` has each node's place among the tile's keys, counted from 1, and is left as zeros.
    ///
    /// A key comes after its parent. So a query meets its own keys in one order, whichever others
    /// share its tile.
    fn tile(&self, run: &[Node], start: usize, places: &mut Vec<u32>) -> Tile {
        places.resize(self.len(), 0);
        let mut keys = Vec::new();
        // Each query adds the part of its path that is new, so that no node is visited twice.
        for &query in run {
            let known = keys.len();
            keys.extend(self.path(query).take_while(|&node| places[node as usize] == 0));
            keys[known..].reverse();
            (known..keys.len()).for_each(|place| places[keys[place] as usize] = place as u32 + 1);
        }
        let (mut seen_by, place) =
            (vec![0; keys.len()], |node: Node| places[node as usize] as usize - 1);
        run.iter().zip(0..).for_each(|(&query, bit)| seen_by[place(query)] |= 1 << bit);
        // Whoever sees a node sees its parent.
        for (at, &key) in keys.iter().enumerate().rev() {
            if let Some(parent) = self.parents[key as usize] {
                seen_by[place(parent)] |= seen_by[at];
            }
        }
        keys.iter().for_each(|&node| places[node as usize] = 0);
        Tile { queries: start..start + run.len(), keys, seen_by }
    }
}
