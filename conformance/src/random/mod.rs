//! Seeded programs, a sequential model of them, and the means to run and shrink them.

mod generate;
mod machine;
mod model;
mod names;
mod op;
mod program;
mod shrink;
mod threads;
mod tour;

pub(crate) use generate::{Scale, generate};
pub(crate) use machine::{KERNELS, Machine};
pub(crate) use model::Model;
pub(crate) use program::Program;
pub(crate) use shrink::Failing;
pub(crate) use threads::check;
pub(crate) use tour::tour;

#[cfg(test)]
mod tests {
    use super::{Scale, generate, tour};

    /// A step that is not valid is left out without a word, so a slip could lose a whole feature.
    #[test]
    fn a_default_run_and_the_tour_have_every_feature() {
        const CALLS: [&str; 13] = [
            "Graph", "Replay", "Buffer {", "Factor", "Indirect", "HostTask", "Collect", "Polling",
            "WaitAny", "Flush", "Renew", "InRange", "Profile",
        ];
        let seeds = 1..=crate::Options::default().programs as u64;
        let random: String =
            seeds.map(|seed| generate(seed, Scale::Small, true).to_string()).collect();
        let tour = tour(true).to_string();
        for call in CALLS {
            assert!(random.contains(call) && tour.contains(call), "there is no {call}");
        }
        assert!(random.contains("Items"));
    }
}
