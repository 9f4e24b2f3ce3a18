//! The lives that have no place yet, and the search for the first that lies within a range.
//!
//! They are the leaves of a k-d tree, whose levels divide them by start and by end in turn. A search
//! skips each subtree that can have nothing better than what it has found. It visits a logarithmic
//! number of nodes as a rule, and of the order of their square root at worst.

use std::ops::Range;

/// A life's *rank* is its index in the list that this was made from.
pub(super) struct Waiting {
    lives: Vec<Range<usize>>,
    /// Node 1 is the root, and node `n` has its halves at `2n` and `2n + 1`.
    nodes: Vec<Subtree>,
    /// The node of each life.
    leaves: Vec<usize>,
}

/// The extremes of the lives that are left below a node.
#[derive(Clone, Copy)]
struct Subtree {
    first_rank: usize,
    latest_start: usize,
    earliest_end: usize,
}

const NO_RANK: usize = usize::MAX;
const EMPTY: Subtree = Subtree { first_rank: NO_RANK, latest_start: 0, earliest_end: usize::MAX };

impl Waiting {
    pub(super) fn new(lives: Vec<Range<usize>>) -> Self {
        let (nodes, leaves) =
            (vec![EMPTY; 2 * lives.len().next_power_of_two()], vec![0; lives.len()]);
        let mut ranks: Vec<_> = (0..lives.len()).collect();
        let mut waiting = Self { lives, nodes, leaves };
        waiting.build(1, &mut ranks);
        waiting
    }

    fn build(&mut self, node: usize, ranks: &mut [usize]) {
        match *ranks {
            [] => {}
            [rank] => {
                let Range { start, end } = self.lives[rank];
                self.nodes[node] =
                    Subtree { first_rank: rank, latest_start: start, earliest_end: end };
                self.leaves[rank] = node;
            }
            _ => {
                let (middle, by_start) = (ranks.len() / 2, node.ilog2().is_multiple_of(2));
                let side = |life: &Range<usize>| if by_start { life.start } else { life.end };
                ranks.select_nth_unstable_by_key(middle, |&rank| side(&self.lives[rank]));
                self.build(2 * node, &mut ranks[..middle]);
                self.build(2 * node + 1, &mut ranks[middle..]);
                self.sum_up(node);
            }
        }
    }

    fn sum_up(&mut self, node: usize) {
        let (low, high) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
        self.nodes[node] = Subtree {
            first_rank: low.first_rank.min(high.first_rank),
            latest_start: low.latest_start.max(high.latest_start),
            earliest_end: low.earliest_end.min(high.earliest_end),
        };
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes[1].first_rank == NO_RANK
    }

    /// Removes the first life that lies within `range`, and gives its rank.
    pub(super) fn take_first_within(&mut self, range: &Range<usize>) -> Option<usize> {
        let rank = self.search(1, range, NO_RANK);
        let mut node = *self.leaves.get(rank)?;
        self.nodes[node] = EMPTY;
        while node > 1 {
            node /= 2;
            self.sum_up(node);
        }
        Some(rank)
    }

    /// The first of `found` and the ranks below `node` whose lives lie within `range`.
    fn search(&self, node: usize, range: &Range<usize>, found: usize) -> usize {
        let Subtree { first_rank, latest_start, earliest_end } = self.nodes[node];
        if first_rank >= found || latest_start < range.start || earliest_end > range.end {
            return found;
        }
        // A leaf that has passed the test above passes this one.
        let life = &self.lives[first_rank];
        if range.start <= life.start && life.end <= range.end {
            return first_rank;
        }
        let better = 2 * node + usize::from(self.nodes[2 * node].first_rank != first_rank);
        self.search(better ^ 1, range, self.search(better, range, found))
    }
}
