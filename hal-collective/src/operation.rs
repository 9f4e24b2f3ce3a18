//! What ranks can do together.

use std::fmt;

/// How the ranks' elements are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum. That of integers wraps.
    Sum,
    /// The product. That of integers wraps.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The mean. That of integers never overflows, and is rounded towards zero.
    Average,
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
            Self::Average => "average",
        })
    }
}

/// A call of a [`Communicator`](crate::Communicator), without its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Every rank gets the reduction of all inputs.
    AllReduce(Reduction),
    /// Rank `r` gets block `r` of the reduction of all inputs.
    ReduceScatter(Reduction),
    /// Block `r` of every output is rank `r`'s input.
    AllGather,
    /// The root's input becomes the output of every other rank.
    Broadcast {
        /// The rank that has the data.
        root: usize,
    },
    /// Block `r` of an input goes to rank `r`, and block `r` of an output comes from it.
    AllToAll,
    /// The input goes to a peer while the output comes from it. Either may be empty.
    SendReceive {
        /// The other rank.
        peer: usize,
    },
    /// No rank goes on until all have arrived.
    Barrier,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllReduce(reduction) => write!(f, "all_reduce ({reduction})"),
            Self::ReduceScatter(reduction) => write!(f, "reduce_scatter ({reduction})"),
            Self::AllGather => f.write_str("all_gather"),
            Self::Broadcast { root } => write!(f, "broadcast from rank {root}"),
            Self::AllToAll => f.write_str("all_to_all"),
            Self::SendReceive { peer } => write!(f, "messages with rank {peer}"),
            Self::Barrier => f.write_str("barrier"),
        }
    }
}
