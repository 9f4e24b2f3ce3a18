//! The tracker's rules one by one, random programs against a model of every byte, and costs.

mod cost;
mod model;
mod rules;
mod streams;
