//! The tracker's rules one by one, and random programs against a model of every byte.

mod model;
mod rules;
mod streams;
